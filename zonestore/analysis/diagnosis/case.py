"""What the verdict and the findings start from. Each answer is asked for once, and only if it is needed."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa

from zonestore.analysis.axis import span
from zonestore.analysis.critical import PathSums, critical_path
from zonestore.analysis.frames.marked import marked
from zonestore.analysis.frames.times import FrameTimes, frame_times
from zonestore.analysis.gpu import GpuTables, gpu_usage
from zonestore.analysis.gpu.shares import Shares
from zonestore.analysis.overview import Overview, overview
from zonestore.analysis.ranks.stragglers import Stragglers, TooFewRanksError, stragglers
from zonestore.analysis.ranks.waits import Waits
from zonestore.analysis.stats import stats
from zonestore.model.conventions import SYNCHRONISING
from zonestore.query.dataset import Dataset
from zonestore.query.filters import select
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.selection import Selection

# These choose whole GPUs or ranks. The other filters would leave only a part of a frame to judge it by.
_OF_MACHINES = ("rank", "host", "source", "context", "kind")
# A GPU that has less of the busiest one's work than this was hardly touched, and its idle time says nothing.
_LEAST_USED = 0.01
# The CPU runs ahead if the frames' pace differs by this share from their lengths, at these percentiles.
_OTHER_PACE = {50: 0.1, 100: 0.25}


class Stretch(NamedTuple):
    """A frame, or all of the time in a trace that has none."""

    # `typical`, `worst` or `whole`.
    which: str
    frame: int | None
    duration_ns: int
    shares: Shares | None
    # The mean of the ranks.
    synchronisations: int


class Case:
    def __init__(
        self, dataset: Dataset, selection: Selection, seen: Overview | None, gpu: GpuTables[pa.Table] | None
    ) -> None:
        self.dataset, self.selection = dataset, selection
        conditions = tuple(test for test in selection.conditions if test.column in _OF_MACHINES)
        self._machines = self._used_gpus = replace(selection.only_window, conditions=conditions)
        self.span_ns = span(dataset, Query.of(dataset, self._machines)).length_ns
        self.overview = seen or overview(dataset, selection)
        self.gpu = gpu_usage(dataset, self._machines) if gpu is None else gpu
        busy_ns = {row["name"]: row["busy_ns"] for row in self.gpu.contexts.to_pylist()}
        least_ns = _LEAST_USED * max(busy_ns.values(), default=0)
        if len(used := [name for name, ns in busy_ns.items() if ns >= least_ns]) < len(busy_ns):
            self._used_gpus &= select(context=used)
            self.gpu = gpu_usage(dataset, self._used_gpus)
        self.shares = Shares.of(self.gpu) if len(self.gpu.devices) else None

    @property
    def frames(self) -> FrameTimes | None:
        """With a row for the longest."""
        return self._frames[0]

    @property
    def runs_ahead(self) -> bool:
        """Then `frames` has their pace in place of their lengths."""
        return self._frames[1]

    @cached_property
    def communicates(self) -> bool:
        return any(self.dataset.each(_communicates))

    @cached_property
    def stragglers(self) -> Stragglers | None:
        try:
            return stragglers(self.dataset, self.selection) if self.communicates else None
        except TooFewRanksError:
            return None

    @cached_property
    def ranks(self) -> int:
        stated = {context.rank for context in self.overview.contexts} - {None}
        return max(len(stated), len(self.stragglers.table) if self.stragglers else 1)

    @cached_property
    def stretches(self) -> list[Stretch]:
        """The first is the one that the verdict is about."""
        if not self.span_ns:
            return []
        if not (frames := self.frames):
            shares = self.shares and self.shares.lasting(self.span_ns)
            return [Stretch("whole", None, self.span_ns, shares, self._synchronisations(self._machines))]
        typical = self._stretch("typical", frames, 50)
        if frames.selected == 1:
            return [typical]
        worst = self._stretch("worst", frames, 100)
        # A profiler that is stopped leaves a last step with nothing in it.
        is_stub = frames.selected == 2 and typical.shares and not typical.shares.busy_ns
        return [worst._replace(which="typical")] if is_stub else [typical, worst]

    @cached_property
    def path(self) -> PathSums | None:
        """The typical frame's critical path, if its length is what that frame costs."""
        if not self.frames or self.runs_ahead or not self.stretches:
            return None
        return critical_path(self.dataset, self.selection & select(frame=self.stretches[0].frame), group_names=True)[0]

    def synchronising_calls(self, selection: Selection) -> list[dict[str, Any]]:
        """Rows of `stats`, the most frequent first. A driver's call within the runtime's is the same wait."""
        calls = selection & select(kind="cpu", role="wait", match=SYNCHRONISING)
        rows = stats(self.dataset, calls, ("name", "parent"), sort="count").first().to_pylist()
        names = {row["name"] for row in rows}
        return [row for row in rows if row["parent"] not in names]

    @cached_property
    def _frames(self) -> tuple[FrameTimes | None, bool]:
        if not marked(self.dataset, self.selection.frame_set):
            return None, False
        plain = frame_times(self.dataset, self._machines, "duration", 1)
        if not (plain.selected and self.shares):
            return plain if plain.selected else None, False
        paced = frame_times(self.dataset, self._machines, "duration", 1, pace=True)
        lengths_ns, paces_ns = plain.percentiles_ns, paced.percentiles_ns
        differs = any(abs(paces_ns[at] - lengths_ns[at]) > share * lengths_ns[at] for at, share in _OTHER_PACE.items())
        return (paced, True) if differs else (plain, False)

    def _stretch(self, which: str, frames: FrameTimes, percentile: int) -> Stretch:
        number, duration_ns = frames.percentile_frames[percentile], frames.percentiles_ns[percentile]
        # Of several that are equally long, `frames` lists this one first.
        number = frames.rows["frame"][0].as_py() if percentile == 100 else number
        shares = Shares.of(gpu_usage(self.dataset, self._used_gpus & select(frame=number))) if self.shares else None
        if shares and (number in frames.outermost or not shares.busy_ns):
            shares = shares.lasting(duration_ns)
        return Stretch(
            which, number, duration_ns, shares, self._synchronisations(self._machines & select(frame=number))
        )

    def _synchronisations(self, selection: Selection) -> int:
        return round(sum(row["count"] for row in self.synchronising_calls(selection)) / self.ranks)


def _communicates(part: Part) -> bool:
    return bool(part.shared(Waits).surest.any())
