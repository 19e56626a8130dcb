"""Turns a stream into batches of events: one thread reads it, and any number scan its pieces."""

from collections.abc import Generator
from contextlib import closing
from itertools import count
from typing import IO, Any, NamedTuple

from zonestore.formats.chrome._rows import EventTables
from zonestore.formats.chrome._scanner import Scanner, Scout
from zonestore.formats.chrome.batch import Batch, Renumbering
from zonestore.formats.chrome.dialect import Dialect, Producer
from zonestore.runtime.pool import Strand, in_work, results, submit

PIECE_BYTES = 7 << 20


class _Piece(NamedTuple):
    scout: Any
    size: int


class Stretch(NamedTuple):
    # The top-level members, each as `"key":value`.
    headers: list[bytes]
    batch: Batch | None
    is_last: bool


class Scanning:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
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
        return Stretch(self.scanner.take_headers(), self.numbering.of(scanned) if scanned else None, not piece.size)

    def _new(self, type: Any) -> Any:
        is_sycl_prof = self._dialect.producer is Producer.SYCL_PROF
        rows = EventTables(whole_is_ns=is_sycl_prof, bound=self._dialect.producer is Producer.ZONESTORE)
        return type(rows, unescaped_names=is_sycl_prof)


def _scan(piece: _Piece) -> _Piece:
    piece.scout.scan()
    return piece
