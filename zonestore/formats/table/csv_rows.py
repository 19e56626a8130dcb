"""The rows of a CSV file, as text."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv

from zonestore.formats.source import Source
from zonestore.formats.table.csv_ending import Ending, ending_of
from zonestore.formats.table.csv_header import Header, fields_of
from zonestore.ingest import Ingest
from zonestore.model.errors import InputError
from zonestore.model.warnings import Problem
from zonestore.model.zone_event import TEXT
from zonestore.runtime.notes import note

BLOCK_BYTES = 4 << 20
MAX_ROW_BYTES = 16 << 20
_COMPARED_BYTES = 1 << 16
_LINE_END = re.compile(rb"[\r\n]")


class CsvRows:
    def __init__(self, source: Source, path: Path, header: Header, ingest: Ingest) -> None:
        self.titles = header.titles
        self.types = [TEXT] * len(header.titles)
        self.separator = header.separator
        self._source = source
        self._path = path
        self._header = header
        self._ingest = ingest
        self._names = list(map(str, range(len(header.titles))))

    def batches(self, *, quiet: bool = False) -> Iterator[pa.RecordBatch]:
        """With `quiet`, for a pass that another will follow, nothing is reported."""
        for batch, uneven in self._blocks(quiet):
            yield pa.record_batch([self._text(column, quiet) for column in batch.columns], self._names)
            rows = [row for text in uneven if (row := self._evened(text, quiet))]
            if rows:
                yield pa.record_batch([pa.array(cells, TEXT) for cells in zip(*rows, strict=True)], self._names)

    def _blocks(self, quiet: bool) -> Iterator[tuple[pa.RecordBatch, list[str]]]:
        """Whole rows a block at a time, and the text of those with more or fewer fields than the header."""
        with self._path.open("rb") as file:
            size = file.seek(0, 2)
            file.seek(self._header.end)
            rest = b""
            while chunk := file.read(min(BLOCK_BYTES, size - file.tell())):
                text = rest + chunk
                # Only a row that began in an earlier block can be this long.
                if len(text) > MAX_ROW_BYTES and not _LINE_END.search(text, 0, MAX_ROW_BYTES + 1):
                    raise InputError(f"a row is longer than {MAX_ROW_BYTES >> 20} MiB")
                if file.tell() == size:
                    block = self._without_cut_row(text.rstrip(b"\x1a"), quiet)
                else:
                    # A quote in the midst of a field, as in `5" disk`, opens nothing but upsets the count.
                    cut = _end_of_rows(text) or (text.rfind(b"\n") + 1 if len(text) > MAX_ROW_BYTES else 0)
                    block, rest = text[:cut], text[cut:]
                self._source.progress = file.tell() / size
                if block.strip():
                    yield self._parsed(block)

    def _without_cut_row(self, text: bytes, quiet: bool) -> bytes:
        """The end of the file, without a last row that was cut short."""
        if text.endswith((b"\n", b"\r")):
            return text
        whole = _end_of_rows(text)
        ending = Ending.CUT if self._source.cut_short else self._judged(text[whole:])
        if ending is Ending.CUT and not quiet:
            example = text[whole:][:200].decode(errors="replace")
            self._ingest.report.warn(Problem.TRUNCATED, example=example, position="the last row, which has no line end")
        elif ending is Ending.UNKNOWN and not quiet:
            note(
                f"{self._source.name}: the last row has no line end; if the file was truncated there, that row is wrong"
            )
        return text[:whole] if ending is Ending.CUT else text

    def _judged(self, last: bytes) -> Ending:
        with self._path.open("rb") as file:
            first = max(file.seek(0, 2) - len(last) - _COMPARED_BYTES, self._header.end)
            file.seek(first)
            lines = file.read().removesuffix(last).splitlines()[first > self._header.end :]
        try:
            *above, row = (fields_of(line.decode(errors="replace"), self.separator) for line in (*lines, last))
        except csv.Error:
            return Ending.UNKNOWN
        return ending_of(self.titles, [cells for cells in above if any(cells)], row)

    def _parsed(self, block: bytes) -> tuple[pa.RecordBatch, list[str]]:
        uneven = []

        def keep(row: Any) -> str:
            uneven.append(row.text)
            return "skip"

        def parse(data: bytes, handler: Any = None) -> pa.Table:
            return pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(column_names=self._names, block_size=len(data) + 1, use_threads=False),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator, newlines_in_values=True, invalid_row_handler=handler
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(self._names, pa.large_binary()),
                    null_values=[""],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                ),
            )

        # A quote that is never closed takes in all later rows, and so this blank one.
        block += b"\n" + self.separator.encode() * (len(self._names) - 1) + b"\n"
        try:
            table = parse(block)
        except pa.ArrowInvalid:
            try:
                # The handler is only given rows that are UTF-8.
                table = parse(block.decode(errors="replace").encode(), keep)
            except pa.ArrowInvalid as error:
                raise InputError(f"the rows are not CSV: {error}") from error
        if not len(table) or any(column[-1].is_valid for column in table.columns):
            raise InputError("a field opens with a quote that is never closed")
        return pa.record_batch([column.combine_chunks()[:-1] for column in table.columns], self._names), uneven

    def _text(self, column: pa.Array, quiet: bool) -> pa.Array:
        if not quiet:
            return self._ingest.text(column)
        try:
            return column.cast(TEXT)
        except pa.ArrowInvalid:
            return pa.array([None if raw is None else raw.decode(errors="replace") for raw in column.to_pylist()], TEXT)

    def _evened(self, text: str, quiet: bool) -> list[str | None] | None:
        """Editors drop or add empty fields at the end of a row."""
        try:
            fields = fields_of(text, self.separator)
        except csv.Error:
            fields = [text] * (len(self._names) + 1)
        if any(map(str.strip, fields[len(self._names) :])):
            if not quiet:
                self._ingest.report.warn(Problem.UNREADABLE_ROW, example=text)
            return None
        return [field or None for field in fields[: len(self._names)]] + [None] * (len(self._names) - len(fields))


def _end_of_rows(text: bytes) -> int:
    """The byte after the last line end that lies outside quotes, or 0."""
    line_end = b"\n" if b"\n" in text else b"\r"
    quotes, end = text.count(b'"'), len(text)
    while (cut := text.rfind(line_end, 0, end)) >= 0:
        quotes -= text.count(b'"', cut, end)
        if quotes % 2 == 0:
            return cut + 1
        end = cut
    return 0
