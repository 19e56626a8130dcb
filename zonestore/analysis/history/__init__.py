"""Each name's time over many runs, and the runs at which its level changed. docs/history.md explains the method."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.analysis.compare.cells import labels_of
from zonestore.analysis.compare.matching import plain_numbers
from zonestore.analysis.compare.noise import cautious_median
from zonestore.analysis.compare.policy import ALMOST, FEW, Thresholds
from zonestore.analysis.compare.runs import Run, ranks_of, steps_of
from zonestore.analysis.compare.tallies import COUNT, SELF_NS, TIMED, Plan, tally
from zonestore.analysis.history.levels import Stretch, noise_of, stretches
from zonestore.model.errors import QueryError
from zonestore.model.warnings import TraceWarning
from zonestore.model.zone_event import KINDS, ROLES, TEXT
from zonestore.native.arrays import Floats, Ints, contiguous, group_rows, run_starts, to_arrow, to_numpy
from zonestore.query.dataset import Inputs
from zonestore.query.disclosure import disclosure
from zonestore.query.selection import Selection
from zonestore.query.trees import added_up

DEFAULT_THRESHOLD = 0.03
LEAST_RUNS = 3
_VALUES_AT_ONCE = 1 << 18
_CHANGE = pa.struct(
    [
        *[("source", TEXT), ("ratio", pa.float64()), ("until", TEXT)],
        *[("before_ns", pa.int64()), ("after_ns", pa.int64()), ("count_ratio", pa.float64())],
    ]
)


class Change(NamedTuple):
    # The first run at the new level and, if the change was gradual, the last run of that.
    run: int
    until: int | None
    # Of the name's self time, in runs of one length. One is 0 for a name that is new or gone.
    before_ns: float
    after_ns: float
    # The calls that this time is of.
    calls_before: float
    calls_after: float

    @property
    def ratio(self) -> float | None:
        return self.after_ns / self.before_ns if self.before_ns else None

    @property
    def call_times_ns(self) -> tuple[int | None, int | None]:
        sides = (self.before_ns, self.calls_before), (self.after_ns, self.calls_after)
        before, after = (round(time / calls) if calls else None for time, calls in sides)
        return before, after

    @property
    def count_ratio(self) -> float | None:
        return self.calls_after / self.calls_before if self.calls_before else None


class Series(NamedTuple):
    """The runs in which one name occurs."""

    runs: Ints
    counts: Ints
    self_ns: Ints
    # The most that a single call can have added to that, beyond the usual.
    strays_ns: Ints
    is_timed: bool
    # What brings each to the usual length of run.
    factors: Floats
    levels: list[Stretch]
    changes: list[Change]


class ReadRun(NamedTuple):
    """What is kept of a run once it is closed."""

    name: str
    inputs: Inputs
    # As a page may show them.
    warnings: list[TraceWarning]


@dataclass(frozen=True)
class History:
    runs: list[ReadRun]
    selection: Selection
    # `kind`, `name` and `role`, largest change first, and then most time first.
    names: pa.Table
    series: list[Series]

    @cached_property
    def sources(self) -> list[str]:
        return [run.name for run in self.runs]

    def tables(self) -> Iterator[pa.Table]:
        """The names with their `runs` and `changes`, in at least one table."""
        size = max(_VALUES_AT_ONCE // len(self.sources), 1)
        return (self._table(slice(first, first + size)) for first in range(0, max(len(self.series), 1), size))

    def _table(self, rows: slice) -> pa.Table:
        series, runs = self.series[rows], len(self.sources)
        counts, times = np.zeros((2, len(series), runs), np.int64)
        for at, own in enumerate(series):
            counts[at, own.runs], times[at, own.runs] = own.counts, own.self_ns
        sources = pa.DictionaryArray.from_arrays(
            np.tile(np.arange(runs, dtype=np.int32), len(series)), pa.array(self.sources, TEXT)
        )
        timed = np.repeat(np.array([own.is_timed for own in series], bool), runs)
        values = [sources, pa.array(counts.ravel()), to_arrow(times.ravel(), timed)]
        records = pa.StructArray.from_arrays(values, ["source", "count", "self_ns"])
        changes = pa.array([list(map(self._record, own.changes)) for own in series], pa.large_list(_CHANGE))
        table = self.names[rows].append_column(
            "runs", pa.LargeListArray.from_arrays(np.arange(len(series) + 1) * runs, records)
        )
        return table.append_column("changes", changes)

    def _record(self, change: Change) -> tuple[object, ...]:
        until = None if change.until is None else self.sources[change.until]
        return self.sources[change.run], change.ratio, until, *change.call_times_ns, change.count_ratio


def history(runs: Iterable[tuple[str, Run]], threshold: float, *, group_names: bool = True) -> History:
    """Takes runs with their sources, in order. Each is done with when the next is asked for."""
    least = float(np.log1p(Thresholds(threshold).change)) * ALMOST
    plan, read, tallies, steps = Plan(group_names=group_names), [], [], []
    for source, run in runs:
        read.append(ReadRun(source, run.dataset.inputs, disclosure(*run).warnings if run.dataset.warnings else []))
        keys, sums, squares, _ = tally(run._replace(selection=run.selection.counted()), plan).without("rank")
        strays = np.sqrt((squares - sums[:, SELF_NS].astype(float) ** 2 / sums[:, COUNT].clip(1)).clip(0))
        tallies.append((keys, np.column_stack([sums[:, [COUNT, TIMED, SELF_NS]], strays.astype(np.int64)])))
        steps.append(steps_of(run))
    if not read:
        raise QueryError("there is no run to read")
    labels, owners = labels_of([keys for keys, _ in tallies], len(read), 1)
    run_of = np.repeat(np.arange(len(read)), list(map(len, owners)))
    of_value, sums = np.concatenate(owners), np.concatenate([sums for _, sums in tallies])
    names, row_of_label = _rows(labels, np.bincount(of_value, sums[:, 0], len(labels)) / len(read))

    places, cells = np.unique(row_of_label[of_value] * np.int64(len(read)) + run_of, return_inverse=True)
    (rows, run_of), (counts, timed, times, strays) = np.divmod(places, len(read)), added_up(cells, len(places), sums).T
    lengths = np.array([own.length for own in steps]) * ranks_of(steps)
    lengths = lengths if lengths.all() else _typical_counts(rows, run_of, counts, len(read))
    factors = np.median(lengths) / lengths
    bounds = list(pairwise([*run_starts(rows).tolist(), len(rows)]))
    series = [
        _series(run_of[a:b], counts[a:b], times[a:b], strays[a:b], bool(timed[a:b].all()), factors) for a, b in bounds
    ]
    for on_gpu in (False, True):
        own = np.flatnonzero(to_numpy(names["gpu"]) == on_gpu)
        _find_changes([series[row] for row in own], len(read), least)

    largest = [max((abs(change.after_ns - change.before_ns) for change in own.changes), default=0) for own in series]
    order = np.lexsort((to_numpy(pc.rank(names["name"])), -np.bincount(rows, times, len(names)), np.negative(largest)))
    kinds, roles = pa.array(KINDS, TEXT).take(names["gpu"].cast(pa.int8())), pa.array(ROLES, TEXT).take(names["role"])
    table = pa.table({"kind": kinds, "name": names["name"], "role": roles}).take(order)
    return History(read, run.selection, table, [series[row] for row in order])


def _rows(labels: pa.Table, mean_counts: Floats) -> tuple[pa.Table, Ints]:
    stems, _ = group_rows(labels.select(["gpu", "role", "name"]))
    plain = plain_numbers(stems, to_numpy(labels["variant"].is_valid()), mean_counts)[stems]
    names = contiguous(pc.if_else(plain, labels["variant"], labels["name"]))
    rows, firsts = group_rows([stems, names])
    return labels.select(["gpu", "role"]).append_column("name", names).take(firsts), rows


def _typical_counts(rows: Ints, runs: Ints, counts: Ints, run_count: int) -> Floats:
    """Without steps, a run is as long as the typical name says, of those that every run has more than once."""
    always = (np.bincount(rows, counts > 1) == run_count)[rows]
    if not always.any():
        return np.ones(run_count)
    table = counts[always].reshape(-1, run_count)
    ratios = np.log(table / np.median(table, axis=1, keepdims=True))
    return np.exp([cautious_median(run) for run in ratios.T])


def _series(runs: Ints, counts: Ints, times: Ints, strays: Ints, is_timed: bool, factors: Floats) -> Series:
    """Setting up happens as often in a long run as in a short one, so it is not scaled."""
    own = factors[runs]
    if np.ptp(own) and np.abs(np.diff(np.log(counts))).sum() < np.abs(np.diff(np.log(counts * own))).sum() / 2:
        own = np.ones(len(runs))
    return Series(runs, counts, times, strays, is_timed, own, [], [])


def _find_changes(of_kind: list[Series], run_count: int, least: float) -> None:
    """Few runs can agree by chance, so they are joined by imagined ones that are as noisy as is usual for the kind."""
    timed = [own for own in of_kind if own.is_timed]
    values = [np.log(np.maximum(own.self_ns, 1) * own.factors) for own in timed]
    noises = [noise_of(own) if len(own) >= LEAST_RUNS else None for own in values]
    usual = np.median([noise for noise in noises if noise is not None] or [0])
    for own, logs, noise in zip(timed, values, noises, strict=True):
        if noise is None:
            own.levels.append(Stretch(0, len(logs) - 1, logs.mean(), logs.mean()))
        else:
            blended = np.sqrt((noise**2 * len(logs) + usual**2 * FEW) / (len(logs) + FEW))
            own.levels.extend(stretches(logs, max(noise, blended)))
        own.changes.extend(_changes(own, run_count, least))


def _changes(own: Series, run_count: int, least: float) -> Iterator[Change]:
    counts = own.counts * own.factors

    def level(stretch: Stretch, *, at_end: bool) -> tuple[float, float]:
        """Its time and its calls."""
        reach = stretch.last + 1 - stretch.first if stretch.from_level == stretch.to_level else FEW
        near = np.sort(counts[stretch.first : stretch.last + 1][slice(-reach, None) if at_end else slice(reach)])
        return float(np.exp(stretch.to_level if at_end else stretch.from_level)), float(near[len(near) // 2])

    def change(run: int, until: int | None, before: tuple[float, float], after: tuple[float, float]) -> Change:
        return Change(int(run), until, before[0], after[0], before[1], after[1])

    def is_real(earlier: Stretch, later: Stretch) -> bool:
        """A slow first call weighs less in a longer run. Half of a change must remain if that is not scaled."""
        rise = later.from_level - earlier.to_level
        times = np.log(((own.self_ns - own.strays_ns) * own.factors + own.strays_ns).clip(1))
        others = times - np.log(own.self_ns.clip(1) * own.factors)
        before, after = (np.median(others[one.first : one.last + 1]) for one in (earlier, later))
        return abs(rise) >= least and 2 * (rise + after - before) * rise >= rise**2

    # A name that only comes and goes is neither new nor gone.
    first, last = own.runs[0], own.runs[-1]
    is_regular = len(own.runs) > 1 and (1 - len(own.runs) / (last + 1 - first)) < 1 / FEW
    if is_regular and first > 1:
        yield change(first, None, (0, 0), level(own.levels[0], at_end=False))
    for earlier, stretch in pairwise([None, *own.levels]):
        assert stretch
        if earlier and is_real(earlier, stretch):
            yield change(own.runs[stretch.first], None, level(earlier, at_end=True), level(stretch, at_end=False))
        if abs(rise := stretch.to_level - stretch.from_level) >= max(least, 1e-12):
            noticed = stretch.first + int(np.ceil((stretch.last - stretch.first) * least / abs(rise)))
            sides = level(stretch, at_end=False), level(stretch, at_end=True)
            yield change(own.runs[noticed], int(own.runs[stretch.last]), *sides)
    if is_regular and last < run_count - 2:
        yield change(last + 1, None, level(own.levels[-1], at_end=True), (0, 0))
