"""The rows of one CSV file as tables, whether rocprofv3 wrote it or a spreadsheet saved it again."""

import re
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from zonestore.formats.records import where
from zonestore.formats.rocm.csv_header import Header
from zonestore.formats.rocm.csv_numbers import check_timestamps, integers_of
from zonestore.formats.source import Source
from zonestore.ingest.interface import Ingest
from zonestore.model.errors import InputError
from zonestore.model.warnings import Problem
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import contiguous, to_numpy

BLOCK_BYTES = 4 << 20
MAX_ROW_BYTES = 16 << 20
_MAX_ROW_LINES = 100

# A row without one of these is no record, but a total, say.
_NEEDED = ("start", "end", "thread", "agent", "destination")
# Columns whose text is the user's. rocprofv3 puts it in quotes, but escapes no quote within it.
_FREE_TEXT = ("function", "kernel_name")


class CsvRows:
    def __init__(self, source: Source, header: Header, ingest: Ingest) -> None:
        self._source = source
        self._header = header
        self._ingest = ingest
        self._line = header.line
        # The lines so far of a row that goes on, since a message may hold line breaks.
        self._unfinished: list[bytes] = []
        separator = rb"\x%02x" % ord(header.separator)
        field = rb'(?:"(?:[^"\n]|"")*"|[^"\n%s]*)' % separator
        row = rb"%s(?:%s%s){%d}" % (field, separator, field, len(header.columns) - 1)
        self._sound_block = (rb"\A(?:(?:%s)?\n)*\z" % row).decode()
        self._sound_row = re.compile(row)
        before = next((at for at, name in enumerate(header.columns) if name in _FREE_TEXT), 0)
        plain = rb'(?:"[^"\n]*"|[^"\n%s]*)' % separator
        after = len(header.columns) - before - 1
        self._raw_row = re.compile(
            rb'((?:%s%s){%d} *)"(.*)"((?:%s%s){%d})' % (plain, separator, before, separator, plain, after), re.DOTALL
        )

    def batches(self, integers: Mapping[str, str], texts: Mapping[str, str]) -> Iterator[pa.Table]:
        """The columns of the header under the names that they are mapped to. Those that it lacks are null."""
        wanted = {**integers, **texts}
        positions = {wanted[column]: at for at, column in enumerate(self._header.columns) if column in wanted}
        for number, block in enumerate(self._blocks()):
            fields = self._fields(block, positions)
            columns = {name: pa.nulls(len(fields), pa.int64()) for name in integers.values()}
            columns |= {name: pa.nulls(len(fields), TEXT) for name in texts.values()}
            readable = np.ones(len(fields), bool)
            for name in positions:
                text = self._ingest.text(contiguous(fields[name]))
                columns[name] = text if name in texts.values() else integers_of(text, self._source.path.name)
                if columns[name].null_count:
                    is_needed = name in _NEEDED or to_numpy(text.is_valid())
                    readable &= ~(to_numpy(columns[name].is_null()) & is_needed)
            if not readable.all():
                row = fields.slice(int(readable.argmin()), 1).to_pylist()[0].values()
                example = b",".join(value or b"" for value in row).decode(errors="replace")
                self._report_unreadable(int((~readable).sum()), example, self._source.path.name)
            rows = where(pa.table(columns), readable)
            if number == 0 and "start" in columns:
                check_timestamps(np.append(to_numpy(rows["start"]), to_numpy(rows["end"])), self._source.path.name)
            yield rows

    def count(self) -> int:
        with self._source.open() as file:
            file.read(self._header.end)
            return sum(not line.isspace() for line in file)

    def _fields(self, block: bytes, positions: Mapping[str, int]) -> pa.Table:
        """Some columns as bytes, without the rows in which all of them are empty."""
        included = list(map(str, positions.values()))
        fields = pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(
                column_names=list(map(str, range(len(self._header.columns)))), block_size=len(block) + 1
            ),
            pyarrow.csv.ParseOptions(delimiter=self._header.separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                include_columns=included,
                column_types=dict.fromkeys(included, pa.large_binary()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        ).rename_columns(list(positions))
        return where(fields, np.any([to_numpy(column.is_valid()) for column in fields.columns], axis=0))

    def _blocks(self) -> Iterator[bytes]:
        """Whole rows of valid CSV."""
        with self._source.open() as file:
            file.read(self._header.end)
            rest = b""
            while block := file.read(BLOCK_BYTES):
                text = rest + block + (file.read(1) if block.endswith(b"\r") else b"")
                lines, end, rest = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n").rpartition(b"\n")
                # Only the first line can have begun in an earlier block.
                first_bytes = (lines + end).find(b"\n") if end else len(rest)
                if first_bytes + sum(map(len, self._unfinished)) > MAX_ROW_BYTES:
                    raise InputError(f"a row after line {self._line} is longer than {MAX_ROW_BYTES >> 20} MiB")
                if (sound := self._sound(lines + end)).strip():
                    yield sound
        if rest.strip(b"\x1a \t"):
            if not (self._source.cut_short or self._is_cut(rest)) and (sound := self._sound(rest + b"\n")).strip():
                yield sound
            else:
                self._unfinished.clear()
                self._ingest.report.warn(Problem.TRUNCATED, position=self._source.path.name)
        self._drop_unfinished()

    def _is_cut(self, last_line: bytes) -> bool:
        """Whether a last line without a line feed ends within its end time."""
        if self._header.columns[-2:] != ["start_timestamp", "end_timestamp"]:
            return False
        fields = last_line.split(self._header.separator.encode())
        return len(fields) < 2 or len(fields[-1]) < len(fields[-2])

    def _sound(self, block: bytes) -> bytes:
        as_column = pa.array([block], pa.large_binary())
        if not self._unfinished and pc.match_substring_regex(as_column, self._sound_block)[0].as_py():
            self._line += block.count(b"\n")
            return block
        return b"".join(self._repaired(line) for line in block.split(b"\n")[:-1])

    def _repaired(self, line: bytes) -> bytes:
        """The row that this line is or ends, with its quotes escaped; otherwise nothing."""
        row = line if self._sound_row.fullmatch(line) else self._escaped(line)
        may_end_row = row is None and b'"' in line and 0 < len(self._unfinished) < _MAX_ROW_LINES
        if may_end_row and (row := self._escaped(b"\n".join([*self._unfinished, line]))):
            self._unfinished.clear()
        if row is not None:
            self._drop_unfinished()
        elif self._unfinished or line.strip():
            self._unfinished.append(line)
        self._line += 1
        return b"" if row is None else row + b"\n"

    def _escaped(self, row: bytes) -> bytes | None:
        match = self._raw_row.fullmatch(row)
        return match and b'%s"%s"%s' % (match[1].rstrip(b" "), match[2].replace(b'"', b'""'), match[3])

    def _drop_unfinished(self) -> None:
        if lines := self._unfinished:
            position = f"line {self._line - len(lines) + 1} of {self._source.path.name}"
            example = lines[0].decode(errors="replace")
            self._report_unreadable(sum(map(bool, lines)), example, position)
            self._unfinished = []

    def _report_unreadable(self, count: int, example: str, position: str) -> None:
        self._ingest.report.warn(Problem.UNREADABLE_ROW, count, example=example, position=position)
