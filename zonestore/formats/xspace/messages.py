"""Walks protobuf messages that are too large to hold, through a window on their file."""

import os
from collections.abc import Container, Iterator
from typing import IO, Any, NamedTuple

from zonestore.ingest.report import Report
from zonestore.model.warnings import Problem
from zonestore.native._protobuf import end_of_run, field_at

WINDOW_BYTES = 1 << 20
_MOST_FIELD_BYTES = 128 << 20
# A tag and a varint.
_MOST_HEAD_BYTES = 20
_BYTES = 2


def tag_of(number: int, *, is_bytes: bool = True) -> int:
    """A field with another wire type than its number should have is simply unknown."""
    return number << 3 | _BYTES * is_bytes


class Span(NamedTuple):
    """A stretch of the file. In one that is cut short, it may end after the file."""

    start: int
    end: int


# Nothing states the length of the outermost message.
WHOLE_FILE = Span(0, 1 << 63)


class Messages:
    def __init__(self, file: IO[bytes], report: Report) -> None:
        self.size = file.seek(0, os.SEEK_END)
        self.is_cut = False
        self._file = file
        self._report = report
        self._window, self._first = b"", 0
        # A message may be walked more than once.
        self._reported: set[int] = set()

    def fields(self, message: Span, repeated: Container[int] = ()) -> Iterator[tuple[int, Any]]:
        """Each field's tag, with its number or the span of its content. Damage ends the message.

        Fields with a `repeated` tag come many at a time, as one span that includes their heads.
        """
        at = message.start
        while at < min(message.end, self.size):
            self._load(Span(at, at + _MOST_HEAD_BYTES))
            if not (field := field_at(self._window, at - self._first)):
                return self._stop(at, is_cut=message.end > self.size and self._completes(at))
            tag, value, content = field[0], field[1], self._first + field[2]
            end = content + value if tag & 7 == _BYTES else content
            if end > message.end:
                return self._stop(at, is_cut=False)
            self.is_cut |= end > self.size
            if tag not in repeated:
                yield tag, Span(content, end) if tag & 7 == _BYTES else value
            elif end <= self.size:
                within = min(message.end - self._first, len(self._window))
                end = max(end, self._first + end_of_run(self._window, at - self._first, within, tag))
                yield tag, Span(at, end)
            at = end

    def runs(self, message: Span, tag: int, repeated: Container[int]) -> Iterator[memoryview]:
        """The fields with one of the `repeated` tags."""
        return (self.read(span) for own, span in self.fields(message, repeated) if own == tag)

    def read(self, span: Span) -> memoryview:
        if span.end - span.start > _MOST_FIELD_BYTES:
            self._warn(Problem.PACKET_DAMAGED, span.start)
            return memoryview(b"")
        self._load(span)
        return memoryview(self._window)[span.start - self._first : span.end - self._first]

    def _load(self, span: Span) -> None:
        if span.start < self._first or min(span.end, self.size) > self._first + len(self._window):
            self._first = self._file.seek(span.start)
            self._window = self._file.read(max(span.end - span.start, WINDOW_BYTES))

    def _completes(self, at: int) -> bool:
        """Whether further bytes could make a head of what is there."""
        return field_at(self._window[at - self._first :][:_MOST_HEAD_BYTES] + bytes(8), 0) is not None

    def _stop(self, at: int, *, is_cut: bool) -> None:
        if is_cut:
            self.is_cut = True
        else:
            self._warn(Problem.FRAMING_DAMAGED, at)

    def _warn(self, problem: Problem, at: int) -> None:
        if at not in self._reported:
            self._reported.add(at)
            self._report.warn(problem, position=f"byte {at}")
