"""A table's rows under zonestore's names and types, whichever file they come from."""

import math
import re
from collections.abc import Iterator
from typing import Protocol

import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.csv.numbers import trimmed
from zonestore.formats.table import cells
from zonestore.formats.table.columns import CONTEXT_FACTS, UNIT_WORDS, is_export, recognise
from zonestore.formats.table.meaning import Meaning
from zonestore.ingest import values
from zonestore.ingest.labelling import RESERVED_COLUMNS
from zonestore.ingest.report import Report
from zonestore.model.errors import InputError
from zonestore.model.warnings import Problem
from zonestore.model.zone_event import ACTIVITIES, API, GPU, KINDS, LOG, ROLES, TEXT, WORKED_OUT, ZONE_EVENT
from zonestore.native.arrays import to_numpy
from zonestore.runtime.text import FORMULA_START

_BUILT_IN = {field.name: field.type for field in (*ZONE_EVENT, *GPU, *API, *LOG)} | {"track_id": pa.int32()}
_BUILT_IN |= dict.fromkeys(CONTEXT_FACTS, TEXT)
# In an export, these columns give a zone's place in its trace. In any other table they are ordinary columns.
_PLACES = ("id", "parent_id", "depth", "complete", "self_ns", "offset_ns", "lane_id", "track_id", "launcher_id")
_DERIVED = ("path_id", "launch_delay_ns", "stack")
_REPEATED_IN_SCAN = ("end_ns", "parent", "stem", "location", "source", "native_id")
_CHOICES = {"kind": KINDS, "role": ROLES, "activity": ACTIVITIES}
_TOTAL = re.compile(r"(?i)(?:grand )?(?:totals?|sum):?")
_NO_STARTS = pa.array(["", *(form.format(unit) for unit in UNIT_WORDS for form in ("{}", "({})", "[{}]"))], TEXT)
_DOUBTFUL = (*_CHOICES, "line", "args", "correlation_id", "cpu_start_ns", "cpu_end_ns", "query_id")


class TableFile(Protocol):
    """A CSV, Parquet or Arrow file that can be read more than once."""

    titles: list[str]
    types: list[pa.DataType]

    @property
    def separator(self) -> str | None:
        """None where the columns have types of their own."""

    def batches(self, *, quiet: bool = False) -> Iterator[pa.RecordBatch]: ...


