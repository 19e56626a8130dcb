"""`Trace`, through which the library asks every question."""

import io
import numbers
import os
import pickle
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from typing import IO, TYPE_CHECKING, Any, Literal, NoReturn, Self, Union, Unpack, cast

import numpy as np
import polars as pl
import pyarrow as pa
from polars.io.plugins import register_io_source

from zonestore.analysis import calls, flame, histogram, overview, search, stats
from zonestore.analysis.flame import DEFAULT_MAX_DEPTH
from zonestore.analysis.flame.difference import differences
from zonestore.analysis.gpu import GpuTables, gpu_usage
from zonestore.analysis.histogram import DEFAULT_BINS, Scale
from zonestore.analysis.listing import whole
from zonestore.analysis.memory import MemoryTables, memory
from zonestore.analysis.ranks.clocks import CLOCKS
from zonestore.analysis.suggestions import hints
from zonestore.execution import Execution
from zonestore.inputs.files import PathLike
from zonestore.inputs.finding import Input, Table, Unsaved, is_table, name_of_file
from zonestore.inputs.opening import OpenOptions, open_dataset
from zonestore.model.contexts import Context, Track
from zonestore.model.errors import InputError, OutputError, QueryError, ZonestoreError
from zonestore.model.kinds import Kinds, kinds_from_rows
from zonestore.model.layers import ZONES
from zonestore.model.times import Time
from zonestore.model.warnings import TraceWarning
from zonestore.native.arrays import Ints
from zonestore.outputs import saving
from zonestore.outputs.own_format import write_own
from zonestore.query import frames, zones
from zonestore.query.dataset import Dataset
from zonestore.query.edges import all_edges
from zonestore.query.expressions import selection_of
from zonestore.query.filters import Filters, Names, select
from zonestore.query.query import Query
from zonestore.query.selection import Selection, listed
from zonestore.runtime.dataframes import data_frame, require_polars
from zonestore.runtime.notes import note
from zonestore.runtime.spill import Spill
from zonestore.runtime.streams import Stream

if TYPE_CHECKING:
    from distributed import Client

    from zonestore.picture import Picture
    from zonestore.summaries import Summary
    from zonestore.viewer.handle import Viewer

Openable = Union[PathLike, Table, pl.LazyFrame, IO[bytes], io.BufferedIOBase, io.RawIOBase, "Trace"]


def open(
    inputs: "Openable | Iterable[Openable]",
    *,
    merge_streams: bool | None = None,
    communication: str | Iterable[str] | None = None,
    strict: bool = False,
    time_unit: str | None = None,
    skip_bad: bool = False,
    align_on: str | None = None,
    offset: Mapping[int, Time] | Mapping[str, Time] | Mapping[int | str, Time] | None = None,
    jobs: int | None = None,
    scheduler: "str | Client | None" = None,
) -> "Trace":
    """Opens a trace of any supported format. A folder, a pattern or a list opens as one trace.

    A `.zones` file is read in place. Any other is imported first. A slow import is kept in the user's cache, so that
    opening the file again is quick.

    Args:
        inputs: Files, folders or patterns, also in object storage, as in `s3://bucket/job`; binary file objects;
            other traces; or a DataFrame, an Arrow table or a DuckDB relation with one row for each zone.
        merge_streams: Give each GPU one track, and keep the stream in the column `stream`. The default is
            taken from the environment variable `ZONESTORE_MERGE_STREAMS`.
        communication: Regular expressions for other kernels or zones that should count as communication.
        strict: Raise `InputError` if the import dropped or repaired anything.
        time_unit: `"ns"`, `"us"`, `"ms"` or `"s"`, for the time columns of a table that state no unit.
        skip_bad: Go on without the files that cannot be read. `Trace.warnings` lists them.
        align_on: Align the clocks by the zones of this name, which end together on all ranks. See `Trace.clocks`.
        offset: Times to add by hand, by rank, file or host, as in `{3: "-250us"}`.
        jobs: The number of processes that work on many files. The default is one for each core, if they are large.
        scheduler: The address of a Dask scheduler, or a `distributed.Client`, to work there instead.
    """
    if not isinstance(offset, Mapping | None):
        raise QueryError(f"offset maps ranks, files or hosts to times, as in {{3: '-250us'}}; {offset!r} does not")
    options = OpenOptions(
        merge_streams=merge_streams,
        communication=listed(communication),
        strict=strict,
        time_unit=time_unit,
        skip_bad=skip_bad,
        align_on=align_on,
        offsets=offset or {},
    )
    return Trace(open_dataset(_inputs(inputs), options, Execution(jobs, scheduler).engine), Selection())


