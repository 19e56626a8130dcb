"""Reads the rows below a CSV header as columns of text, a few megabytes at a time."""

import csv
import io
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.csv

from zonestore.formats.csv.header import Header, fields_of
from zonestore.formats.source import Source
from zonestore.ingest import Ingest
from zonestore.model.errors import InputError
from zonestore.model.warnings import Problem
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import contiguous

BLOCK_BYTES = 4 << 20
MAX_ROW_BYTES = 16 << 20
_COLUMNS_A_BLOCK = 500
_COMPARED_BYTES = 1 << 16
# Old Windows programs end a text file with this byte.
_END_OF_FILE = b"\x1a"


class CsvReader(ABC):
    """A subclass says how to recognise a cut row, and may repair what its producer writes.

    It hands pyarrow whole blocks, because `pyarrow.csv.open_csv` shows neither a cut row nor an unclosed quote.
    """

    quoted_empty_is_null = False

    def __init__(self, source: Source, header: Header, ingest: Ingest) -> None:
        self._source = source
        self._header = header
        self._ingest = ingest
        self._quiet = self._was_cut = False
        self._names = list(map(str, range(len(header.titles))))

    def _read(self, file: io.BufferedReader, positions: Iterable[int]) -> Iterator[pa.RecordBatch]:
        """The columns at these positions in the header. An empty field is null."""
        names = list(map(str, positions))
        for block in map(self._repaired, self._blocks(file)):
            try:
                yield from self._parsed(self._utf8(block), names) if block and not block.isspace() else ()
            except pa.ArrowInvalid as error:
                raise InputError(f"the rows are not CSV: {error}") from error

    @abstractmethod
    def _is_cut(self, last_row: bytes, lines_above: list[bytes]) -> bool:
        """Whether a last row without a line end was cut short. Editors save whole rows like that too."""

    def _repaired(self, block: bytes) -> bytes:
        return block

    def _end_of_rows(self, text: bytes) -> int:
        """The offset after the last line end that lies outside quotes, or 0."""
        line_end = b"\n" if b"\n" in text else b"\r"
        quotes, end = text.count(b'"'), len(text)
        while (cut := text.rfind(line_end, 0, end)) >= 0:
            quotes -= text.count(b'"', cut, end)
            if quotes % 2 == 0:
                return cut + 1
            end = cut
        # A quote within a field, as in `5" disk`, makes the count odd although it opens nothing.
        return end_of_lines(text) if len(text) > MAX_ROW_BYTES else 0

    def _blocks(self, file: io.BufferedReader) -> Iterator[bytes]:
        """Each block holds whole rows."""
        file.read(self._header.end)
        rest = earlier = b""
        # Each column has a fixed cost in each block.
        size = min(BLOCK_BYTES * max(len(self._names) // _COLUMNS_A_BLOCK, 1), max(MAX_ROW_BYTES, BLOCK_BYTES))
        while chunk := file.read(size):
            # The two bytes of a CRLF stay together.
            text = rest + chunk + (file.read(1) if chunk.endswith(b"\r") and file.peek(1)[:1] == b"\n" else b"")
            # Only the first row can be too long, because only it can have begun in an earlier chunk.
            if not end_of_lines(text, MAX_ROW_BYTES + 1):
                check_row_size(len(text))
            if not file.peek(1):
                yield self._without_cut_row(text.rstrip(_END_OF_FILE), earlier)
                return
            end = self._end_of_rows(text)
            block, rest = text[:end], text[end:]
            earlier = (earlier + block[-_COMPARED_BYTES:])[-_COMPARED_BYTES:]
            yield block

    def _without_cut_row(self, text: bytes, earlier: bytes) -> bytes:
        """`text` is the end of the file, and `earlier` is some of what came before it."""
        if text.endswith((b"\n", b"\r")):
            return text
        end = self._end_of_rows(text)
        above = (earlier + text[:end])[-_COMPARED_BYTES:]
        # If `above` is full, its first line may lack its start.
        if text[end:].strip() and self._is_cut(text[end:], above.splitlines()[len(above) == _COMPARED_BYTES :]):
            self._was_cut = True
            position = f"the last row of {self._source.path.name}, which has no line end"
            self._warn(Problem.TRUNCATED, text[end:], position)
            return text[:end]
        return text + b"\n"

    def _utf8(self, block: bytes) -> bytes:
        if block.isascii() or (text := block.decode(errors="replace").encode()) == block:
            return block
        changed = [new for old, new in zip(block.splitlines(), text.splitlines(), strict=True) if new != old]
        self._warn(Problem.INVALID_UTF8, changed[0], count=len(changed))
        return text

    def _parsed(self, block: bytes, names: list[str]) -> Iterator[pa.RecordBatch]:
        """Rows with more or fewer fields than the header come in a second batch."""
        uneven = []

        def set_aside(row: Any) -> str:
            uneven.append(row.text)
            return "skip"

        separator = self._header.separator
        # An unclosed quote swallows all later rows. So add a blank row, and see whether it comes out again.
        block += b"\n" + separator.encode() * (len(self._names) - 1) + b"\n"
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(column_names=self._names, block_size=len(block) + 1, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=set_aside),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                include_columns=names,
                column_types=dict.fromkeys(names, TEXT),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=self.quoted_empty_is_null,
            ),
        )
        if not len(table) or any(column[-1].is_valid for column in table.columns):
            raise InputError("a field opens with a quote that is never closed")
        yield pa.record_batch([contiguous(column)[:-1] for column in table.columns], names)
        if rows := list(filter(None, map(self._evened, uneven))):
            yield pa.record_batch([pa.array([row[int(name)] for row in rows], TEXT) for name in names], names)

    def _evened(self, row: str) -> list[str | None] | None:
        """The row with as many fields as the header. Editors drop or add empty fields at the end of a row."""
        count = len(self._names)
        with suppress(csv.Error):
            fields = fields_of(row, self._header.separator)
            if not any(map(str.strip, fields[count:])):
                return [field or None for field in fields[:count]] + [None] * (count - len(fields))
        self._warn(Problem.UNREADABLE_ROW, row.encode())
        return None

    def _warn(self, problem: Problem, row: bytes, position: str | None = None, count: int = 1) -> None:
        if not self._quiet:
            self._ingest.report.warn(problem, count, example=row.decode(errors="replace"), position=position)


def end_of_lines(text: bytes, within: int | None = None) -> int:
    """The offset after the last line end, or 0. With `within`, only that many bytes are searched."""
    after_line_feed = text.rfind(b"\n", 0, within) + 1
    return max(after_line_feed, text.rfind(b"\r", after_line_feed, within) + 1)


def check_row_size(size: int) -> None:
    if size > MAX_ROW_BYTES:
        raise InputError(f"a row is longer than {MAX_ROW_BYTES >> 20} MiB")