class Frame:
    """Where a column's type depends on its values, the constructor reads the whole table once to find it."""

    def __init__(self, file: TableFile, default_unit_ns: int | None, report: Report) -> None:
        self._file = file
        # Spreadsheets separate fields with semicolons in the countries where the comma is the decimal mark.
        self._decimal_comma = file.separator == ";"
        self._default_unit_ns = default_unit_ns
        self._report = report
        self.exported = is_export(file.titles)
        own = (*_PLACES, *CONTEXT_FACTS, *_DERIVED, "sequence")
        times = ("start_ns", "duration_ns")
        derived = (*_DERIVED, *(_idle_in_scan(file) if self.exported else ()))
        known = [name for name in (*_BUILT_IN, *derived) if name not in times and (self.exported or name not in own)]
        self._columns = recognise(file.titles, known, ignored=derived)
        self._columns.require_complete()
        self.producer = self._columns.producer
        self._meaning = Meaning(self._columns, file.titles)
        self.names = list(self._columns.names)
        self.types = {name: _BUILT_IN[name] for name in self.names if name in known and name not in derived}
        self.titles = dict(zip(self.names, file.titles, strict=True))
        extras = [name for name in self.names if name not in (*known, *self._columns.times)]
        self.extensions = self._settle(extras)

    @property
    def unit_ns(self) -> int:
        """The coarsest unit of its times."""
        return max(time.unit_ns or self._default_unit_ns or 1 for time in self._columns.times.values())

    def tables(self, *only: str, quiet: bool = False) -> Iterator[pa.Table]:
        """The built-in and extension columns, or some, with `start` and `duration` or `end` in nanoseconds."""
        sums = _Sums(list(self._columns.times)) if self._file.separator and not (self.exported or only) else None
        for columns in self._batches(quiet):
            typed = {
                name: self._typed(name, columns[name], type)
                for name, type in self.types.items()
                if not only or name in only
            }
            for name, time in self._columns.times.items():
                if not only or name in only:
                    typed[name] = cells.nanoseconds(columns[name], time, self._default_unit_ns, self._decimal_comma)
            table = pa.table(typed if only else self._meaning.labelled(typed, list(columns.values())))
            if sums and sums.end_in_total(table):
                self._report.warn(Problem.TOTAL_ROW, example=table["name"][-1].as_py())
                table = table.slice(0, len(table) - 1)
            if len(table):
                yield table

    def _batches(self, quiet: bool) -> Iterator[dict[str, pa.Array]]:
        zones_of = self._meaning.sieve(Report("") if quiet else self._report)
        for batch in self._file.batches(quiet=quiet):
            batch = pa.record_batch(list(map(_plain, batch.columns)), self.names)
            if self._file.separator:
                batch = self._without_filler(batch, quiet)
            if len(batch := zones_of(batch)):
                yield dict(zip(self.names, batch.columns, strict=True))

    def _without_filler(self, batch: pa.RecordBatch, quiet: bool) -> pa.RecordBatch:
        """Without blank rows, repeated headers, comments and units, none of which has a start."""
        starts = trimmed(batch["start"]).fill_null("")
        repeated = to_numpy(pc.equal(starts, self.titles["start"].strip()))
        filler = to_numpy(pc.is_in(starts, _NO_STARTS))
        if self.exported:
            filler = filler & to_numpy(pc.equal(batch["id"].fill_null(""), ""))
        if not (filler | repeated).any():
            return batch
        texts = [column.fill_null("") for column in batch.filter(filler).columns]
        said = trimmed(pc.binary_join_element_wise(*texts, pa.scalar(" ", TEXT))).drop_null()
        if len(said) and not quiet:
            self._report.warn(Problem.ROW_WITHOUT_START, len(said), example=said[0].as_py())
        return batch.filter(~(filler | repeated))

    def _typed(self, name: str, column: pa.Array, type: pa.DataType) -> pa.Array:
        if column.null_count == len(column):
            return pa.nulls(len(column), type)
        if name == "args" and pa.types.is_struct(column.type):
            return column
        if pa.types.is_floating(column.type) and type == TEXT:
            # pandas holds whole numbers as floats where some are missing.
            column = pc.if_else(pc.is_nan(column), None, column)
        column = cells.typed(column, type, self.titles.get(name, name), self._decimal_comma)
        if type != TEXT or not (self._file.separator or name in _CHOICES):
            return column
        coded = column.dictionary_encode()
        texts = coded.dictionary
        if name in _CHOICES:
            texts = pc.utf8_lower(trimmed(texts))
        elif self.exported:
            texts = pc.replace_substring_regex(texts, f"^'({FORMULA_START})", r"\1")
        else:
            # After `, ` the parser does not take a quote to open the field.
            texts = pc.utf8_trim_whitespace(pc.replace_substring_regex(texts, r'^ +"([^"]*)"\s*$', r"\1"))
            texts = pc.if_else(pc.equal(texts, ""), pa.scalar(None, TEXT), texts)
        return column if texts.equals(coded.dictionary) else texts.take(coded.indices)

    def _settle(self, extras: list[str]) -> pa.Schema:
        """Types the extension columns. A column with a built-in name but other contents becomes an extension too."""
        doubtful = [] if self.exported else [name for name in self.types if name in _DOUBTFUL]
        given = dict(zip(self.names, self._file.types, strict=True))
        spellings = {name: list(cells.SPELLINGS) for name in (*extras, *doubtful) if self._file.separator}
        unfit, filled = set[str](), set[str]()
        kinds: set[str] = set()
        for columns in self._batches(quiet=True) if spellings or doubtful else ():
            unfit |= {name for name in doubtful if name not in unfit and not self._fits(name, columns[name])}
            if "kind" in doubtful and columns["kind"].type == TEXT:
                kinds.update(self._typed("kind", columns["kind"].unique(), TEXT).drop_null().to_pylist())
            filled |= cells.narrow_spellings(spellings, columns, self._decimal_comma)
        if "kind" in unfit and kinds.intersection(KINDS):
            raise InputError(
                f"the column {self.titles['kind']!r} holds {min(kinds.difference(KINDS))[:60]!r}, which is neither "
                "cpu nor gpu; correct that, or rename the column"
            )
        fields = []
        for name in (*extras, *(name for name in doubtful if name in unfit)):
            if name in spellings and name not in filled and not self.titles[name].strip():
                continue
            type = next(iter(spellings[name]), TEXT) if name in filled else given[name]
            type = type.value_type if pa.types.is_dictionary(type) else type
            type = TEXT if pa.types.is_null(type) else values.stored_type(type)
            if values.is_storable(type):
                fields.append(pa.field(self._renamed(name), type))
                self.types[fields[-1].name] = type
            else:
                self.types.pop(name, None)
                self._report.warn(Problem.UNSUPPORTED_COLUMN, example=f"{name} ({type})")
        return pa.schema(fields)

    def _renamed(self, name: str) -> str:
        free = name
        while free in RESERVED_COLUMNS or (free != name and free in self.names):
            free += "_"
        self.types.pop(name, None)
        self.names[self.names.index(name)] = free
        return free

    def _fits(self, name: str, column: pa.Array) -> bool:
        try:
            typed = self._typed(name, column, self.types[name])
            if name == "args":
                values.args_column(typed)
        except (InputError, ValueError, TypeError, RecursionError):
            return False
        return name not in _CHOICES or set(typed.unique().drop_null().to_pylist()).issubset(_CHOICES[name])


class _Sums:
    """Tells a spreadsheet's row of totals from a zone that is called `Total`: its times add up all those above."""

    def __init__(self, times: list[str]) -> None:
        self._sums = dict.fromkeys(times, 0.0)
        self._rows = 0

    def end_in_total(self, table: pa.Table) -> bool:
        self._rows += len(table)
        for name in self._sums:
            self._sums[name] += to_numpy(table[name]).sum(dtype=float)
        last = table.slice(len(table) - 1).select(["name", *self._sums]).to_pylist()[0]
        # Its label stands in the first column, which need not be that of the names.
        if self._rows < 3 or not last["start"] or not _TOTAL.fullmatch(last["name"] or "total"):
            return False
        return all(math.isclose(2 * (last[name] or 0), total) for name, total in self._sums.items())


def _idle_in_scan(file: TableFile) -> list[str]:
    """`Trace.scan` has every column that a trace could have. Those that are empty or only repeat others are dropped."""
    if not set(WORKED_OUT.names).issubset(file.titles):
        return []
    empty = {*API.names, *WORKED_OUT.names}.intersection(file.titles)
    for batch in file.batches(quiet=True):
        empty = {name for name in empty if batch.column(file.titles.index(name)).null_count == len(batch)}
    return sorted(empty.union(_REPEATED_IN_SCAN))


def _plain(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return _plain(column.dictionary).take(column.indices)
    return column.cast(TEXT) if values.is_text(column.type) else column
