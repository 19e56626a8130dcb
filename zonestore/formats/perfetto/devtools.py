"""The trace within an export of Flutter's DevTools, which is JSON that lists the trace's bytes as numbers."""

import re
from collections.abc import Iterator
from functools import partial
from typing import IO

from zonestore.formats.source import HEAD_BYTES, Source
from zonestore.model.errors import InputError

PRODUCER = "Flutter DevTools"

_OBJECT = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*"')
_SNAPSHOT = re.compile(rb'"devToolsSnapshot"\s*:\s*true')
_LIST = re.compile(rb'"traceBinary"\s{0,64}:\s{0,64}\[')
_SNAPSHOT_WITHIN_BYTES = 1 << 14
_LONGEST_KEY = 256
_NOT_BYTES = "the export's traceBinary is not a list of bytes"


def is_export(source: Source) -> bool:
    """Older exports hold Chrome's events instead, and those of other screens no trace at all."""
    head = source.head
    if not (_OBJECT.match(head) and _SNAPSHOT.search(head, 0, _SNAPSHOT_WITHIN_BYTES)):
        return False
    if b'"traceEvents"' in head:
        return bool(_LIST.search(head))
    with source.open() as stream:
        return _past_start(stream) is not None


def trace_in(source: Source, stream: IO[bytes]) -> Iterator[bytes]:
    """The trace in pieces. A list that never ends marks the source as cut short."""
    text = _past_start(stream) or b""
    while (end := text.find(b"]")) < 0:
        whole, comma, rest = text.rpartition(b",")
        if len(rest) > HEAD_BYTES:
            raise InputError(_NOT_BYTES)
        if comma:
            yield _numbers(whole)
        if not (more := stream.read(HEAD_BYTES)):
            source.cut_short = True
            return
        text = rest + more
    if text[:end].strip():
        yield _numbers(text[:end])


def _past_start(stream: IO[bytes]) -> bytes | None:
    """Reads up to the list, and returns what was read of it."""
    text = b""
    for chunk in iter(partial(stream.read, HEAD_BYTES), b""):
        text = text[-_LONGEST_KEY:] + chunk
        if start := _LIST.search(text):
            return text[start.end() :]
    return None


def _numbers(text: bytes) -> bytes:
    import pyarrow as pa
    import pyarrow.compute as pc

    try:
        numbers = pc.split_pattern(pa.array([text], pa.string()), ",").values
        return bytes(pc.ascii_trim_whitespace(numbers).cast(pa.uint8()).to_numpy())
    except (pa.ArrowInvalid, UnicodeDecodeError) as error:
        raise InputError(_NOT_BYTES) from error
