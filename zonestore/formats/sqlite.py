"""SQLite databases, read as Arrow columns and without writing anything beside them."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property, lru_cache

import adbc_driver_manager as adbc
import adbc_driver_sqlite
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.source import Source
from zonestore.model.errors import InputError, StorageError
from zonestore.native.arrays import contiguous, to_numpy
from zonestore.runtime.pool import prefetched
from zonestore.runtime.scratch import no_room, scratch_folder

BATCH_ROWS = 1 << 16
_WAL, _JOURNAL = "-wal", "-journal"
# SQLite's words for trouble that is not the database's. It sorts through the temporary folder.
_NO_ROOM = ("database or disk is full", "disk I/O error")
_NO_ACCESS = ("out of memory", "unable to open database")

# The columns of a query: an SQL expression for each name.
Columns = Mapping[str, str]


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def among(numbers: Iterable[int]) -> str:
    """What follows IN, for any number of values."""
    return f"(SELECT value FROM json_each('[{','.join(map(str, numbers))}]'))"


@lru_cache(maxsize=1)
def relations_of(source: Source) -> frozenset[str]:
    """The names of a database's tables and views, kept for the next reader that sniffs the same file."""
    with open_database(source) as database:
        return database.relations


@contextmanager
def open_database(source: Source) -> Iterator["Database"]:
    with ExitStack() as stack:
        if logs := _logs(source):
            # SQLite writes as it applies a log, so it gets copies.
            path = stack.enter_context(scratch_folder()) / "copy"
            for suffix, file in {"": source, **logs}.items():
                file.copy_to(path.with_name(path.name + suffix))
            uri = f"{path.as_uri()}?mode=rw"
            source.cut_short |= _JOURNAL in logs
        else:
            path = stack.enter_context(source.local_file()).resolve()
            _check_length(source.head, path.stat().st_size)
            uri = f"{path.as_uri()}?mode=ro&immutable=1"
        with _explained():
            database = Database(stack.enter_context(adbc_driver_sqlite.connect(uri)), stack)
        yield database


def _logs(source: Source) -> dict[str, Source]:
    """By suffix, the files beside a database without which its content is not what was committed.

    A write-ahead log has commits that the database lacks. A journal undoes a transaction that was broken off.
    """
    name = source.path.resolve().name
    # Where the folder was compressed file by file, `run.db.gz` has `run.db-wal.gz`.
    stem, packed = os.path.splitext(name) if source.compressed else (name, "")  # noqa: PTH122
    found = {
        suffix: log
        for suffix in (_WAL, _JOURNAL)
        for ending in {packed, ""}
        if (log := source.beside(f"{stem}{suffix}{ending}"))
    }
    # A journal that has done its work may be left with its header zeroed.
    return {suffix: log for suffix, log in found.items() if any(log.head[:8])}


