"""Turns a stream into batches of events: one thread reads it, and any number scan its pieces."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from itertools import count
from typing import IO, Any, NamedTuple

from zonestore.formats.chrome._rows import EventTables
from zonestore.formats.chrome._scanner import Scanner, Scout
from zonestore.formats.chrome.adapting import adapted
from zonestore.formats.chrome.batch import Batch, Renumbering
from zonestore.formats.chrome.producer import Producer
from zonestore.formats.chrome.producers import own
from zonestore.formats.chrome.recognition import by_content
from zonestore.runtime.pool import Strand, in_work, results, submit

PIECE_BYTES = 7 << 20


class _Piece(NamedTuple):
    scout: Any
    size: int


class Stretch(NamedTuple):
    # The top-level members, each as `"key":value`.
    headers: list[bytes]
    batch: Batch | None
    # As far as the file has shown it.
    producer: Producer
    is_last: bool


class Scanning:
    def __init__(self, producer: Producer) -> None:
        """It takes the producer that the file's opening shows."""
        self._opened_by = self._producer = producer
        self.scanner: Any = self._new(Scanner)
        self.numbering = Renumbering()
        self._idle: list[Any] = []
        self._has_ended = False

    def stretches(self, stream: IO[bytes], *, is_short: bool) -> Generator[Stretch, None, None]:
        """A short stream is not worth handing from thread to thread."""
        reading, joining = Strand(), Strand()
        if is_short:
            made = (self._join(self._read(stream)) for _ in count())
        else:
            tasks = (joining.submit(self._join, submit(_scan, reading.submit(self._read, stream))) for _ in count())
            made = results(tasks, in_work() + 1)
        with closing(made):
            for stretch in made:
                yield stretch
                if stretch.is_last:
                    return

    def _read(self, stream: IO[bytes]) -> _Piece:
        """Nothing is read after the end, even of a file that has grown since."""
        scout = self._idle.pop() if self._idle else self._new(Scout)
        size = scout.read_from(stream, 0 if self._has_ended else PIECE_BYTES)
        self._has_ended = not size
        return _Piece(scout, size)

    def _join(self, piece: _Piece) -> Stretch:
        scanned = self.scanner.follow(piece.scout)
        self._idle.append(piece.scout)
        headers = self.scanner.take_headers()
        self._producer = by_content(self._producer, headers, scanned and scanned.batch)
        batch = scanned and self.numbering.of(replace(scanned, batch=adapted(scanned.batch, self._producer)))
        return Stretch(headers, batch, self._producer, not piece.size)

    def _new(self, type: Any) -> Any:
        producer = self._opened_by
        rows = EventTables(whole_is_ns=producer.whole_times_are_ns, bound=producer is own.PRODUCER)
        return type(rows, unescaped_names=producer.unescaped_names)


def _scan(piece: _Piece) -> _Piece:
    piece.scout.scan()
    return piece
