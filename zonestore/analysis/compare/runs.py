"""Runs, their steps, and how runs of different lengths are made comparable."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from zonestore.analysis.compare.policy import FEW
from zonestore.analysis.overview import overview
from zonestore.model.errors import QueryError
from zonestore.model.layers import ALLOCATIONS, ZONES
from zonestore.native.arrays import Floats, Ints, to_numpy, unique
from zonestore.query.dataset import Dataset
from zonestore.query.frames import frame_sets
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.scan import Scan
from zonestore.query.selection import Condition, Selection
from zonestore.query.totals import path_totals

# Tracy's first two frames and its last hold the program's start and end. Other profilers' often hold a warm-up, or
# only a part of a step.
_INNER = slice(2, -1)
# Filters on these columns say which program a run is; the others, which of its zones are of interest.
_WHICH_PROGRAM = ("context", "rank", "host", "source")


class Run(NamedTuple):
    """One execution of a program: a trace, or a part of one."""

    dataset: Dataset
    selection: Selection

    @property
    def is_whole_program(self) -> bool:
        """False where the filters take only some of a program's zones."""
        return self.selection.layer == ZONES and self._has_all_rows

    @property
    def has_whole_pools(self) -> bool:
        """Whether it is about all of a program's zones, or about all of its allocations."""
        return self.selection.layer in (ZONES, ALLOCATIONS) and self._has_all_rows

    @property
    def _has_all_rows(self) -> bool:
        chosen = any(condition.column not in _WHICH_PROGRAM for condition in self.selection.conditions)
        return not (chosen or self.selection.expressions or self.selection.under)

    def on_its_layer(self) -> "Run":
        return Run(self.dataset.of_layer(self.selection.layer), self.selection)


class Steps(NamedTuple):
    """The frames of a run's main sets that lie wholly in its window."""

    # For each recording that has any, how many.
    counts: list[int]
    # In order. Of several recordings, the slowest stands for all.
    durations_ns: Ints
    set: str | None
    # Those of its zones.
    ranks: frozenset[int] = frozenset()

    @property
    def length(self) -> float:
        """Not every process of a job need mark its steps."""
        return sum(self.counts) / max(len(self.counts), 1)


@dataclass(frozen=True)
class Lengths:
    """How long some runs are, and what each one's figures are multiplied by to compare them."""

    steps: list[Steps]
    # Which steps of a recording show its steady state. All else is its *edge*.
    inner: slice
    # What figures are given for each of. None if that is the whole run.
    per: str | None
    # For each run: how many of those it has, and the factors for zones within inner steps and for those of the edge.
    units: Floats
    inner_factors: Floats
    edge_factors: Floats

    def steps_of(self, side: slice) -> int:
        return min(sum(steps.counts) for steps in self.steps[side])

    @property
    def inner_counts(self) -> list[list[int]]:
        return [[len(range(count)[self.inner]) for count in steps.counts] for steps in self.steps]


def lengths_of(runs: Sequence[Run], base_runs: int, per: str | None) -> Lengths:
    """The edge does not grow with a run, so it has the base's divisor on both sides."""
    steps = list(map(steps_of, runs))
    least = min((count for own in steps for count in own.counts), default=0)
    ones = np.ones(len(runs))
    lengths = Lengths(steps, _INNER if least > FEW else slice(None), None, ones, ones, ones)
    if per is not None:
        units = np.array([_units(run, per) for run in runs])
        return replace(
            lengths, per=per, units=units, inner_factors=1 / units, edge_factors=ones / units[:base_runs].mean()
        )
    ranks = ranks_of(steps)
    units = np.array([own.length for own in steps]) * ranks
    if not units.all() or (units == units[0]).all():
        return lengths
    inner = np.array([np.mean(counts) for counts in lengths.inner_counts]) * ranks
    factors = (own[:base_runs].mean() / own / units[:base_runs].mean() for own in (inner, ranks))
    return Lengths(steps, lengths.inner, "frame" if steps[0].set == "Frames" else "step", units, *factors)


def ranks_of(steps: Sequence[Steps]) -> Floats:
    """A job with more ranks does more work in a step. That is allowed for if all runs state theirs."""
    counts = np.array([len(own.ranks) for own in steps], float)
    return counts if counts.all() else np.ones(len(steps))


def steps_of(run: Run) -> Steps:
    return run.dataset.reduce(_merged, _steps, Query.of(*run))


def step_spans(scan: Scan, recording: int) -> tuple[Ints, Ints]:
    """The starts and ends of a recording's steps, on the file's own clock."""
    _, starts, ends = scan.frame_set(recording)
    inside = scan.window(recording).holds(starts, ends)
    return starts[inside], ends[inside]


def _steps(part: Part, query: Query) -> Steps:
    scan = Scan(part, query)
    contexts = part.contexts.take(np.flatnonzero(np.bincount(part.path_contexts[scan.paths])))
    found = [Steps([], np.zeros(0, np.int64), None, frozenset(contexts["rank"].drop_null().to_pylist()))]
    for recording in unique(to_numpy(contexts["recording"])).tolist():
        starts, ends = step_spans(scan, recording)
        if len(starts):
            name = query.selection.frame_set or frame_sets(part).main_name(recording)
            found.append(Steps([len(starts)], ends - starts, name))
    return _merged(found)


def _merged(pieces: Sequence[Steps]) -> Steps:
    longest = np.zeros(max((len(piece.durations_ns) for piece in pieces), default=0), np.int64)
    for _, durations, *_ in pieces:
        np.maximum(longest[: len(durations)], durations, out=longest[: len(durations)])
    counts = [count for piece in pieces for count in piece.counts]
    ranks = frozenset[int]().union(*(piece.ranks for piece in pieces))
    return Steps(counts, longest, next((piece.set for piece in pieces if piece.counts), None), ranks)


def _units(run: Run, name: str) -> float:
    """How often a zone occurs in a run, whether or not the filters take it. One cut by a window counts in part."""
    where = tuple(condition for condition in run.selection.conditions if condition.column in _WHICH_PROGRAM)
    for conditions in _widening(run.dataset, where):
        query = Query.of(run.dataset, replace(run.selection, conditions=conditions, expressions=(), under=()))
        stems = name, *(f"{name}{joint}N" for joint in ("#", " #", " ", "_", ""))
        for column, value in (("name", name), *(("stem", stem) for stem in stems)):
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