def _rows_of(pieces: Iterable[Any]) -> pa.Table:
    return pa.concat_tables(table for piece in pieces for table in piece.tables())


def _inputs(given: Any) -> list[Input]:
    is_one = is_table(given) or isinstance(given, bytes) or hasattr(given, "read")
    return list(map(_input, [given] if is_one else listed(given)))


def _input(given: Any) -> Input:
    if isinstance(given, Trace):
        return Unsaved(given._dataset.name, partial(write_own, given._rows({}), given._query({}), None))
    if isinstance(given, str | os.PathLike) or is_table(given):
        return given
    if not hasattr(given, "read"):
        raise InputError(f"a trace is opened from a path, a binary file or a table, not from {type(given).__name__}")
    try:
        is_binary = isinstance(given.read(0), bytes)
    except (OSError, ValueError):
        is_binary = False
    if not is_binary:
        raise InputError(f"{name_of_file(given)}: it must be open with the mode 'rb'")
    return Unsaved(name_of_file(given), partial(shutil.copyfileobj, given))


@dataclass(frozen=True)
class GpuUsage(GpuTables[pl.DataFrame]):
    """The six tables of `Trace.gpu`, each with its largest row first.

    Attributes:
        devices: Span, busy and idle time of each physical GPU.
        contexts: The same for each GPU context, with its launches.
        tracks: The same for each stream.
        launchers: GPU time by the names on the stacks that launched it.
        gaps: Idle time by the zone that the host was in.
        suspects: Work with times that cannot be right.
    """


@dataclass(frozen=True)
class MemoryUsage(MemoryTables[pl.DataFrame]):
    """The four tables of `Trace.memory`.

    Attributes:
        pools: The peak, the stack that reached it, the end and the growth of each pool, largest peak first.
        owners: The bytes that each operator or function holds at its pool's peak.
        leaks: The same for blocks that are never freed, unless all of an owner's are of the last frame.
        frames: Each pool's peak, end and growth in each frame.
    """


@dataclass(frozen=True)
class CriticalPath:
    """The result of `Trace.critical_path`. The sums have their largest `critical_ns` first.

    Attributes:
        length_ns: That of the frame or the window.
        segments: In order of time and without a gap, each with its zone and the `reason` why it is on the path.
        by_name: The path's time by kind and name.
        by_reason: The same by kind and reason.
        by_track: The same by thread or stream.
    """

    length_ns: int
    segments: pl.DataFrame
    by_name: pl.DataFrame
    by_reason: pl.DataFrame
    by_track: pl.DataFrame


class _UnpicklableError(ZonestoreError, pickle.PicklingError, TypeError):
    pass


