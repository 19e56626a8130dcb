"""The rows of one CSV file as tables, whether rocprofv3 wrote it or a spreadsheet saved it again."""

import re
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from zonestore.formats.records import where
from zonestore.formats.rocm.csv_header import Header
from zonestore.formats.source import Source
from zonestore.ingest.interface import Ingest
from zonestore.model.arrays import contiguous, to_numpy
from zonestore.model.errors import InputError
from zonestore.model.warnings import Problem

BLOCK_BYTES = 4 << 20
MAX_ROW_BYTES = 16 << 20
_MAX_ROW_LINES = 100

_TIMES = ("start", "end")
# Columns whose text is the user's. rocprofv3 puts it in quotes, but escapes no quote within it.
_FREE_TEXT = ("function", "kernel_name")
_SPREADSHEET_DIGITS = 15
# Fewer timestamps may all end in 0 by chance.
_TELLING_TIMESTAMPS = 4


class CsvRows:
    def __init__(self, source: Source, header: Header, ingest: Ingest) -> None:
        self._source = source
        self._header = header
        self._ingest = ingest
        self._line = header.line
        # The lines so far of a row that goes on, since a message may hold line breaks.
        self._unfinished: list[bytes] = []
        separator = re.escape(header.separator).encode().replace(b"\\\t", b"\t")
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
        positions = {
            name: str(self._header.columns.index(c))
            for c, name in (*integers.items(), *texts.items())
            if c in self._header.columns
        }
        for block in self._blocks():
            fields = pyarrow.csv.read_csv(
                pa.BufferReader(block),
                pyarrow.csv.ReadOptions(
                    column_names=list(map(str, range(len(self._header.columns)))), block_size=len(block) + 1
                ),
                pyarrow.csv.ParseOptions(delimiter=self._header.separator, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(
                    include_columns=list(positions.values()),
                    column_types=dict.fromkeys(positions.values(), pa.large_binary()),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            ).rename_columns(list(positions))
            blank = np.all([to_numpy(column.is_null()) for column in fields.columns], axis=0)
            fields = where(fields, ~blank)
            columns = {}
            for name in (*integers.values(), *texts.values()):
                raw = contiguous(fields[name]) if name in positions else pa.nulls(len(fields), pa.large_binary())
                text = self._ingest.text(raw)
                columns[name] = text if name in texts.values() else self._integers(text)
            rows = pa.table(columns)
            yield self._timed(rows) if "start" in columns else rows

    def count(self) -> int:
        with self._source.open() as file:
            file.read(self._header.end)
            return sum(not line.isspace() for line in file)

    def _integers(self, texts: pa.Array) -> pa.Array:
        try:
            return texts.cast(pa.int64())
        except pa.ArrowInvalid:
            texts = pc.utf8_trim_whitespace(texts)
        if len(rounded := texts.filter(pc.match_substring_regex(texts, r"(?i)^\d(?:[.,]\d+)?e\+?\d+$"))):
            raise self._lost_digits(rounded[0].as_py())
        # A spreadsheet may group digits, or add decimals.
        whole = pc.replace_substring_regex(texts, r"[.,]00?$", "")
        grouped = pc.match_substring_regex(whole, r"^\d{1,3}(?:[.,'\x{2019}\pZ]\d{3})+$")
        digits = pc.if_else(grouped, pc.replace_substring_regex(whole, r"\D", ""), whole)
        return pc.if_else(pc.match_substring_regex(digits, r"^(?:[1-8]\d{18}|\d{1,18})$"), digits, None).cast(
            pa.int64()
        )

    def _timed(self, rows: pa.Table) -> pa.Table:
        timed = to_numpy(pc.and_(*(rows[name].is_valid() for name in _TIMES)))
        self._ingest.report.warn(
            Problem.UNREADABLE_ROW, (~timed).sum(), example="a row without timestamps", position=self._source.path.name
        )
        rows = where(rows, timed)
        times = np.concatenate([to_numpy(rows[name]) for name in _TIMES])
        if len(times) >= _TELLING_TIMESTAMPS and times.min() >= 10**_SPREADSHEET_DIGITS and not (times % 10).any():
            raise self._lost_digits(str(times[0]))
        return rows

    def _lost_digits(self, example: str) -> InputError:
        return InputError(
            f"the timestamps in {self._source.path.name} have lost digits, as in {example}: a spreadsheet rounds long "
            "numbers when it saves them; use the file as rocprofv3 wrote it"
        )

    def _blocks(self) -> Iterator[bytes]:
        """Whole rows of valid CSV."""
        with self._source.open() as file:
            file.read(self._header.end)
            rest = b""
            while block := file.read(BLOCK_BYTES):
                text = rest + block + (file.read(1) if block.endswith(b"\r") else b"")
                lines, end, rest = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n").rpartition(b"\n")
                if len(rest) + sum(map(len, self._unfinished)) > MAX_ROW_BYTES:
                    raise InputError(f"a row after line {self._line} is longer than {MAX_ROW_BYTES >> 20} MB")
                if (sound := self._sound(lines + end)).strip():
                    yield sound
        if rest.strip(b"\x1a \t"):
            if not self._is_cut(rest) and (sound := self._sound(rest + b"\n")).strip():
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
            self._ingest.report.warn(Problem.UNREADABLE_ROW, sum(map(bool, lines)), example=example, position=position)
            self._unfinished = []
