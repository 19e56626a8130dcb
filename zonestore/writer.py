"""`Writer`: how a program records a `.zones` file of its own."""

import os
import shutil
from array import array
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from operator import length_hint
from types import TracebackType
from typing import IO, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore import formats, ingest
from zonestore.ingest import values
from zonestore.ingest.feeding import CPU_TYPES, GPU_TYPES, Feeder, Lane
from zonestore.ingest.feeding_layers import LayerFeeder
from zonestore.ingest.labelling import LABEL_COLUMNS, RESERVED_COLUMNS
from zonestore.model.errors import InputError, OutputError, ZonestoreError
from zonestore.model.kinds import Kinds
from zonestore.model.layers import ALLOCATIONS, COUNTERS, MARKS, SEVERITIES
from zonestore.model.stamps import WRITER_FORMAT
from zonestore.model.times import EARLIEST, LATEST, LONGEST
from zonestore.model.warnings import Problem
from zonestore.model.zone_event import ACTIVITIES, KINDS, ROLES, TEXT, Kind
from zonestore.native.arrays import to_numpy
from zonestore.runtime.notes import note
from zonestore.runtime.pool import Strand, Task, drive
from zonestore.runtime.recording import RecordingOutput
from zonestore.runtime.scratch import nameless_file
from zonestore.runtime.shutdown import at_exit, ends_in_error, not_at_exit

__all__ = ["ContextWriter", "CounterWriter", "TrackWriter", "Writer"]

# Zones wait as Python objects until they take about this much. Each value counts for some bytes and its length.
_HELD_BYTES, _BYTES_A_VALUE = 12 << 20, 72
# A table of no more rows waits with them.
_FEW_ROWS = 128
_BATCH_ROWS = 1 << 17
_BATCHES_IN_FLIGHT = 4
_QUICKLY_WRITTEN = 1_000_000
# A little less than an int64 holds, which allows for the rounding of floats.
_MOST_TOTAL_NS = 9.2e18
_START_RANGE = (EARLIEST + 1, LATEST - LONGEST - 1)
_RANGES = {"start_ns": _START_RANGE, "end_ns": _START_RANGE, "duration_ns": (0, LONGEST - 1)}
_CHOICES = {"role": ROLES, "activity": ACTIVITIES}
_RECORD_CHECKS = {
    **dict.fromkeys(("name", "category", "pool"), values.value_check(TEXT)),
    "time_ns": values.integer_check(*_START_RANGE),
    "severity": values.choice_check(SEVERITIES),
    "args": values.checked_args,
    "value": values.value_check(pa.float64()),
    "address": values.integer_check(0, 2**64 - 1),
    "bytes": values.integer_check(0, 2**62),
}
# Under this key, which no column can have, a row of a further layer waits with the zones.
_RECORD = ""
_OPTIONAL = ("category", "severity", "args")
_OTHER_SUFFIXES = (".gz", ".zst", *(suffix for output in formats.WRITERS.values() for suffix in output.suffixes))