class Trace:
    """The CPU and GPU zones of one or more recordings. `zonestore.open` gives one.

    A trace is also an Arrow stream of its zones, and a notebook displays its contexts and largest names. The end
    of a `with` block closes it.
    """

    def __init__(self, dataset: Dataset, selection: Selection) -> None:
        self._dataset = dataset
        self._selection = selection

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        counts = f"{self._overview.zones('cpu'):,} CPU and {self._overview.zones('gpu'):,} GPU {self._selection.layer}"
        return f"<zonestore.Trace {self._dataset.name!r}{', filtered' if self._selection else ''}: {counts}>"

    def __copy__(self) -> Self:
        return self.filter()

    def __reduce__(self) -> NoReturn:
        raise _UnpicklableError(
            "a Trace cannot be pickled, since it holds open files and temporary imports; send the path, "
            "and open it in the other process. Call `save` first to spare that process the import"
        )

    def _repr_html_(self) -> str:
        from zonestore.render.pages.notebook import summary_html

        return summary_html(self._dataset, self._selection)

    def close(self) -> None:
        """Releases the files. This also closes the traces that `filter` made from this one."""
        self._dataset.close()

    @property
    def origin_ns(self) -> int:
        """The earliest start, from which `offset_ns`, `since` and `until` count. No filter moves it."""
        return self._dataset.origin_ns

    @property
    def contexts(self) -> list[Context]:
        """The processes and GPUs that have zones."""
        return list(self._overview.contexts)

    @property
    def tracks(self) -> list[Track]:
        """The threads and streams that have zones."""
        return [track for context in self._overview.contexts for track in context.tracks]

    @property
    def frames(self) -> pl.DataFrame:
        """The frames or steps: `set`, `number`, `start_ns`, `offset_ns`, `duration_ns` and more."""
        return data_frame(frames.all_frames(self._dataset, self._selection.frame_set))

    @property
    def edges(self) -> pl.DataFrame:
        """What led to each selected zone: `source_id`, `target_id`, and the `type` `launch`, `flow` or `sync`."""
        return data_frame(all_edges(self._dataset, self._selection))

    @property
    def clocks(self) -> pl.DataFrame:
        """How each recording's clock was aligned: the `shift_ns` added, the method `aligned_by`, and the `error_ns`."""
        return data_frame(pa.Table.from_pylist(self._dataset.clocks, CLOCKS))

    @property
    def warnings(self) -> list[TraceWarning]:
        """What the import dropped or repaired."""
        return list(self._dataset.warnings)

    @cached_property
    def kinds(self) -> dict[str, Kinds]:
        """The numberings of tracing kinds, such as `"buffer"` and `"callback"` in a ROCm trace."""
        return kinds_from_rows(self._dataset.rows_of("kinds"))

    @property
    def schema(self) -> pa.Schema:
        """`ZoneEvent`, followed by the extension columns of this trace's contexts."""
        return zones.zone_schema(self._rows({}), self._query({}))

    def filter(self, **filters: Unpack[Filters]) -> Self:
        """The same trace with fewer zones selected. Ids, depths, self times and paths stay as they are."""
        return type(self)(self._dataset, self._query(filters).selection)

    def summary(self, **filters: Unpack[Filters]) -> "Summary":
        """The bottleneck of a typical frame, and the problems that cost the most time. Print it to read it."""
        from zonestore.analysis.diagnosis import diagnose
        from zonestore.render.summary import summary_data
        from zonestore.summaries import Summary

        return Summary(
            summary_data(self._dataset, diagnose(self._dataset, self._selected(filters)), self._dataset.inputs)
        )

    def info(self, **filters: Unpack[Filters]) -> dict[str, Any]:
        """Counts of zones, the contexts and tracks, and what the import skipped, as `zonestore info` gives them."""
        return overview.info(self._dataset, self._selected(filters))

    def stats(
        self,
        *,
        by: str | Sequence[str] = "name",
        percentiles: float | Sequence[float] = (),
        group_names: bool = False,
        sort: str = "total",
        measure: str | None = None,
        **filters: Unpack[Filters],
    ) -> pl.DataFrame:
        """Count and times for each kind and name, largest total first.

        Args:
            by: One or more columns, such as `["op", "shape"]` or `"args.KEY"`, to group by in place of `name`.
            percentiles: Adds exact nearest-rank percentiles, as in `p99_ns` for 99.
            group_names: One row for names that differ only in a counter or an address, as `compare` has.
            sort: A figure such as `"self"`, `"count"`, `"std"` or `"p99"` for the largest first, or a column of `by`.
            measure: A numeric column, such as `"bytes"`, `"value"` or `"args.KEY"`, to add up in place of time.
        """
        selection = self._selected(filters)
        found = stats.stats(
            self._dataset, selection, by, listed(percentiles), group_names=group_names, sort=sort, measure=measure
        )
        return self._answer(found.first(), selection, measure)

    def frame_times(
        self, *, sort: str = "frame", limit: int | None = None, pace: bool = False, **filters: Unpack[Filters]
    ) -> pl.DataFrame:
        """A row for each frame: its `ratio` to the median frame, its time in no zone, its GPU time, and its `cause`.

        Windows and `longer_than` choose the frames. The other filters choose the zones that count in them.

        Args:
            sort: `"frame"`, or `"duration"`, `"gpu"` or `"outside"` for the largest first.
            limit: The most frames to return.
            pace: Time a frame from the end of the GPU work of the one before to the end of its own.
        """
        from zonestore.analysis.frames.times import frame_times

        return data_frame(frame_times(self._dataset, self._selected(filters), sort, limit, pace=pace).rows)

    def search(
        self,
        *,
        sort: search.Sort = "start",
        limit: int | None = None,
        stack: bool = False,
        columns: Names = None,
        **filters: Unpack[Filters],
    ) -> pl.DataFrame:
        """The individual zones, including those that never ended.

        Args:
            sort: `"start"`, or `"duration"` or `"self"` for the longest first.
            limit: The most zones to return.
            stack: Adds the column `stack`, each zone's call path. For GPU work it includes the launcher's.
            columns: Adds other columns, such as `"op"`, `"frame"` or `"args.KEY"`.
        """
        selection = self._selected(filters)
        table = search.search(self._dataset, selection, sort, limit, stack=stack, columns=columns)
        return data_frame(table) if limit == 0 else self._answer(table, selection)

    def ancestors(self, ids: int | Iterable[int]) -> pl.DataFrame:
        """The zones that enclose the zones with these ids, each once and outermost first. Filters do not apply."""
        return self._describe(zones.ancestors(self._dataset, self._zone_ids(ids)))

    def children(self, ids: int | Iterable[int]) -> pl.DataFrame:
        """The direct children of the zones with these ids. Filters do not apply."""
        return self._describe(zones.children(self._dataset, self._zone_ids(ids)))

    def calls(
        self, *, layer: Names = None, failed: bool = False, limit: int | None = None, **filters: Unpack[Filters]
    ) -> pl.DataFrame:
        """API calls in order, each followed by those that it made. `level` is a row's depth in that tree.

        Args:
            layer: Only these tracing kinds, such as `"UR"` or `["UR", "L0"]`.
            failed: Only calls that returned an error or never returned, and the zones that hold them.
            limit: The most rows to return.
        """
        layers = map(str, listed(layer))
        found = calls.calls(self._dataset, self._selected(filters), layers, failed=failed, limit=limit)
        return data_frame(whole(found))

    def histogram(
        self,
        *,
        bins: int = histogram.DEFAULT_BINS,
        scale: histogram.Scale = "log",
        measure: str | None = None,
        **filters: Unpack[Filters],
    ) -> pl.DataFrame:
        """Counts the zones by duration. A bin includes `low_ns`, but not `high_ns`. `scale` is `"log"` or `"linear"`.

        With a `measure`, the bins are of its values, from `low` to `high`.
        """
        selection = self._selected(filters)
        return self._answer(histogram.histogram(self._dataset, selection, bins, scale, measure), selection, measure)

    def flame(
        self,
        *,
        inverted: bool = False,
        under_launch: bool = False,
        under_forward: bool = False,
        max_depth: int = flame.DEFAULT_MAX_DEPTH,
        base: "Trace | None" = None,
        group_names: bool | None = None,
        measure: str | None = None,
        **filters: Unpack[Filters],
    ) -> pl.DataFrame:
        """The call tree, with a row for each call path. Parents come before their children.

        Args:
            inverted: Bottom-up: paths lead from a zone to its callers, and divide its self time among them.
            under_launch: Show GPU work under the CPU stack that launched it.
            under_forward: Like `under_launch`, but show PyTorch's backward operators under their forward code.
            max_depth: Deeper levels are folded into this one.
            base: Shows the difference from this trace: adds columns with the prefixes `base_` and `delta_`.
            group_names: Merge names that differ only in a counter or an address. The default is to do so with `base`.
            measure: A numeric column to add up in place of time, as `total` and `self`. Samples have those too.
        """
        shape = flame.Shape(
            under_launch, under_forward, base is not None if group_names is None else group_names, measure
        )
        selection, layout = self._selected(filters), flame.Layout(inverted, max_depth)
        tree = flame.flame(self._dataset, selection, shape, layout)
        unit = shape.unit(selection.layer)
        if base is None:
            return self._answer(flame.with_unit(_rows_of(flame.arranged(tree, layout)), unit), selection, measure)
        before = flame.flame(*_base(base, filters), shape, layout)
        return data_frame(flame.with_unit(_rows_of(differences(before, tree, layout)), unit))

    def gpu(self, *, group_names: bool = False, **filters: Unpack[Filters]) -> GpuUsage:
        """How busy each GPU was, which CPU zones launched its work, and what the host did while it was idle.

        The filters choose the GPU zones that are reported. Idle time, overlap and launchers are of the whole trace.

        Args:
            group_names: One row for launchers whose names differ only in a counter or an address, as gaps have.
        """
        usage = gpu_usage(self._dataset, self._selected(filters), group_names=group_names)
        return GpuUsage(**{name: data_frame(table) for name, table in vars(usage).items()})

    def ops(
        self, *, peak_tflops: float | None = None, peak_gb_per_s: float | None = None, **filters: Unpack[Filters]
    ) -> pl.DataFrame:
        """GPU time by operator and shape, most first, with the TFLOP/s and GB/s that each reached.

        The filters choose the GPU work that is reported, and `name` and `match` also take an operator's name. Rates
        are those of whole calls. A shape that is far slower than a nearly equal one has a `faster_shape`.

        Args:
            peak_tflops: The GPU's peak for matrix products, in TFLOP/s. The default is that of a known GPU.
            peak_gb_per_s: The GPU's peak memory bandwidth, in GB/s, with the same default.
        """
        from zonestore.analysis.operators import ops

        return data_frame(ops(self._dataset, self._selected(filters), peak_tflops, peak_gb_per_s))

    def critical_path(self, *, group_names: bool = False, **filters: Unpack[Filters]) -> CriticalPath:
        """The chain of CPU work, launches, GPU work and waits that decides how long a frame or a window lasts.

        `frame`, `during`, `since` and `until` choose the time, and `rank` and `host` the ranks that the path may take.
        Zones that other filters leave out keep their time, as `(filtered out)`.

        Args:
            group_names: Merge names that differ only in a counter or an address.
        """
        from zonestore.analysis.critical import HELD_BYTES, critical_path

        with closing(Spill(HELD_BYTES)) as spill:
            sums, segments = critical_path(self._dataset, self._selected(filters), spill, group_names=group_names)
            tables = sums.tables | {"segments": pa.concat_tables(segments)}
        return CriticalPath(sums.length_ns, **{name: data_frame(table) for name, table in tables.items()})

    def memory(self, **filters: Unpack[Filters]) -> MemoryUsage:
        """Each memory pool's peak and growth, who holds it at the peak, and what is never freed.

        A window, and filters on `name`, `context`, `rank` or `host`, choose the pools and their time. Other filters
        choose only the blocks that count for `owners` and `leaks`.
        """
        usage = memory(self._dataset, self._selected(filters))
        return MemoryUsage(**{name: data_frame(table) for name, table in vars(usage).items()})

    def stragglers(self, *, on: str | None = None, **filters: Unpack[Filters]) -> pl.DataFrame:
        """A row for each rank, with how long the others waited for it, longest first.

        A `straggler` also has the `steps` in which it was late, its `zones` that took longer than the others', and
        how much of the lateness those explain. `straggler` is null where the trace cannot tell.

        Args:
            on: The zones in which ranks wait for each other. The default is the collectives, sends and receives, and
                the zones of `align_on`.
        """
        from zonestore.analysis.ranks.stragglers import stragglers

        found = stragglers(self._dataset, self._selected(filters), on)
        for doubt in found.doubts:
            note(doubt)
        return data_frame(found.table)

    def collectives(self, **filters: Unpack[Filters]) -> pl.DataFrame:
        """The transfer time, waiting time, exposed time and bandwidth of each collective, by group and size.

        The filters choose the calls that are reported. Each is measured against all ranks of its collective.
        """
        from zonestore.analysis.ranks.collectives import collectives

        return data_frame(collectives(self._dataset, self._selected(filters)))

    def report(self, *, group_names: bool = True, **filters: Unpack[Filters]) -> "Picture":
        """The page that `zonestore report` writes.

        Args:
            group_names: Merge names that differ only in a counter or an address.
        """
        from zonestore.picture import of_report

        return of_report(self._dataset, self._selected(filters), group_names=group_names)

    def view(self, *, base: "Trace | None" = None, port: int = 0, **filters: Unpack[Filters]) -> "Viewer":
        """Starts the timeline's server on this machine. A notebook displays the result; elsewhere, open its `url`.

        Args:
            base: A second run to show beneath this one. Zones are then coloured by how they changed.
            port: The port to listen on. The default is any free one.
        """
        from zonestore.viewer.handle import Viewer
        from zonestore.viewer.server import Server

        other = None if base is None else _base(base, filters)
        return Viewer(Server(self._dataset, self._selected(filters), other, port), self._dataset.resources)

    def plot_histogram(
        self, *, bins: int = DEFAULT_BINS, scale: Scale = "log", measure: str | None = None, **filters: Unpack[Filters]
    ) -> "Picture":
        """The result of `histogram` as a picture."""
        from zonestore.picture import of_histogram

        return of_histogram(self._dataset, self._selected(filters), bins, scale, measure)

    def plot_flame(
        self,
        *,
        inverted: bool = False,
        under_launch: bool = False,
        under_forward: bool = False,
        max_depth: int = DEFAULT_MAX_DEPTH,
        base: "Trace | None" = None,
        group_names: bool | None = None,
        measure: str | None = None,
        **filters: Unpack[Filters],
    ) -> "Picture":
        """The result of `flame` as a flame graph."""
        from zonestore.analysis.compare import Run
        from zonestore.picture import of_flame

        return of_flame(
            self._dataset,
            self._selected(filters),
            flame.Shape(under_launch, under_forward, base is not None if group_names is None else group_names, measure),
            flame.Layout(inverted, max_depth),
            None if base is None else Run(*_base(base, filters)),
        )

    def scan(self, **filters: Unpack[Filters]) -> pl.LazyFrame:
        """The zones as a LazyFrame, with the columns of `schema` and all derived ones, such as `frame` and `op`.

        Only the columns and row groups that the query needs are read or worked out.
        """
        dataset = self._rows(filters)
        query = self._query(filters)
        schema = zones.full_schema(query, zones.extension_columns(dataset, query))

        def read(columns: list[str] | None, test: pl.Expr | None, most: int | None, _: Any) -> Iterator[pl.DataFrame]:
            if test is not None and most is not None:
                # polars gives both only for a `head` that comes before the filter.
                yield from (rows.filter(test).select(columns or schema.names) for rows in read(None, None, most, _))
                return
            narrowed = query if test is None else Query(query.selection & selection_of(test), query.extensions)
            for batch in zones.batches(dataset, narrowed, query.schema_of(columns or schema.names)):
                yield data_frame(batch[:most])
                if most is not None and (most := most - len(batch)) <= 0:
                    return

        def source(*arguments: Any) -> Iterator[pl.DataFrame]:
            return Stream(read(*arguments))

        return register_io_source(source, schema=data_frame(schema.empty_table()).schema)

    def sql(
        self, query: str, parameters: Sequence[object] | Mapping[str, object] | None = None, **filters: Unpack[Filters]
    ) -> pl.DataFrame:
        """Runs a query in DuckDB, on the tables that `zonestore sql --schema` lists. It can read nothing else.

        Args:
            query: One statement, or several, of which the last gives the result.
            parameters: The values for each `?`, or for each `$name`.
        """
        from zonestore.query.sql.database import results, with_plain_numbers

        pieces = results(self._dataset, self._selected(filters), query, parameters)
        return data_frame(with_plain_numbers(pa.concat_tables(pieces)))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """The zones as a stream of `ZoneEvent` batches, for pyarrow, DuckDB and others."""
        schema = self.schema
        stream = pa.RecordBatchReader.from_batches(
            schema, Stream(zones.batches(self._rows({}), self._query({}), schema))
        )
        return stream.__arrow_c_stream__(requested_schema)

    def with_columns(self, *expressions: pl.Expr | str | Iterable[pl.Expr | str], **named: object) -> Self:
        """A new trace with further columns, or with another `name`, `category`, `args`, `file`, `line` or `function`.

        It takes polars expressions that work zone by zone, as `DataFrame.with_columns` does. All else is kept. The
        result lies in a temporary file until it is closed.
        """
        from zonestore.outputs.new_columns import with_columns
        from zonestore.query.expressions import by_name

        return type(self)(*with_columns(self._dataset, self._selection, by_name(expressions, named)))

    def save(
        self,
        path: PathLike | IO[bytes] | io.BufferedIOBase,
        *,
        format: str | None = None,
        columns: Names = None,
        redact: bool | Literal["names"] = False,
    ) -> None:
        """Writes the selected zones as a new trace. The file appears whole or not at all.

        Args:
            path: A further suffix `.gz` or `.zst` compresses the file. A name that ends in `/` is a folder, which
                gets a `.zones` file for each input. It may also be a binary file object.
            format: Overrides the format that the suffix names. A file object without a suffix gets `"zones"`.
            columns: Derived columns to store as well, such as `"op"`.
            redact: Leave out arguments, messages, paths and hosts. `"names"` also hashes the names of your own zones.
        """
        query = Query.of(self._rows({}), self._selection, columns)
        level = saving.REDACTIONS[0] if redact is True else redact or None
        if isinstance(path, str | os.PathLike):
            saving.save(self._dataset, query, path, format, force=True, redact=level)
        elif hasattr(path, "write"):
            saving.save_to_file(self._dataset, query, cast(IO[bytes], path), format, level)
        else:
            raise OutputError(f"a trace is saved under a path or to a binary file, not to {type(path).__name__}")

    @cached_property
    def _overview(self) -> overview.Overview:
        return overview.overview(self._dataset, self._selection)

    def _zone_ids(self, ids: int | Iterable[int]) -> Ints:
        if (layer := self._selection.layer) != ZONES:
            raise QueryError(f"the ids of this trace are those of {layer}; give their `zone_id` to a trace of zones")
        return _as_ids(ids)

    def _selected(self, filters: Filters) -> Selection:
        return self._selection & select(**filters)

    def _query(self, filters: Filters) -> Query:
        return Query.of(self._rows(filters), self._selected(filters))

    def _rows(self, filters: Filters) -> Dataset:
        return self._dataset.of_layer(self._selected(filters).layer)

    def _answer(self, table: pa.Table, selection: Selection, measure: str | None = None) -> pl.DataFrame:
        for hint in hints(self._dataset, selection, table, measure):
            note(hint)
        return data_frame(table)

    def _describe(self, ids: Ints) -> pl.DataFrame:
        return data_frame(search.describe(self._dataset, Query.of(self._dataset, Selection()), ids))


def _base(base: Trace, filters: Filters) -> tuple[Dataset, Selection]:
    if not isinstance(base, Trace):
        raise QueryError(f"the base must be a Trace from `zonestore.open`, not {type(base).__name__}")
    return base._dataset, base._selected(filters)


def _as_ids(ids: int | Iterable[int]) -> Ints:
    require_polars()
    column: Any = listed(ids) if isinstance(ids, numbers.Integral | str | Set) else ids
    try:
        given = pl.Series(column, dtype=pl.Int64)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise QueryError("ids are whole numbers, such as those in the column `id` of a search") from error
    return np.asarray(given.drop_nulls())
