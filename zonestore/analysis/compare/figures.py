"""The figures that a comparison rests on: a row for each run and a column for each kind, role and name."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from zonestore.analysis.overview import overview
from zonestore.model.conventions import LOCK_CONTENTION
from zonestore.model.errors import QueryError
from zonestore.model.zone_event import ROLES, TEXT
from zonestore.native.arrays import Ints, Mask, contiguous, distinct_texts, picked, to_numpy, unique
from zonestore.query.dataset import Dataset
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.scan import Scan
from zonestore.query.selection import Condition, Selection
from zonestore.query.totals import path_totals

Floats = NDArray[np.float64]

WORK = ROLES.index("work")
_SUMS = ("count", "timed", "total_ns", "self_ns", "self_squares")
# Filters on these columns say which program a run is; the others, which of its zones are of interest.
_WHICH_PROGRAM = ("context", "rank", "host", "source")


class Run(NamedTuple):
    """One execution of a program: a trace, or a part of one."""

    dataset: Dataset
    selection: Selection


@dataclass(frozen=True)
class Figures:
    """Complete zones only. The runs of the base come first."""

    base_runs: int
    names: pa.Array
    on_gpu: Mask
    roles: Ints  # positions in `ROLES`
    # Copies, fills and collectives, as opposed to kernels that compute.
    transfers: Mask
    # Waits for a lock on a thread that is not idle. Unlike a wait for the GPU, they repeat no other time.
    stalls: Mask
    count: Ints
    timed: Ints
    total_ns: Ints
    self_ns: Ints
    self_squares: Floats
    # What each run's figures are divided by.
    units: Floats

    @property
    def base(self) -> slice:
        return slice(self.base_runs)

    @property
    def candidate(self) -> slice:
        return slice(self.base_runs, None)

    @cached_property
    def work(self) -> Mask:
        return (self.roles == WORK) | self.stalls

    @cached_property
    def has_times(self) -> Mask:
        """False for the names that can only be counted, because some run is a log without timestamps."""
        has_times = ((self.timed > 0) == (self.count > 0)).all(axis=0)
        for kind in (self.on_gpu, ~self.on_gpu):
            if (self.timed[:, kind].any(axis=1) != self.count[:, kind].any(axis=1)).any():
                has_times[kind] = False
        return has_times

    @cached_property
    def _divisors(self) -> Floats:
        """Setting up happens as often in a short run as in a long one, so its divisor is the same in both."""
        fixed = (self.count == self.count[0]).all(axis=0) & (self.count[0] < self.units.min())
        return np.where(fixed, self.units[self.base].mean(), self.units[:, None])

    def per_unit(self, figure: Ints | Floats) -> Floats:
        return figure / self._divisors

    def side_means(self, figure: Ints | Floats) -> tuple[Floats, Floats]:
        """A figure for each unit, averaged over the runs of the base and over those of the candidate."""
        scaled = self.per_unit(figure)
        return scaled[self.base].mean(axis=0), scaled[self.candidate].mean(axis=0)


def gather(base: Sequence[Run], candidate: Sequence[Run], key: str, per: str | None) -> Figures:
    """Lines up the runs by `key`, which is `name` or `stem`. The indexes answer this unless a filter needs zones."""
    runs = [*base, *candidate]
    tables = [pa.concat_tables(run.dataset.map(_by_label, Query.of(*run), key)) for run in runs]
    table = pa.concat_tables(tables)
    names, numbers = distinct_texts([contiguous(one["name"]) for one in tables])
    shape = (max(len(names), 1), 2, len(ROLES))
    rows = np.repeat(np.arange(len(runs)), [len(one) for one in tables])
    keys = numbers * np.int64(2) + to_numpy(table["gpu"])
    roles = _agreed_roles(keys, to_numpy(table["role"]), rows >= len(base))
    distinct, columns = np.unique(keys * len(ROLES) + roles, return_inverse=True)
    sums = {}
    for figure in _SUMS:
        values = to_numpy(table[figure])
        sums[figure] = np.zeros((len(runs), len(distinct)), values.dtype)
        np.add.at(sums[figure], (rows, columns), values)
    codes, on_gpu, roles = np.unravel_index(distinct, shape)
    transfers, stalls = (np.bincount(columns, to_numpy(table[s]), len(distinct)) > 0 for s in ("transfer", "stall"))
    units = np.array([1.0 if per is None else _units(run, per) for run in runs])
    return Figures(len(base), picked(names, codes), on_gpu == 1, roles, transfers, stalls, units=units, **sums)


def _agreed_roles(keys: Ints, roles: Ints, of_candidate: Mask) -> Ints:
    """A format that knows no roles calls everything work. Such a name takes the role that the other side gives it."""
    seen = np.zeros((2, keys.max(initial=0) + 1, len(ROLES)), bool)
    seen[of_candidate.view(np.int8), keys, roles] = True
    base, candidate = seen
    disputed = base.any(axis=1) & candidate.any(axis=1) & ~(base & candidate).any(axis=1)
    special = (base | candidate) & (np.arange(len(ROLES)) != WORK)
    return np.where(disputed[keys], special.argmax(axis=1)[keys], roles)


def path_roles(part: Part) -> Ints:
    roles = part.path_column("role")
    return to_numpy(pc.index_in(roles.values, pa.array(ROLES, TEXT)))[roles.codes]


def _by_label(part: Part, query: Query, key: str) -> pa.Table:
    scan = Scan(part, query)
    scan.paths &= part.path_complete
    examples, row_of_path = part.path_rows([key, "kind", "role"])
    totals = path_totals(scan, row_of_path)
    used = unique(row_of_path[totals["count"] > 0])
    paths = examples[used]
    columns = {
        "name": part.path_column(key).take(paths),
        "gpu": part.path_on_gpu[paths],
        "role": path_roles(part)[paths],
    }
    transfers = part.paths_with("activity", "memory") | part.paths_with("activity", "communication")
    stalls = part.path_counted & part.cpu_paths_named(LOCK_CONTENTION)
    for sort, mask in (("transfer", transfers), ("stall", stalls)):
        columns[sort] = np.bincount(row_of_path, mask, len(examples))[used] > 0
    for figure, values in totals.columns().items():
        if figure in _SUMS:
            sums = np.zeros(len(examples), values.dtype)
            np.add.at(sums, row_of_path, values)
            columns[figure] = sums[used]
    return pa.table(columns)


def _units(run: Run, name: str) -> float:
    """How often a zone occurs in a run, whether or not the filters take it. One cut by a window counts in part."""
    where = tuple(condition for condition in run.selection.conditions if condition.column in _WHICH_PROGRAM)
    for conditions in _widening(run.dataset, where):
        query = Query.of(run.dataset, replace(run.selection, conditions=conditions, expressions=(), under=()))
        for column, value in (("name", name), ("stem", name), ("stem", f"{name}#N"), ("stem", f"{name} N")):
            # A GPU annotation repeats a CPU zone, once for each stream, so the CPU's come first.
            for count, inside_ns, whole_ns in np.sum(
                run.dataset.map(_occurrences, query.having(column, "in", (value,))), 0
            ):
                if count:
                    return count * (inside_ns / whole_ns if inside_ns else 1.0)
    raise QueryError(f"{run.dataset.name}: there is no complete zone named {name!r} to divide by")


def _occurrences(part: Part, query: Query) -> Any:
    """For the CPU and then the GPU: the count of the selected zones, their time in the window, and their whole time."""
    totals = path_totals(Scan(part, query).only(part.path_complete))
    figures = np.column_stack([totals[name] for name in ("count", "total_ns", "sum_ns")])
    return np.stack([figures[~part.path_on_gpu].sum(axis=0), figures[part.path_on_gpu].sum(axis=0)])


def _widening(dataset: Dataset, where: tuple[Condition, ...]) -> Iterator[tuple[Condition, ...]]:
    """A GPU's steps are marked in another context, that of its process, which has the same file and rank."""
    yield where
    contexts = overview(dataset, Selection(where)).contexts
    rest = tuple(condition for condition in where if condition.column != "context")
    known = {column: {getattr(context, column) for context in contexts} for column in ("source", "rank")}
    yield rest + tuple(Condition(column, "in", tuple(values)) for column, values in known.items() if None not in values)
    yield rest
