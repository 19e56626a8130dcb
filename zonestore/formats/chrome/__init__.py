"""Chrome's Trace Event Format, as each of the `producers` writes it."""

import re
from typing import TYPE_CHECKING

from zonestore.formats.source import Source
from zonestore.model.errors import InputError
from zonestore.model.stamps import UNKNOWN_INPUTS

if TYPE_CHECKING:
    from zonestore.ingest.interface import Ingest

_OPENING = re.compile(rb'(?:\xef\xbb\xbf)?\s*+(?:\[\s*\]|\[?[\s,]*+\{\s*["}])')
_EVENTS = re.compile(rb'"(?:traceEvents|ph)"\s*:')
_LINE_OF_PROSE = re.compile(rb'\n[ \t]*(?:[^\s"{}\[\],:\dtfn-]|--)')
_UTF16_OPENING = re.compile(rb'\0?[\[{]\0[\s"{]\0')
_OWN_SPEEDSCOPE = re.compile(rb'\{"\$schema":"[^"]*speedscope[^"]*","name":"(?:[^"\\]|\\.)*+","exporter":"zonestore"')


def sniff(source: Source) -> bool:
    if _UTF16_OPENING.match(source.head):
        raise InputError("the file is UTF-16 text; save it as UTF-8")
    if not _OPENING.match(source.head):
        return False
    # Large members may precede the events, so any JSON is taken, but not a log that merely starts with some.
    return bool(_EVENTS.search(source.head)) or not _LINE_OF_PROSE.search(source.head)


def conversion_of(source: Source) -> tuple[str, str] | None:
    from zonestore.formats.chrome.producers import own

    if opening := own.OPENING.match(source.head):
        return "chrome", (opening["stamp"] or b"").decode()
    return ("speedscope", UNKNOWN_INPUTS) if _OWN_SPEEDSCOPE.match(source.head) else None


def read(source: Source, ingest: "Ingest") -> None:
    from zonestore.formats.chrome.reader import read

    read(source, ingest)