class Writer:
    """Writes zones in any order and in bounded memory. The file appears on `close`, or at the end of a `with` block.

    If the block raises, or the program ends with the writer open, the zones so far are kept, with the warning
    `truncated`. Where a file is already at the path, they go to `NAME.partial.zones` instead. It is not thread-safe.
    """

    # Ctrl-C can stop the caller's thread anywhere. So that thread only checks zones and appends them to a queue, and
    # all that changes the recording happens on the pool.

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._output = RecordingOutput(path)
        self._begin(ingest.Ingest(None, self._output.file_name, WRITER_FORMAT), self._output.name)
        if self._name.lower().endswith(_OTHER_SUFFIXES):
            raise self._error("a Writer makes a .zones file; for another format, open that file and save it")
        at_exit(self._salvage)

    def _begin(self, fed: ingest.Ingest, name: str) -> None:
        self._ingest, self._name = fed, name
        self._ingest.links_by_process = True
        self._ingest.kinds.default_factory = lambda: _CheckedKinds(self)
        self._feeder, self._layer_feeder = Feeder(self._ingest), LayerFeeder(self._ingest)
        self._tracks: list[TrackWriter] = []
        self._batches = Strand(_BATCHES_IN_FLIGHT)
        # Single zones, and the number and the size of those that no task has been told to take yet.
        self._held: deque[dict[str, Any]] = deque()
        self._fresh = self._fresh_bytes = self._added = 0
        self._size_of: Callable[[Any], int] = length_hint
        self._room_ns = _MOST_TOTAL_NS
        self._process = os.getpid()
        self._told_of_fork = False
        self._closing: Task[tuple[IO[bytes] | None, bool]] | None = None
        self._saving: Task[None] | None = None
        # For each set: the number, the start and the end of each frame, in turn.
        self._frames: dict[str, array[int]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, type: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is None:
            self.close()
        else:
            self._salvage()

    @property
    def kinds(self) -> Mapping[str, Kinds]:
        """Numberings of tracing kinds, made on first use: `kinds["mine"].declare(1, "IO", ["read", "write"])`."""
        return self._ingest.kinds

    def context(
        self,
        name: str,
        kind: Kind = "cpu",
        *,
        extensions: Mapping[str, pa.DataType] | pa.Schema | None = None,
        host: str | None = None,
        rank: int | None = None,
        api: str | None = None,
        epoch_ns: int | None = None,
        device: str | None = None,
    ) -> "ContextWriter":
        """Declares a process or a GPU. `extensions` names further columns of its zones, with their Arrow types.

        GPU contexts with one `device` share a physical GPU. A `uuid:` or `pci:` name also matches across files.
        """
        self._require_open()
        if kind not in KINDS:
            raise self._error(f"a context's kind is 'cpu' or 'gpu', not {kind!r}")
        facts = {
            "host": (host, TEXT),
            "rank": (rank, pa.int32()),
            "api": (api, TEXT),
            "epoch_ns": (epoch_ns, pa.int64()),
            "device": (device, TEXT),
        }
        known = {key: self._fit(key, value, type) for key, (value, type) in facts.items() if value is not None}
        fields = self._extension_fields(extensions or {})
        try:
            context = self._ingest.context(self._fit("name", name, TEXT), kind, extensions=fields, **known)
        except InputError as error:
            raise self._error(str(error)) from None
        self._feeder.declare(fields)
        if any(type.num_fields or pa.types.is_binary(type) for type in fields.types):
            self._size_of = _size_of
        return ContextWriter(self, context, fields)

    def frame(self, start_ns: int, duration_ns: int, *, number: int | None = None, set: str = "Frames") -> None:
        """Marks a frame or a step. Its `number` is by default one more than the last of its set, from 0.

        The first set that you use is the main one, which `--frame` refers to.
        """
        self._require_open()
        name, times = self._fit("set", set, TEXT), {"start_ns": start_ns, "duration_ns": duration_ns}
        for column, value in times.items():
            with self._refusing(column, value):
                times[column] = values.integer_check(*_RANGES[column])(value)
        earlier = self._frames.get(name)
        number = self._fit("number", (earlier[-3] + 1 if earlier else 0) if number is None else number, pa.int64())
        self._frames.setdefault(name, array("q")).extend([number, times["start_ns"], sum(times.values())])

    def dropped(self, example: str, count: int = 1) -> None:
        """Counts records that could not be used, in the warning `unreadable_row`. The first example is kept."""
        self._require_open()
        count = self._fit("count", count, pa.int64())
        self._ingest.report.warn(Problem.UNREADABLE_ROW, count, example=self._fit("example", example, TEXT))

    def close(self) -> None:
        """Completes the file. A zone that was begun and not ended is kept as incomplete.

        If the file cannot be written, the zones are kept, and `close` can be called again.
        """
        self._close(whole=not ends_in_error())

    def _salvage(self) -> None:
        """A failure here must not hide the program's own."""
        try:
            self._close(whole=False)
        except ZonestoreError as error:
            note(str(error))

    def _close(self, *, whole: bool) -> None:
        if self._process != os.getpid():
            return
        if not (self._closing or whole) and self._added > _QUICKLY_WRITTEN:
            note(f"{self._name}: writing the {self._added:,} zones that were recorded so far")
        self._closing = self._closing or Task(partial(self._finish, whole=whole))
        drive(self._closing)
        self._saving = self._saving or Task(partial(self._save, *self._closing.result()))
        try:
            drive(self._saving)
        except ZonestoreError:
            self._saving = None
            raise

    def _finish(self, *, whole: bool) -> tuple[IO[bytes] | None, bool]:
        """The complete file, as yet without a name, or None if there is nothing to keep."""
        with self._ingest, ExitStack() as on_failure:
            on_failure.callback(not_at_exit, self._salvage)
            self._hand_over()
            if not whole:
                if not self._added:
                    return None, whole
                self._ingest.report.warn(Problem.TRUNCATED, position="where the program was interrupted")
            self._ingest.file = on_failure.enter_context(nameless_file())
            self._ingest.finish()
            on_failure.pop_all()
        return self._ingest.file, whole

    def _hand_over(self) -> None:
        """Gives the import all that still waits."""
        self._held.extend(zone for track in self._tracks for zone in track._begun)
        self._batches.submit(self._write_held, len(self._held))
        self._batches.wait()
        self._feeder.forget_labels()
        for name, frames in self._frames.items():
            self._ingest.add_frames(name, *np.array(frames).reshape(-1, 3).T.copy())

    def _save(self, finished: IO[bytes] | None, whole: bool) -> None:
        if finished:
            finished.seek(0)
            with self._output.opened(whole=whole) as file:
                shutil.copyfileobj(finished, file)
            finished.close()
        not_at_exit(self._salvage)

    def _extension_fields(self, extensions: Mapping[str, pa.DataType] | pa.Schema) -> pa.Schema:
        try:
            fields = pa.schema(extensions)
        except values.UNFIT as error:
            raise self._error(f"`extensions` must map column names to Arrow types: {error}") from None
        uses = Counter(fields.names)
        for field in fields:
            if not field.name or uses[field.name] > 1:
                raise self._error(f"the extension name {field.name!r} is empty or is used twice")
            if field.name in RESERVED_COLUMNS or field.name in ("end_ns", "holds"):
                raise self._error(f"the column {field.name!r} is built in; give the extension another name")
            if not values.is_storable(field.type):
                raise self._error(f"the column {field.name!r} cannot have the type {field.type}")
        return pa.schema((field.name, values.stored_type(field.type)) for field in fields)

    def _fit(self, column: str, value: object, type: pa.DataType) -> Any:
        with self._refusing(column, value):
            return values.value_check(type)(value)

    @contextmanager
    def _refusing(self, column: str, *value: object) -> Iterator[None]:
        try:
            yield
        except values.UNFIT as error:
            raise self._unfit(column, error, *value) from None

    def _unfit(self, column: str, reason: object, *value: object) -> OutputError:
        subject = f"{value[0]!r:.80}" if value else "the data"
        return self._error(f"{subject} does not fit the column {column!r}: {reason}")

    def _error(self, message: str) -> OutputError:
        return OutputError(f"{self._name}: {message}")

    def _require_open(self) -> None:
        if self._closing:
            raise self._error("the writer is closed")

    def _takes_zones(self) -> bool:
        if self._process != os.getpid() and not self._told_of_fork:
            self._told_of_fork = True
            note(f"{self._name}: zones that a forked process adds are dropped; give it a Writer of its own")
        return self._process == os.getpid()

    def _next_order(self, zones: int) -> int:
        """Numbers zones as they are added, so that of two equal intervals the earlier is the parent."""
        self._added += zones
        return self._added - zones

    def _spend(self, column: str, duration_ns: float) -> None:
        """No call may take over half of the room that is left, so absurd durations leave enough for real ones."""
        if 2 * duration_ns > self._room_ns:
            raise self._unfit(column, "the durations of a file must add up to less than 292 years")
        self._room_ns -= duration_ns

    def _hold(self, *zones: dict[str, Any]) -> None:
        if self._takes_zones():
            for zone in zones:
                self._fresh_bytes += _BYTES_A_VALUE * len(zone) + sum(map(self._size_of, zone.values()))
            self._held.extend(zones)
            self._fresh += len(zones)
        if self._fresh_bytes >= _HELD_BYTES:
            # Few at a time, since they take far more memory than a batch of columns.
            self._batches.wait()
            count, self._fresh, self._fresh_bytes = self._fresh, 0, 0
            self._batches.submit(self._write_held, count)

    def _record(self, fixed: dict[str, Any], **given: Any) -> None:
        """Checks and holds a row of a further layer."""
        self._require_open()
        for name, value in given.items():
            if value is not None or name not in _OPTIONAL:
                try:
                    fixed[name] = _RECORD_CHECKS[name](value)
                except values.UNFIT as error:
                    raise self._unfit(name, error, value) from None
        fixed["order"] = self._next_order(1)
        self._fresh_bytes += _BYTES_A_VALUE * len(fixed) + sum(map(length_hint, fixed.values()))
        self._hold({_RECORD: fixed})

    def _write_held(self, count: int) -> None:
        zones = [self._held.popleft() for _ in range(min(count, len(self._held)))]
        self._layer_feeder.add(zone[_RECORD] for zone in zones if _RECORD in zone)
        # A zone whose `end` was interrupted may be in the queue twice.
        self._feeder.add_zones([(zone, lane) for zone in zones if (lane := zone.pop("lane", None))])


class ImportWriter(Writer):
    """What a reader from another package is given. The importer owns the file, and keeps nothing of a failure."""

    def __init__(self, fed: ingest.Ingest, name: str) -> None:
        self._begin(fed, name)

    def __exit__(
        self, type: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is None:
            self.close()
        self._batches.close()

    def _close(self, *, whole: bool) -> None:
        if not self._closing:
            self._closing = Task(lambda: (None, whole))
            self._hand_over()


def _with_duration(row: dict[str, Any]) -> dict[str, Any]:
    if (end_ns := row.pop("end_ns", None)) is not None:
        if end_ns > _START_RANGE[1] or row.get("duration_ns") not in (None, end_ns - row["start_ns"]):
            raise ValueError
        row["duration_ns"] = end_ns - row["start_ns"]
    return row


def _values_of(column: pa.Array) -> list[Any]:
    """As `add` holds them. Python's own types for dates and the like would lose digits."""
    if values.is_plainly(column.type, column.type):
        return column.to_pylist()
    return [value if value.is_valid else None for value in pa.concat_arrays([column])]


def _size_of(value: object) -> int:
    return pa.array([value]).nbytes if isinstance(value, pa.ListScalar | pa.BinaryScalar) else length_hint(value)


class _CheckedKinds(Kinds):
    """Refuses a mistake at once. On `close` it would cost the whole recording."""

    def __init__(self, writer: Writer) -> None:
        super().__init__()
        self._writer = writer

    def declare(self, number: int, name: str, operations: Sequence[str] | Mapping[int, str] = ()) -> None:
        fit = self._writer._fit
        self._writer._require_open()
        with self._writer._refusing("operations", operations):
            if isinstance(operations, str):
                raise TypeError("it is not a list of names")
            numbered = operations.items() if isinstance(operations, Mapping) else enumerate(operations)
            checked = {fit("operations", key, pa.int64()): fit("operations", text, TEXT) for key, text in numbered}
        super().declare(fit("number", number, pa.int64()), fit("name", name, TEXT), checked)


class ContextWriter:
    """A process or a GPU, from `Writer.context`."""

    def __init__(self, writer: Writer, context: ingest.Context, extensions: pa.Schema) -> None:
        self._writer = writer
        self._context = context
        self._types = (GPU_TYPES if context.kind == "gpu" else CPU_TYPES) | {f.name: f.type for f in extensions}
        self._checks = {name: values.value_check(type) for name, type in self._types.items()}
        self._checks |= {name: values.integer_check(*_RANGES[name]) for name in ("start_ns", "duration_ns")}
        self._checks |= {name: values.choice_check(_CHOICES[name]) for name in _CHOICES if name in self._types}
        self._checks["args"] = values.checked_args
        self._last_table: tuple[pa.Schema, bool] | None = None

    def track(self, name: str, *, nested: bool | None = None) -> "TrackWriter":
        """Declares a thread or a stream. Each call makes a new one, also with the same name.

        Where `nested`, a zone is the child of one that contains it. That is the default on a CPU. On a GPU the
        default is that overlap means concurrency, and only annotations and zones from `begin` hold others.
        """
        writer = self._writer
        writer._require_open()
        nested = self._context.kind == "cpu" if nested is None else bool(nested)
        lane = writer._ingest.lane(writer._ingest.track(self._context, writer._fit("name", name, TEXT)))
        writer._tracks.append(TrackWriter(self, Lane(lane.id, self._context, nested), lane))
        return writer._tracks[-1]

    def counter(self, name: str, *, unit: str | None = None) -> "CounterWriter":
        """Declares a series of values, such as a queue's length. Its unit may be any word, such as `bytes`."""
        writer, counters = self._writer, self._writer._ingest.counters
        writer._require_open()
        series = counters.series(writer._fit("name", name, TEXT), unit and writer._fit("unit", unit, TEXT))
        counters.place(series, self._context)
        return CounterWriter(writer, series.lane.id)

    def _require_columns(self, names: Any) -> None:
        for name in names:
            if name not in self._types:
                raise self._writer._error(
                    f"the context {self._context.name!r} has no column {name!r}; it has {', '.join(self._types)}, "
                    "and more can be declared with `extensions`"
                )

    def _check_table(self, schema: pa.Schema) -> bool:
        """Returns whether its columns have the types in which `add` takes values."""
        if self._last_table and self._last_table[0].equals(schema):
            return self._last_table[1]
        uses = Counter(schema.names)
        self._require_columns(name for name in uses if name != "end_ns")
        for name in ("name", "start_ns", "end_ns" if "end_ns" in uses else "duration_ns", *uses):
            if uses[name] != 1:
                raise self._writer._error(f"the table needs exactly one column named {name!r}")
        wanted = (self._types["start_ns" if field.name == "end_ns" else field.name] for field in schema)
        self._last_table = schema, all(map(values.is_plainly, schema.types, wanted))
        return self._last_table[1]

    def _checked_zone(self, columns: dict[str, Any], required: tuple[str, ...]) -> dict[str, Any]:
        self._writer._require_open()
        zone = {}
        for name, value in columns.items():
            if name not in self._checks:
                self._require_columns([name])
            if value is not None or name in required:
                try:
                    zone[name] = self._checks[name](value)
                except values.UNFIT as error:
                    raise self._writer._unfit(name, error, value) from None
        return zone

    def _checked_batch(self, batch: pa.RecordBatch) -> dict[str, pa.Array]:
        columns = {}
        for name, column in zip(batch.column_names, batch.columns, strict=True):
            with self._writer._refusing(name):
                if name in ("name", "start_ns") and column.null_count:
                    raise ValueError("it has nulls")
                columns[name] = self._checked_column(name, column)
        if "end_ns" in columns:
            with self._writer._refusing("end_ns"):
                durations = pc.subtract(columns.pop("end_ns"), columns["start_ns"])
                if pc.any(pc.less(durations, 0)).as_py():
                    raise ValueError("a zone ends before it starts")
                if "duration_ns" in columns:
                    if pc.any(pc.not_equal(durations, columns["duration_ns"])).as_py():
                        raise ValueError("it disagrees with duration_ns")
                    durations = pc.coalesce(durations, columns["duration_ns"])
                columns["duration_ns"] = self._checked_column("duration_ns", durations)
        return columns

    def _checked_column(self, name: str, column: pa.Array) -> pa.Array:
        if name == "args":
            return values.args_column(column)
        if name in _RANGES:
            column = values.nanoseconds(column)
            times = to_numpy(column)
            for extreme in (times.min(), times.max()):
                values.integer_check(*_RANGES[name])(extreme)
            return column
        if name in LABEL_COLUMNS.names and pa.types.is_dictionary(column.type) and name not in _CHOICES:
            if name == "name" and column.dictionary.null_count and column.dictionary_decode().null_count:
                raise ValueError("it has nulls")
            return pa.DictionaryArray.from_arrays(column.indices, values.fitted(column.dictionary, self._types[name]))
        column = values.fitted(column, self._types[name])
        if name in _CHOICES:
            for value in column.unique().drop_null().to_pylist():
                self._checks[name](value)
        return column


class TrackWriter:
    """A thread or a stream, from `ContextWriter.track`.

    Besides its context's extensions, a zone can have `category`, `role`, `file`, `line`, `function`, `args` (a
    mapping), `api_kind`, `operation`, `status` and `correlation_id`, which ties a GPU zone to the CPU zone with the
    same. A GPU zone can also have `activity`, `cpu_start_ns`, `cpu_end_ns` and `query_id`.
    """

    def __init__(self, context: ContextWriter, lane: Lane, thread: ingest.Lane) -> None:
        self._context = context
        self._writer = context._writer
        self._lane, self._thread = lane, thread
        self._begun: list[dict[str, Any]] = []

    def add(self, name: str, start_ns: int, duration_ns: int | None, **columns: Any) -> None:
        """Adds one zone. Without a duration it is incomplete."""
        columns |= {"name": name, "start_ns": start_ns, "duration_ns": duration_ns}
        zone = self._context._checked_zone(columns, ("name", "start_ns"))
        self._writer._spend("duration_ns", zone.get("duration_ns", 0))
        zone["order"], zone["lane"] = self._writer._next_order(1), self._lane
        self._writer._hold(zone)

    def begin(self, name: str, start_ns: int, **columns: Any) -> None:
        """Opens a zone. The zones that lie within it become its children."""
        if "duration_ns" in columns:
            raise self._writer._error("`begin` takes no 'duration_ns'; use `add`, or pass the end time to `end`")
        zone = self._context._checked_zone(columns | {"name": name, "start_ns": start_ns}, ("name", "start_ns"))
        self._begun.append(zone | {"order": self._writer._next_order(1), "holds": True, "lane": self._lane})

    def end(self, end_ns: int, **columns: Any) -> None:
        """Closes the zone that was begun last. Columns given here replace those given to `begin`."""
        ending = self._context._checked_zone(columns, ())
        if "start_ns" in ending or "duration_ns" in ending:
            raise self._writer._error("`end` takes neither 'start_ns' nor 'duration_ns'; use `add`")
        self._release_ended()
        if not self._begun:
            raise self._writer._error("`end` was called with no open zone on its track")
        with self._writer._refusing("end_ns", end_ns):
            start_ns = self._begun[-1]["start_ns"]
            duration_ns = values.integer_check(EARLIEST, start_ns + LONGEST - 1)(end_ns) - start_ns
            if duration_ns < 0:
                raise ValueError(f"the zone starts later, at {start_ns}")
        self._writer._spend("end_ns", duration_ns)
        self._begun[-1].update(ending, duration_ns=duration_ns)
        self._release_ended()

    def add_table(self, table: Any) -> None:
        """Adds the rows of an Arrow table, batch or stream, or of a polars or pandas DataFrame.

        Its columns are named like the arguments of `add`; `end_ns` may stand in for `duration_ns`.
        """
        writer = self._writer
        writer._require_open()
        try:
            schema, batches = values.batches_of(table, _BATCH_ROWS)
        except values.UNFIT as error:
            raise writer._error(f"`add_table` takes an Arrow table or a DataFrame: {error}") from None
        is_plain = self._context._check_table(schema)
        for batch in batches:
            if not (len(batch) <= _FEW_ROWS and is_plain and self._add_rows(batch)):
                self._add_batch(batch)

    def mark(
        self,
        name: str,
        time_ns: int,
        *,
        severity: str | None = None,
        category: str | None = None,
        args: Mapping[str, Any] | None = None,
    ) -> None:
        """Records an instant or a message. A severity is `trace`, `debug`, `info`, `warning`, `error` or `fatal`."""
        fixed = {"layer": MARKS, "thread": self._thread}
        self._writer._record(fixed, name=name, time_ns=time_ns, severity=severity, category=category, args=args)

    def allocate(self, address: int, bytes: int, time_ns: int, *, pool: str = "heap") -> None:
        """Records a block of memory. Any track of the same context may free it."""
        fixed = {"layer": ALLOCATIONS, "thread": self._thread, "is_free": False}
        self._writer._record(fixed, address=address, bytes=bytes, time_ns=time_ns, pool=pool)

    def free(self, address: int, time_ns: int, *, pool: str = "heap") -> None:
        """Records that the block at this address was freed."""
        fixed = {"layer": ALLOCATIONS, "thread": self._thread, "is_free": True}
        self._writer._record(fixed, address=address, time_ns=time_ns, pool=pool)

    def _add_rows(self, batch: pa.RecordBatch) -> bool:
        """The quick way for a few rows of plain types. It leaves a faulty batch to the other, for its message."""
        try:
            zones = [
                self._context._checked_zone(_with_duration(row), ("name", "start_ns")) for row in batch.to_pylist()
            ]
        except (OutputError, ValueError, TypeError):
            return False
        self._hold_all(zones)
        return True

    def _add_batch(self, batch: pa.RecordBatch) -> None:
        writer, columns = self._writer, self._context._checked_batch(batch)
        if len(batch) <= _FEW_ROWS:
            rows = zip(*map(_values_of, columns.values()), strict=True)
            self._hold_all([{k: v for k, v in zip(columns, row, strict=True) if v is not None} for row in rows])
            return
        writer._spend("duration_ns", to_numpy(columns["duration_ns"]).sum(dtype=float))
        # The caller may fill the same memory again, and zones are held for a while.
        columns = {name: pa.concat_arrays([column]) for name, column in columns.items()}
        first = writer._next_order(batch.num_rows)
        columns["order"] = pa.array(np.arange(first, first + batch.num_rows))
        if writer._takes_zones():
            writer._batches.submit(writer._feeder.add_columns, columns, self._lane)

    def _hold_all(self, zones: list[dict[str, Any]]) -> None:
        self._writer._spend("duration_ns", sum(zone.get("duration_ns", 0) for zone in zones))
        for order, zone in enumerate(zones, self._writer._next_order(len(zones))):
            zone["order"], zone["lane"] = order, self._lane
        self._writer._hold(*zones)

    def _release_ended(self) -> None:
        """A zone is in the writer's queue before it leaves this stack, so that an interrupt cannot lose it."""
        while self._begun and "duration_ns" in self._begun[-1]:
            self._writer._hold(self._begun[-1])
            self._begun.pop()


class CounterWriter:
    """A series of values, from `ContextWriter.counter`. Each value lasts until the next point."""

    def __init__(self, writer: Writer, series: int) -> None:
        self._writer = writer
        self._series = series

    def add(self, time_ns: int, value: float) -> None:
        """Adds one point."""
        self._writer._record({"layer": COUNTERS, "series": self._series}, time_ns=time_ns, value=value)

    def add_table(self, table: Any) -> None:
        """Adds the rows of a table with the columns `time_ns` and `value`, as `TrackWriter.add_table` takes it."""
        writer = self._writer
        writer._require_open()
        with writer._refusing("time_ns"):
            schema, batches = values.batches_of(table, _BATCH_ROWS)
        if sorted(schema.names) != ["time_ns", "value"]:
            raise writer._error("the table needs the columns 'time_ns' and 'value', and no others")
        for batch in filter(len, batches):
            with writer._refusing("time_ns"):
                if (times_ns := values.nanoseconds(batch["time_ns"])).null_count:
                    raise ValueError("it has nulls")
                for extreme in pc.min_max(times_ns).as_py().values():
                    _RECORD_CHECKS["time_ns"](extreme)
            with writer._refusing("value"):
                numbers = values.fitted(batch["value"], pa.float64())
            # The caller may fill the same memory again.
            points = pa.concat_arrays([times_ns]), pa.concat_arrays([numbers]), writer._next_order(len(batch))
            if writer._takes_zones():
                writer._batches.submit(writer._layer_feeder.add_points, self._series, *points)
