"""Adds up the complete zones of one run, by *label* and by some further keys.

A label is what may become a row of a comparison: a kind, a role, and a name or the values of other columns.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.analysis.compare.runs import Run, step_spans
from zonestore.model.conventions import LOCK_CONTENTION
from zonestore.model.layers import LAYERS
from zonestore.model.times import NO_START
from zonestore.model.zone_event import ROLES, TEXT
from zonestore.native.arrays import Floats, Ints, Mask, contiguous, group_rows, least_by, picked, sums_by, to_numpy
from zonestore.query.autograd import Autograd
from zonestore.query.lookup import groups_with
from zonestore.query.naming import stems
from zonestore.query.part import Coded, Part
from zonestore.query.query import Query
from zonestore.query.rows import Rows
from zonestore.query.scan import Scan
from zonestore.query.totals import key_totals, path_totals
from zonestore.query.trees import added_up

# The columns of `Tally.sums`. Three count zones of a sort: copies and collectives, waits for a lock on a thread that
# is not idle, and a CPU's other counted waits. `EDGE_` figures are of the zones outside the inner steps.
FIGURES = 9
COUNT, TIMED, TOTAL_NS, SELF_NS, TRANSFERS, STALLS, SYNCS, EDGE_COUNT, EDGE_NS = range(FIGURES)
# A tally by input also has a count and a self time for each of these. Inner steps are dealt to them in turn.
BUCKETS = 8
BUCKET_COUNTS, BUCKET_NS = slice(FIGURES, FIGURES + BUCKETS), slice(FIGURES + BUCKETS, FIGURES + 2 * BUCKETS)
# The further keys of a tally by input. `zone` is a zone's own name.
INPUT_KEYS = ("zone", "from_library", "op", "shape", "size")

_EDGE, _AROUND_STEPS = -1, -2
# A kernel's grid, or the length of a copy, in the arguments of any format.
_SIZE = (
    r'(?P<size>"grid\w*": ?(?:\[[^\]]*\]|"[^"]*"|\d+)(?:, ?"grid\w*": ?\d+)*'
    r'|"(?:copy_)?bytes": ?\d+| (?:grid|size):[\d,]+)'
)
# A library picks among its kernels of these classes by the size of the input.
_LIBRARY_CLASSES = ("gemm", "attention", "convolution")
# Columns whose values are the names of zones.
_NAMING = ("op", "phase")
_PIECES_BEFORE_MERGING = 64


@dataclass(frozen=True)
class Plan:
    by: tuple[str, ...] = ("name",)
    group_names: bool = True
    # Which steps are inner ones. None spares reading any zone for that.
    inner: slice | None = None
    # Whether the further keys are `INPUT_KEYS`. Otherwise there is one, `rank`.
    by_input: bool = False

    @property
    def name_column(self) -> str:
        return "stem" if self.group_names else "name"

    @property
    def others(self) -> dict[str, str]:
        """The columns of `by` other than the name, under titles that no other key has."""
        return {f"by {column}": column for column in self.by if column not in ("name", "kind", "role")}

    def query(self, run: Run) -> Query:
        """As in `stats`, a sum across names takes the counted zones."""
        by_name = not {"name", "stem", "role"}.isdisjoint(self.by)
        query = Query.of(run.dataset, run.selection if by_name else run.selection.counted())
        query.grouping_schema(self.others.values())
        return query


def plan_of(run: Run, by: str | Sequence[str], *, group_names: bool) -> Plan:
    columns = run.dataset.grouping_columns(by)
    return Plan(("name",) if {*columns} - {"kind", "role"} == {"name"} else columns, group_names)


class Tally(NamedTuple):
    """`keys` has `gpu`, `role`, `name`, `variant` and `Plan.others`, and then the further keys.

    A `variant` is the whole name of a zone whose number was taken off, if that name recurs on its track.
    """

    keys: pa.Table
    sums: Ints
    # Of self times.
    squares: Floats
    # The least duration, or infinity.
    shortest_ns: Floats

    @classmethod
    def of_sums(cls, keys: pa.Table, sums: Ints) -> "Tally":
        return cls(keys, sums, np.zeros(len(sums)), np.full(len(sums), np.inf))

    def without(self, key: str) -> "Tally":
        return _distinct(self._replace(keys=self.keys.drop_columns(key)))


def figures_by(
    groups: Ints, count: int, sums: Ints, squares: Floats, shortest_ns: Floats
) -> tuple[Ints, Floats, Floats]:
    """The figures of a `Tally` for groups of its rows."""
    return added_up(groups, count, sums), sums_by(groups, squares, count), least_by(groups, shortest_ns, count)


def tally(run: Run, plan: Plan) -> Tally:
    return run.dataset.reduce(_merged, _of_part, plan.query(run), plan)


def states_sizes(run: Run) -> bool:
    """Whether the run may tell what its calls were given."""
    return any(run.dataset.each(_states_sizes, among=[0]))


def path_labels(part: Part, plan: Plan) -> dict[str, Coded]:
    """The keys of a label that a call path decides."""
    roles, nothing = part.path_column("role"), Coded(np.zeros(len(part.path_on_gpu), np.int8), pa.nulls(1, TEXT))
    return {
        "gpu": Coded(part.path_on_gpu.view(np.int8), pa.array([False, True])),
        "role": Coded(roles.codes, pc.index_in(roles.values, pa.array(ROLES, TEXT))),
        "name": part.path_column(plan.name_column) if "name" in plan.by else nothing,
        "variant": (plan.group_names and plan.by == ("name",) and _variants(part)) or nothing,
    }


def _states_sizes(part: Part) -> bool:
    if part.shared(Autograd).operator_paths.any():
        return True
    kernels = part.paths_with("activity", "compute")
    blocks = (part.blocks[group] for group in groups_with(part, kernels)[:1])
    return any(pc.any(_sizes(block.column("args").filter(kernels[block.path])).is_valid()).as_py() for block in blocks)


def _sizes(args: pa.Array) -> pa.Array:
    return pc.struct_field(pc.extract_regex(args, _SIZE), 0)


def _variants(part: Part) -> Coded | None:
    names, stem = part.path_column("name"), part.path_column("stem")
    if stem.values is names.values:
        return None
    labels = np.arange(len(stem.values)) % len(names.values)
    numbered = np.flatnonzero(to_numpy(pc.not_equal(stem.values, picked(names.values, labels)))[stem.codes])
    places, firsts = group_rows([names.take(numbered), part.store.array("paths", "lane_id")[numbered]])
    recurs = np.bincount(places, part.store.array("totals", "count")[numbered], len(firsts)) > 1
    codes = np.zeros(len(names.codes), np.int64)
    codes[numbered] = (np.cumsum(recurs) * recurs)[places]
    return Coded(codes, pa.concat_arrays([pa.nulls(1, TEXT), names.take(numbered[firsts[recurs]])]))


def _of_part(part: Part, query: Query, plan: Plan) -> Tally:
    scan = Scan(part, query)
    scan.paths &= part.path_complete
    return _merged(list(_Reader(scan, query, plan).pieces()))


class _Reader:
    def __init__(self, scan: Scan, query: Query, plan: Plan) -> None:
        part = scan.part
        self._scan, self._query, self._plan = scan, query, plan
        self._width = FIGURES + 2 * BUCKETS * plan.by_input
        self._spans = cache(partial(step_spans, scan))
        of_paths = path_labels(part, plan)
        of_paths |= {title: part.path_column(key) for title, key in plan.others.items() if part.by_path(key)}
        self._rows_of_paths = group_rows([column.distinct_codes() for column in of_paths.values()])[0]
        if plan.by_input:
            classes = part.path_column("kernel_class")
            from_library = Coded(classes.codes, pc.is_in(classes.values, pa.array(_LIBRARY_CLASSES, TEXT)))
            further = {"zone": part.path_column(plan.name_column), "from_library": from_library}
        else:
            further = {"rank": part.path_column("rank")}
        self._cell_of_path, self._examples = group_rows(
            [self._rows_of_paths, *(column.distinct_codes() for column in further.values())]
        )
        self._of_paths = of_paths | further
        self._of_zones = {title: query.field(key) for title, key in plan.others.items() if not part.by_path(key)}
        if "name" in plan.by and not part.by_path("name"):
            self._of_zones["name"] = query.field(plan.name_column)
        # Instants are compared by their number, as the calls of a log without timestamps are.
        self._has_times = not LAYERS[part.store.layer].has_instants
        self._of_zones |= {key: query.field(key) for key in ("op", "shape") if plan.by_input}
        stalls = part.path_counted & part.cpu_paths_named(LOCK_CONTENTION)
        self._sorts: dict[int, Mask] = {
            TRANSFERS: part.paths_with("activity", "memory") | part.paths_with("activity", "communication"),
            STALLS: stalls,
            SYNCS: part.path_counted & part.paths_with("role", "wait") & ~stalls,
        }

    def pieces(self) -> Iterator[Tally]:
        if not self._of_zones:
            yield self._from_indexes()
            yield from self._edges()
            return
        pieces = [self._of_rows(None)]
        for piece in self._scan.map(self._of_rows, [field.name for field in self._of_zones.values()]):
            pieces.append(piece)
            if len(pieces) > _PIECES_BEFORE_MERGING:
                pieces = [_merged(pieces)]
        yield from pieces
        if not self._plan.by_input:
            yield from self._totals(pieces[0].keys.schema)

    def _keys(self, paths: Ints, of_zones: dict[str, pa.Array]) -> pa.Table:
        keys = {title: column.take(paths) for title, column in self._of_paths.items()} | of_zones
        return self._without_counters(pa.table(keys))

    def _without_counters(self, keys: pa.Table) -> pa.Table:
        for at, field in enumerate(keys.schema):
            if self._plan.group_names and field.name.removeprefix("by ") in _NAMING and field.type == TEXT:
                keys = keys.set_column(at, field, stems(contiguous(keys[at])))
        return keys

    def _from_indexes(self) -> Tally:
        totals, cells = path_totals(self._scan, self._rows_of_paths), len(self._examples)
        figures = {COUNT: "count", TOTAL_NS: "total_ns", SELF_NS: "self_ns"} | (
            {TIMED: "timed"} if self._has_times else {}
        )
        sums = np.zeros((self._width, cells), np.int64)
        for figure, name in figures.items():
            np.add.at(sums[figure], self._cell_of_path, totals[name])
        for figure, paths in self._sorts.items():
            np.add.at(sums[figure], self._cell_of_path[paths], totals["count"][paths])
        used, squares = np.flatnonzero(sums[COUNT]), sums_by(self._cell_of_path, totals["self_squares"], cells)
        shortest = least_by(self._cell_of_path, np.where(totals["timed"], totals["min_ns"], np.inf), cells)
        return Tally(self._keys(self._examples[used], {}), sums.T[used], squares[used], shortest[used])

    def _edges(self) -> Iterator[Tally]:
        """Reads only the row groups that reach beyond the inner steps."""
        store = self._scan.part.store
        facts = (store.array("groups", name) for name in ("recording", "first_issue_ns", "last_issue_ns"))
        recordings, firsts, lasts = facts
        for group in self._scan.groups.tolist() if self._plan.inner else ():
            starts, ends = self._inner_steps(int(recordings[group]))
            if len(starts) and (firsts[group] < starts[0] or lasts[group] >= ends[-1]):
                rows = self._scan.rows(group)
                keys, sums, *_ = self._of_rows(rows.where(self._buckets(rows) == _EDGE))
                sums[:, :EDGE_COUNT] = 0
                yield Tally.of_sums(keys, sums)

    def _totals(self, schema: pa.Schema) -> Iterator[Tally]:
        """Total times, in which a zone under another of its row adds nothing, need a pass of their own."""
        named = {"name": self._plan.name_column} if "name" in self._plan.by else {}
        columns = {"gpu": "kind", "role": "role", "rank": "rank"} | named | self._plan.others
        for distinct, totals in key_totals(self._scan, self._query.schema_of(dict.fromkeys(columns.values()))):
            keys = {title: distinct[column] for title, column in columns.items()}
            keys |= {"gpu": pc.equal(keys["gpu"], "gpu"), "role": pc.index_in(keys["role"], pa.array(ROLES, TEXT))}
            table = pa.table([keys.get(f.name, pa.nulls(len(distinct), f.type)) for f in schema], schema=schema)
            sums = np.zeros((len(table), self._width), np.int64)
            sums[:, TOTAL_NS] = totals["total_ns"]
            yield Tally.of_sums(self._without_counters(table), sums)

    def _of_rows(self, rows: Rows | None) -> Tally:
        fields = self._of_zones | ({"size": pa.field("size", TEXT)} if self._plan.by_input else {})
        if not rows:
            keys = self._keys(np.zeros(0, np.int64), {title: pa.nulls(0, f.type) for title, f in fields.items()})
            return Tally.of_sums(keys, np.zeros((0, self._width), np.int64))
        of_zones = {title: rows.column(field) for title, field in self._of_zones.items()}
        if self._plan.by_input:
            of_zones["size"] = (
                _sizes(rows.column(self._query.field("args"))) if rows.on_gpu else pa.nulls(len(rows), TEXT)
            )
        paths, selves, buckets = rows.paths, rows.clipped_ns[1], self._buckets(rows)
        cells, firsts = group_rows([self._cell_of_path[paths], *of_zones.values()])
        sums = np.zeros((self._width, len(firsts)), np.int64)
        counted = {COUNT: np.True_, TIMED: (rows.durations_ns >= 0) & self._has_times, EDGE_COUNT: buckets == _EDGE}
        for figure, zones in (counted | {figure: sort[paths] for figure, sort in self._sorts.items()}).items():
            sums[figure] = np.bincount(cells[np.broadcast_to(zones, len(cells))], minlength=len(firsts))
        np.add.at(sums[SELF_NS], cells, selves)
        np.add.at(sums[EDGE_NS], cells, selves * (buckets == _EDGE))
        if self._plan.by_input:
            inner = buckets >= 0
            np.add.at(sums[BUCKET_COUNTS], (buckets[inner], cells[inner]), 1)
            np.add.at(sums[BUCKET_NS], (buckets[inner], cells[inner]), selves[inner])
        keys = self._keys(paths[firsts], {title: column.take(firsts) for title, column in of_zones.items()})
        shortest = least_by(cells, np.where(rows.durations_ns >= 0, rows.durations_ns, np.inf), len(firsts))
        return Tally(keys, sums.T, sums_by(cells, np.square(selves, dtype=float), len(firsts)), shortest)

    def _inner_steps(self, recording: int) -> tuple[Ints, Ints]:
        starts, ends = self._spans(recording)
        inner = self._plan.inner or slice(0)
        return starts[inner], ends[inner]

    def _buckets(self, rows: Rows) -> Ints:
        """A zone around the steps, such as `main`, grows with them. So do those of a recording without steps."""
        starts, ends = self._inner_steps(rows.block.recording)
        if not len(starts) or not len(rows):
            return np.full(len(rows), _AROUND_STEPS)
        times = rows.issued_ns
        buckets = (starts.searchsorted(times, "right") - 1) % BUCKETS
        buckets[(times < starts[0]) | (times >= ends[-1])] = _EDGE
        around = (times < starts[0]) & (times + rows.durations_ns > starts[len(starts) // 2])
        buckets[around | (times == NO_START)] = _AROUND_STEPS
        return buckets


def _merged(pieces: Sequence[Tally]) -> Tally:
    if len(pieces) == 1:
        return pieces[0]
    keys, *figures = zip(*pieces, strict=True)
    return _distinct(Tally(pa.concat_tables(keys).combine_chunks(), *map(np.concatenate, figures)))


def _distinct(found: Tally) -> Tally:
    cells, firsts = group_rows(found.keys)
    return Tally(picked(found.keys, firsts), *figures_by(cells, len(firsts), *found[1:]))
