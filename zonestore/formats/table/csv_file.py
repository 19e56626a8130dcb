"""A table in a CSV file. All of its columns are text."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from zonestore.formats.csv.header import Header, fields_of
from zonestore.formats.csv.reader import CsvReader, end_of_lines
from zonestore.formats.csv.unquoted import Quoter
from zonestore.formats.source import Source
from zonestore.formats.table.columns import positions_of, recognise
from zonestore.formats.table.csv_ending import Ending, ending_of
from zonestore.ingest import Ingest
from zonestore.model.zone_event import TEXT


class CsvFile(CsvReader):
    def __init__(self, source: Source, path: Path, header: Header, ingest: Ingest) -> None:
        super().__init__(source, header, ingest)
        self.titles, self.separator = header.titles, header.separator
        self.types = [TEXT] * len(header.titles)
        self._path = path
        unquoted = recognise(header.titles).producer.unquoted
        texts = {at: pattern for title, pattern in unquoted.items() for at in positions_of(title, header.titles)}
        # A program that has moved the columns has also written quotes.
        self._quoter = Quoter(header, texts) if next(iter(texts), None) == 0 else None

    def batches(self, *, quiet: bool = False) -> Iterator[pa.RecordBatch]:
        """With `quiet` nothing is reported. That is for a pass that another one will follow."""
        self._quiet = quiet
        with self._path.open("rb") as file:
            for batch in self._read(file, range(len(self.titles))):
                self._source.progress = file.tell() / self._path.stat().st_size
                yield batch

    def _repaired(self, block: bytes) -> bytes:
        return self._quoter.quoted(block) if self._quoter else block

    def _end_of_rows(self, text: bytes) -> int:
        return end_of_lines(text) if self._quoter else super()._end_of_rows(text)

    def _blocks(self, file: io.BufferedReader) -> Iterator[bytes]:
        return self._quoter.whole_rows(super()._blocks(file)) if self._quoter else super()._blocks(file)

    def _is_cut(self, last_row: bytes, lines_above: list[bytes]) -> bool:
        if self._source.cut_short:
            return True
        lines = self._repaired(b"\n".join(lines_above)).splitlines()
        texts = (line.decode(errors="replace") for line in (*lines, self._repaired(last_row).rstrip(b"\n")))
        try:
            *above, last = (fields_of(text, self.separator) for text in texts)
            ending = ending_of(self.titles, list(filter(any, above)), last)
        except csv.Error:
            ending = Ending.UNKNOWN
        if ending is Ending.UNKNOWN and not self._quiet:
            self._ingest.report.notes.append(
                "the last row has no line end; if the file was truncated there, that row is wrong"
            )
        return ending is Ending.CUT
