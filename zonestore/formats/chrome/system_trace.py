"""Reads the ftrace text that Chrome on Android and `systrace --json` keep in the member `systemTraceEvents`."""

import io
import json
import re
from collections.abc import Iterator, Mapping
from typing import IO

from zonestore.formats import ftrace
from zonestore.formats.chrome.metadata import Thread
from zonestore.formats.ftrace import reader
from zonestore.formats.source import Source
from zonestore.ingest import Ingest, Lane
from zonestore.runtime.scratch import ScratchFile, scratch_folder

_CHUNK = 1 << 20
_ID = re.compile(r"[0-9]{1,10}")
# It stops at the closing quote, or before an escape that the chunk cuts.
_WITHIN_STRING = re.compile(r'(?:[^"\\]++|\\[^u]|\\u(?=.{4}))*+', re.DOTALL)
_LONE_BACKSLASH = re.compile(r'(?<!\\)((?:\\\\)*+)\\(?!["/bfnrt]|u[0-9a-fA-F]{4})')


def read(source: Source, offset: int, ingest: Ingest, lanes: Mapping[Thread, Lane]) -> None:
    """The text can be most of the file, so it is read again from its `offset`, and decoded into a scratch file."""
    ids = ((thread.process.pid, thread.tid, lane) for thread, lane in lanes.items())
    threads = [(int(pid), int(tid), lane) for pid, tid, lane in ids if _ID.fullmatch(pid) and _ID.fullmatch(tid)]
    with scratch_folder() as folder:
        with source.open() as stream, ScratchFile(folder / "text") as out:
            for skipped in range(0, offset, _CHUNK):
                stream.read(min(_CHUNK, offset - skipped))
            # What is not UTF-8 stays so, for the reader of the text to report.
            for lines in _decoded(io.TextIOWrapper(stream, "utf-8", "surrogateescape", newline="")):
                out.write(lines.encode(errors="surrogatepass"))
        text_source = Source(folder / "text", source.name)
        if ftrace.sniff(text_source):
            reader.read(text_source, ingest, threads)
        elif text_source.size:
            ingest.report.skip("system traces that are no ftrace text")


def _decoded(stream: IO[str]) -> Iterator[str]:
    """The rest of a JSON string, cut between lines, since a character can take two escapes."""
    rest = ""
    while not rest.startswith('"') and (chunk := stream.read(_CHUNK)):
        text = rest + chunk
        within = _WITHIN_STRING.match(text)
        assert within
        end = within.end()
        if not text.startswith('"', end) and (line_end := text.rfind("\\n", 0, end)) >= 0:
            end = line_end + 2
        escaped, rest = _LONE_BACKSLASH.sub(r"\1\\\\", text[:end]), text[end:]
        yield json.loads(f'"{escaped}"', strict=False)
