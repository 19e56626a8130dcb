"""A DuckDB that sees one trace, and nothing else."""

import re
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from types import SimpleNamespace
from typing import Any, TypeVar

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from zonestore.model.errors import QueryError, ZonestoreError
from zonestore.model.zone_event import TEXT, undocumented
from zonestore.query.dataset import Dataset
from zonestore.query.selection import Selection
from zonestore.query.sql.tables import Table, tables_of
from zonestore.runtime.pool import Task, drive, threads
from zonestore.runtime.scratch import scratch_folder
from zonestore.runtime.streams import Stream

T = TypeVar("T")

_BATCH_ROWS = 1 << 16
_POLL_S = 0.01
# Types that polars, JSON or CSV do not have. They become text.
_EXOTIC = re.compile(r"\b(?:INTERVAL|BLOB|UNION|BIT|BIGNUM|VARIANT|GEOMETRY|TIME WITH)\b")
# In this order, since the last two allow no further change.
_SETTINGS = (
    "autoinstall_known_extensions = false",
    "autoload_known_extensions = false",
    "allow_persistent_secrets = false",
    "python_enable_replacements = false",
    "enable_progress_bar = false",
    "enable_external_access = false",
    "lock_configuration = true",
)


def results(
    dataset: Dataset, selection: Selection, sql: str, parameters: object = None
) -> Generator[pa.Table, None, None]:
    """The rows of the last statement while they come, in one piece or more."""
    if not isinstance(sql, str):
        raise QueryError(f"a query is text, not {type(sql).__name__}")
    with (
        _database(tables_of(dataset, selection)) as database,
        _interruptible(database, partial(_reader, database, sql, parameters)) as reader,
    ):
        names, is_empty = _distinct(reader.schema.names), True
        while (batch := _interruptible(database, partial(next, reader, None))) is not None:
            is_empty = False
            yield pa.table(batch.columns, names)
        if is_empty:
            yield reader.schema.empty_table().rename_columns(names)


def with_plain_numbers(table: pa.Table) -> pa.Table:
    """DuckDB sums integers in 128 bits, and reads `1.5` as a decimal. Only a sum that needs those bits keeps them."""
    columns = table.columns
    for at, values in enumerate(columns):
        if pa.types.is_decimal(values.type):
            with suppress(pa.ArrowInvalid):
                columns[at] = values.cast(TEXT).cast(pa.float64()) if values.type.scale else values.cast(pa.int64())
    return pa.table(columns, table.column_names)


def columns(dataset: Dataset, selection: Selection) -> pa.Table:
    """The `table`, `column`, `type` and `meaning` of all that a query can name."""
    tables, rows = tables_of(dataset, selection), []
    with _database(tables) as database:
        for name, (schema, _) in tables.items():
            for field, (column, type, *_) in zip(schema, database.execute(f"DESCRIBE {name}").fetchall(), strict=True):
                meaning = (field.metadata or {}).get(b"doc", b"A column of this trace's own.").decode()
                rows.append({"table": name, "column": column, "type": type, "meaning": meaning})
    return pa.Table.from_pylist(rows)


def _reader(database: duckdb.DuckDBPyConnection, sql: str, parameters: object) -> pa.RecordBatchReader:
    if (relation := database.sql(sql, params=parameters)) is None:
        raise QueryError("the query gives no rows; end it with a SELECT")
    if any(as_text := [bool(_EXOTIC.search(str(type))) for type in relation.types]):
        names = (name.replace('"', '""') for name in _distinct(relation.columns))
        casts = ("::VARCHAR" * is_cast for is_cast in as_text)
        columns = (f'#{at}{cast} AS "{name}"' for at, (cast, name) in enumerate(zip(casts, names, strict=True), 1))
        relation = relation.project(", ".join(columns))
    return relation.to_arrow_reader(_BATCH_ROWS)


def _interruptible(database: duckdb.DuckDBPyConnection, call: Callable[[], T]) -> T:
    """On the main thread, DuckDB would let no signal through until it has a result."""
    task = Task(call)
    try:
        return drive(task)
    finally:
        while task.is_running:
            database.interrupt()
            time.sleep(_POLL_S)
        task.cancel()


@contextmanager
def _database(tables: Mapping[str, Table]) -> Iterator[duckdb.DuckDBPyConnection]:
    failures: list[Exception] = []
    with ExitStack() as resources:
        spills = resources.enter_context(scratch_folder())
        scans = resources.enter_context(ExitStack())
        database = resources.enter_context(duckdb.connect(config={"threads": threads(), "temp_directory": str(spills)}))
        for name, table in tables.items():
            database.register(name, _Source(table, scans, failures))
        database.execute("".join(f"SET {setting};" for setting in _SETTINGS))
        try:
            yield database
        # Arrow passes on what fails while the result is read.
        except (duckdb.Error, OSError, pa.ArrowException) as error:
            raise failures[0] if failures else QueryError(_explained(error)) from None


class _Source(ds.FileSystemDataset):  # type: ignore[misc]
    """DuckDB streams a pyarrow dataset, and asks it for columns and a filter. A LazyFrame it would collect whole."""

    def __init__(self, table: Table, scans: ExitStack, failures: list[Exception]) -> None:
        # A reader that passed over `scanner` would fail on this empty file, and not find a table without rows.
        format = ds.IpcFileFormat()
        super().__init__([format.make_fragment(pa.py_buffer(b""))], table.schema, format)
        self._table, self._scans, self._failures = table, scans, failures

    @property
    def schema(self) -> pa.Schema:
        return undocumented(self._table.schema)

    def scanner(self, columns: Sequence[str] | None = None, filter: pc.Expression | None = None) -> Any:
        names = self.schema.names if columns is None else columns
        batches = self._scans.enter_context(closing(Stream(self._batches(names, filter))))
        reader = pa.RecordBatchReader.from_batches(pa.schema(map(self.schema.field, names)), batches)
        return SimpleNamespace(to_reader=lambda: reader)

    def _batches(self, columns: Sequence[str], test: pc.Expression | None) -> Iterator[pa.RecordBatch]:
        try:
            for table in self._table.read(columns, test):
                yield from table.to_batches()
        except (ZonestoreError, MemoryError) as error:
            # DuckDB would keep only its text.
            self._failures.append(error)
            raise


def _distinct(names: Sequence[str]) -> list[str]:
    """A join may give two columns one name."""
    uses, taken, found = Counter[str](), set(names), []
    for name in names:
        own = name
        while uses[name] and own in taken:
            own, uses[name] = f"{name}_{uses[name]}", uses[name] + 1
        uses[name] = uses[name] or 1
        taken.add(own)
        found.append(own)
    return found


def _explained(error: Exception) -> str:
    """On one line, without DuckDB's copy of the query."""
    text = " ".join(str(error).partition("\n\nLINE ")[0].split())
    if isinstance(error, duckdb.PermissionException):
        return f"a query reads the trace and nothing else. {text}"
    return text + ("; `zonestore sql --schema` lists the columns" if isinstance(error, duckdb.BinderException) else "")
