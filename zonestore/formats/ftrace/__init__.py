"""ftrace text, as the kernel, atrace, trace-cmd and systrace write it: atrace markers and Adreno command batches."""

import re
from typing import TYPE_CHECKING

from zonestore.formats.ftrace import containers
from zonestore.formats.source import Source
from zonestore.model.errors import InputError

if TYPE_CHECKING:
    from zonestore.ingest import Ingest

_EVENT_OR_HEADER = re.compile(
    rb"(?m)(?:^|\r)(?:\xef\xbb\xbf)?"
    rb"(?:# tracer: \w|[^\n]{0,160}-\d{1,10} {1,20}(?:\([ \d-]{1,12}\) {1,20})?\[\d+\] {0,20}(?:\S{4,6} +)?\d+\.\d+: )"
)
# A line that each tool prints before the kernel's own text.
_PREAMBLES = {"atrace": rb"TRACE:[\r\n]", "trace-cmd": rb"\bcpus=\d+[\r\n]"}
_PREAMBLE_BYTES = 1 << 10
_TRACE_DAT = b"\x17\x08\x44tracing"
_SNIFF_BYTES = 1 << 16


def sniff(source: Source) -> bool:
    if source.head.startswith(_TRACE_DAT):
        raise InputError("the file is trace-cmd's binary form; read the output of `trace-cmd report -t` instead")
    if containers.is_page(source.head):
        # Megabytes of viewer precede the data.
        return any(is_data for _, is_data in containers.pieces(source))
    return containers.is_deflated(source.head) or bool(_EVENT_OR_HEADER.search(source.head, 0, _SNIFF_BYTES))


def read(source: Source, ingest: "Ingest") -> None:
    from zonestore.formats.ftrace import reader

    ingest.producer = _producer(source.head)
    reader.read(source, ingest)


def _producer(head: bytes) -> str:
    if containers.is_page(head):
        return "systrace"
    return next((name for name, line in _PREAMBLES.items() if re.search(line, head[:_PREAMBLE_BYTES])), "ftrace")
