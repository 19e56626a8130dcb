"""Gets at the text: bare, deflated by `atrace -z`, or inside a systrace page."""

import re
import zlib
from collections.abc import Iterable, Iterator
from functools import partial

from zonestore.formats.source import Source
from zonestore.model.errors import InputError

CHUNK_BYTES = 1 << 20
MAX_LINE_BYTES = 1 << 20
_COMPARED_BYTES = 1 << 16

_PAGE = re.compile(rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:!doctype html|html|head|!--|script)")
_DATA_TAG = re.compile(rb"""(?i)<script\b[^<>]{0,200}\bclass=["']trace-data["'][^<>]{0,200}>""")
_END_TAG = re.compile(rb"(?i)</script>")
# Up to Android 5 the text is a JavaScript string, in which only the line ends are escaped. The first pages with a tag
# escape them too.
_DATA_START = re.compile(_DATA_TAG.pattern + rb'|(?P<string>var linuxPerfData = "\\)(?=\r*\n)')
_STRING_END = re.compile(rb'(?m)\\n";\r*$')
_ESCAPED_LINE_END = re.compile(rb"(?m)\\n\\(?=\r*$)")
_ANY_TAG = re.compile(_DATA_TAG.pattern + b"|</script>")
# adb ends a line with CR CR LF, which is one line end.
_LONE_CR = re.compile(rb"\r(?![\r\n])")
_VALUE = re.compile(rb"=\S*|\d+")
_DEFLATED = re.compile(rb"(?:[^\n]{0,80}\n){0,4}?TRACE:(\r{0,2}\n)(?=\x78[\x01\x5e\x9c\xda])")


def is_page(head: bytes) -> bool:
    return bool(_PAGE.match(head))


def is_deflated(head: bytes) -> bool:
    return bool(_DEFLATED.match(head))


def pieces(source: Source) -> Iterator[tuple[bytes, bool]]:
    """The content in runs of whole lines, each with whether it may hold events: a page's markup does not."""
    with source.open() as stream:
        chunks: Iterator[bytes] = iter(partial(stream.read, CHUNK_BYTES), b"")
        if preamble := _DEFLATED.match(source.head):
            stream.read(preamble.end())
            chunks = _inflated(_with_line_feeds(chunks, preamble[1]), source)
        if not is_page(source.head):
            tail = b""
            for lines in _whole_lines(chunks):
                tail = (tail + lines[-_COMPARED_BYTES:])[-_COMPARED_BYTES:]
                yield lines, True
            source.cut_short |= _ends_within_an_event(tail)
            return
        yield from _page_pieces(chunks, source)


def _page_pieces(chunks: Iterable[bytes], source: Source) -> Iterator[tuple[bytes, bool]]:
    # What ends the data, while in it.
    end: re.Pattern[bytes] | None = None
    for lines in _whole_lines(chunks):
        at = 0
        while mark := (end or _DATA_START).search(lines, at):
            yield _piece(lines[at : mark.start()], is_data=bool(end))
            at, end = mark.end(), None if end else _STRING_END if mark["string"] else _END_TAG
        yield _piece(lines[at:], is_data=bool(end))
    source.cut_short |= bool(end)


def _piece(lines: bytes, *, is_data: bool) -> tuple[bytes, bool]:
    return _ESCAPED_LINE_END.sub(b"", lines) if is_data and b"\\" in lines else lines, is_data


def _ends_within_an_event(text: bytes) -> bool:
    """An editor may drop the last line end too, so the line must also be only the start of an earlier one."""
    if text.endswith((b"\n", b"\r")):
        return False
    *earlier, last = (_VALUE.sub(b"", line.partition(b": ")[2].strip()) for line in text.split(b"\n"))
    return bool(last) and last not in earlier and any(event.startswith(last) for event in earlier)


def _whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """A line past the limit is no event, as the kernel's fit in a page. It is cut down to its first mark and tags."""
    rest = stub = b""
    for chunk in chunks:
        data = rest + _LONE_CR.sub(b"\n", chunk)
        # Only the first line can have begun in an earlier chunk.
        line_bytes = end if (end := data.find(b"\n")) >= 0 else len(data)
        if stub or len(data[:line_bytes].rstrip(b"\r")) > MAX_LINE_BYTES:
            line, data = data[:line_bytes], data[line_bytes:]
            stub = ((stub or line.lstrip()[:1] or b" ") + b"".join(_ANY_TAG.findall(line)))[:MAX_LINE_BYTES]
            if data:
                data, stub = stub + data, b""
        end = data.rfind(b"\n") + 1
        rest = data[end:]
        yield data[:end]
    yield stub or rest


def _with_line_feeds(chunks: Iterable[bytes], line_end: bytes) -> Iterator[bytes]:
    """adb makes a line end of each LF, also within compressed data."""
    rest = b""
    for chunk in chunks:
        data = rest + chunk
        end = max(len(data.rstrip(b"\r")), len(data) - len(line_end))
        rest = data[end:]
        yield data[:end].replace(line_end, b"\n")
    yield rest


def _inflated(chunks: Iterable[bytes], source: Source) -> Iterator[bytes]:
    inflater, size = zlib.decompressobj(), 0
    try:
        for chunk in chunks:
            while chunk and not inflater.eof:
                text = inflater.decompress(chunk, CHUNK_BYTES)
                source.check_unpacked(size := size + len(text))
                yield text
                chunk = inflater.unconsumed_tail
        yield inflater.flush()
    except zlib.error as error:
        raise InputError(f"the compressed text of atrace -z is damaged: {error}") from error
    source.cut_short |= not inflater.eof
