"""The records of one CSV file, whether rocprofv3 wrote it or a spreadsheet saved it again."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.csv import numbers
from zonestore.formats.csv.header import Header
from zonestore.formats.csv.reader import CsvReader, end_of_lines
from zonestore.formats.records import Distinct, where
from zonestore.formats.rocm.csv_quotes import QuoteRepair, ends_in_row
from zonestore.formats.source import Source
from zonestore.ingest.interface import Ingest
from zonestore.model.warnings import Problem
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, contiguous, to_numpy

# A row that lacks one of these is no record. It may be a spreadsheet's total, for example.
_NEEDED = ("start", "end", "thread", "agent", "destination")
# A spreadsheet holds 15 digits of a number, and shows fewer once the number has 12.
_HELD_DIGITS = 15
_SHORTENED_DIGITS = 12
# Fewer timestamps than this may all end in 0 by chance.
_ENOUGH_TIMESTAMPS = 4
_REAL = r"^-?(?:\d+(?:\.\d*)?(?:[eE][-+]?\d+)?|inf)$"


class RecordReader(CsvReader):
    quoted_empty_is_null = True

    def __init__(self, source: Source, header: Header, ingest: Ingest) -> None:
        super().__init__(source, header, ingest)
        self._file_name = source.path.name
        self._repair = QuoteRepair(header, self._drop_lines)

    def records(self, integers: Mapping[str, str], texts: Mapping[str, str]) -> Iterator[pa.Table]:
        """Both arguments map titles to column names. A column that the file lacks is null."""
        wanted = {**integers, **texts}
        types = dict.fromkeys(integers.values(), pa.int64()) | dict.fromkeys(texts.values(), TEXT)
        positions = {wanted[title]: at for at, title in enumerate(self._header.titles) if title in wanted}
        with self._source.open() as file:
            for number, batch in enumerate(self._read(file, positions.values())):
                records = self._typed(pa.table(batch.columns, list(positions)), types)
                if number == 0 and "start" in types:
                    # A file of counters repeats each dispatch.
                    timed = Distinct(records, "correlation", "start", "end").rows if "counter" in types else records
                    self._refuse_rounded(np.append(to_numpy(timed["start"]), to_numpy(timed["end"])))
                yield records
        # After a cut, the pending lines are the start of the row that was reported as truncated.
        if not self._was_cut:
            self._repair.drop_pending()

    def reals(self, texts: pa.ChunkedArray) -> pa.ChunkedArray:
        """Null where a text is no number."""
        try:
            return texts.cast(pa.float64())
        except pa.ArrowInvalid:
            plain = numbers.plain_numbers(contiguous(texts), decimal_comma=self._header.separator != ",")
            return pc.if_else(pc.match_substring_regex(plain, _REAL), plain, None).cast(pa.float64())

    def count(self) -> int:
        with self._source.open() as file:
            file.read(self._header.end)
            return sum(not line.isspace() for line in file)

    def _typed(self, fields: pa.Table, types: dict[str, pa.DataType]) -> pa.Table:
        """Leaves out blank rows, and reports those that are no record."""
        fields = where(fields, np.any([to_numpy(column.is_valid()) for column in fields.columns], axis=0))
        columns = {name: pa.nulls(len(fields), type) for name, type in types.items()}
        readable = np.ones(len(fields), bool)
        for name in fields.column_names:
            text = contiguous(fields[name])
            columns[name] = text if types[name] == TEXT else numbers.integers(text, self._file_name)
            if columns[name].null_count:
                readable &= ~(to_numpy(columns[name].is_null()) & (name in _NEEDED or to_numpy(text.is_valid())))
        if not readable.all():
            row = fields.slice(int(readable.argmin()), 1).to_pylist()[0].values()
            example = ",".join(value or "" for value in row).encode()
            self._warn(Problem.UNREADABLE_ROW, example, self._file_name, int((~readable).sum()))
        return where(pa.table(columns), readable)

    def _refuse_rounded(self, times_ns: Ints) -> None:
        """Refuses times that have only zeros after the digits that a spreadsheet holds or shows."""
        if len(times_ns) >= _ENOUGH_TIMESTAMPS:
            digits = len(str(times_ns.min()))
            kept = _HELD_DIGITS if digits > _HELD_DIGITS else numbers.SHOWN_DIGITS
            if digits >= _SHORTENED_DIGITS and not (times_ns % 10 ** (digits - kept)).any():
                raise numbers.lost_digits(self._file_name, str(times_ns[0]))

    def _end_of_rows(self, text: bytes) -> int:
        # Unescaped quotes cannot be counted. The repair joins the lines of a row instead.
        return end_of_lines(text)

    def _repaired(self, block: bytes) -> bytes:
        return self._repair.repaired(block)

    def _is_cut(self, last_row: bytes, lines_above: list[bytes]) -> bool:
        fields = last_row.split(self._header.separator.encode())
        ends_in_times = self._header.titles[-2:] == ["start_timestamp", "end_timestamp"]
        has_short_end = ends_in_times and len(fields) > 1 and len(fields[-1]) < len(fields[-2])
        return self._source.cut_short or has_short_end or not ends_in_row(self._header, [*lines_above, last_row])

    def _drop_lines(self, lines: list[bytes], first: int) -> None:
        self._warn(Problem.UNREADABLE_ROW, lines[0], f"line {first} of {self._file_name}", sum(map(bool, lines)))