class Database:
    """Queries name their integer, text and real columns. Text comes as bytes, for `Ingest.text`. Only integers are
    ever null.

    `rows` is all that follows FROM.
    """

    def __init__(self, handle: adbc.AdbcDatabase, cleanup: ExitStack) -> None:
        self._handle = handle
        self._cleanup = cleanup
        self._connection = cleanup.enter_context(adbc.AdbcConnection(handle))

    @cached_property
    def relations(self) -> frozenset[str]:
        return frozenset(self.words("name", "sqlite_master WHERE type IN ('table', 'view')"))

    def columns(self, relation: str) -> set[str]:
        return set(self.words("name", f"pragma_table_info({literal(relation)})"))

    def optional(self, relation: str, *names: str) -> dict[str, str]:
        """Columns that are null if the relation lacks them."""
        available = self.columns(relation)
        return {name: name if name in available else "NULL" for name in names}

    def count(self, rows: str) -> int:
        return self.table(rows, {"count": "count(*)"})["count"][0].as_py()

    def words(self, expression: str, rows: str) -> list[str]:
        return [word.decode(errors="replace") for word in self.table(rows, {}, {"word": expression})[0].to_pylist()]

    def table(self, rows: str, integers: Columns, texts: Columns | None = None) -> pa.Table:
        """A small result, whole."""
        with _query(self._connection, rows, integers, texts or {}, {}) as reader:
            return _typed(reader.read_all(), integers)

    def batches(
        self, rows: str, integers: Columns, texts: Columns | None = None, reals: Columns | None = None
    ) -> Iterator[pa.Table]:
        """A result of any size. Each batch is read while the caller works on the one before."""
        # A caller that fails leaves this generator suspended, and the query must end before the database closes.
        stack = self._cleanup.enter_context(ExitStack())
        with stack:
            connection = stack.enter_context(adbc.AdbcConnection(self._handle))
            reader = stack.enter_context(_query(connection, rows, integers, texts or {}, reals or {}))
            for batch in stack.enter_context(closing(prefetched(reader, 1))):
                if batch.num_rows:
                    yield _typed(pa.table(batch), integers)

    def lookup(self, relation: str, text: str, ids: pa.Array) -> pa.Array:
        """For each id, the text of the row that has it, or null. No other row is read."""
        rows = f"{relation} WHERE id IN {among(pc.unique(ids).drop_null().to_pylist())}"
        found = self.table(rows, {"id": "id"}, {"text": text})
        return contiguous(found["text"].take(pc.index_in(ids, contiguous(found["id"]))))

    def sort_key(self, relation: str, column: str) -> str:
        """What to order by to have a column ascend: `id` if that does it, since rows are stored by their id."""
        last = np.iinfo(np.int64).min
        for batch in self.batches(f"{relation} ORDER BY id", {"key": column}):
            keys = to_numpy(batch["key"])
            if keys[0] < last or (keys[1:] < keys[:-1]).any():
                return column
            last = keys[-1]
        return "id"


@contextmanager
def _query(
    connection: adbc.AdbcConnection, rows: str, integers: Columns, texts: Columns, reals: Columns
) -> Iterator[pa.RecordBatchReader]:
    # The driver takes a column's type from the first batch, and one that holds only nulls there for integers.
    columns = {**integers, **{name: f"coalesce(CAST({text} AS TEXT), '')" for name, text in texts.items()}}
    columns |= {name: f"coalesce(CAST({real} AS REAL), 0.0)" for name, real in reals.items()}
    selected = ", ".join(f"{expression} AS {identifier(name)}" for name, expression in columns.items())
    with _explained(), adbc.AdbcStatement(connection) as statement:
        statement.set_options(**{adbc_driver_sqlite.StatementOptions.BATCH_ROWS.value: str(BATCH_ROWS)})
        statement.set_sql_query(f"SELECT {selected} FROM {rows}")
        with pa.RecordBatchReader.from_stream(statement.execute_query()[0]) as reader:
            yield reader


def _typed(table: pa.Table, integers: Columns) -> pa.Table:
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name not in integers and column.type != pa.float64():
            columns[name] = column.cast(pa.large_binary()) if len(column) else pa.array([], pa.large_binary())
        elif name not in integers or column.type == pa.int64():
            columns[name] = column
        else:
            raise InputError(f"the database holds values that are not integers in the column {integers[name]}")
    return pa.table(columns)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (adbc.Error, OSError) as error:
        cause = str(error).partition("\n")[0].rpartition("[SQLite] ")[2].removeprefix("Failed to prepare query: ")
        if any(words in cause for words in _NO_ROOM):
            raise no_room(cause) from error
        sort = StorageError if any(words in cause for words in _NO_ACCESS) else InputError
        raise sort(f"the database cannot be read: {cause}") from error


def _check_length(header: bytes, size: int) -> None:
    page_size, pages = int.from_bytes(header[16:18]), int.from_bytes(header[28:32])
    stated = pages * (65536 if page_size == 1 else page_size)
    # The page count is valid only if the two change counters agree.
    if size < stated and header[24:28] == header[92:96]:
        raise InputError(f"the database is cut short: it has {size} of {stated} bytes")
