"""The first look at a trace: what it is, what bounds a typical frame, and what costs the most time."""

from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import pyarrow as pa

from zonestore.analysis.axis import span
from zonestore.analysis.critical import critical_path
from zonestore.analysis.diagnosis.findings import FINDERS, Case, Finding
from zonestore.analysis.diagnosis.usage import CPU_ONLY, Usage, synchronisations
from zonestore.analysis.frames.marked import marked
from zonestore.analysis.frames.times import FrameTimes, frame_times
from zonestore.analysis.gpu import GpuTables, gpu_usage
from zonestore.analysis.overview import Overview, overview
from zonestore.analysis.ranks.stragglers import Stragglers, TooFewRanksError, stragglers
from zonestore.analysis.ranks.waits import Waits
from zonestore.analysis.stats import stats
from zonestore.model.zone_event import KINDS
from zonestore.query.dataset import Dataset
from zonestore.query.filters import select
from zonestore.query.frames import frame_sets
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.selection import Selection
from zonestore.runtime.notes import quietly

MOST_FINDINGS = 5
_LARGEST_ON_PATH = 2
# These choose whole GPUs or ranks. The other filters would leave only a part of a frame to judge it by.
_OF_MACHINES = ("rank", "host", "source", "context", "kind")


class Stretch(NamedTuple):
    """A frame, or all of the time in a trace that has none."""

    # `typical`, `worst` or `whole`.
    which: str
    frame: int | None
    duration_ns: int
    usage: Usage | None
    # The mean of the ranks.
    synchronisations: int


@dataclass(frozen=True)
class Diagnosis:
    overview: Overview
    ranks: int
    span_ns: int
    frames: int
    frames_are_steps: bool
    # The first is the one that the verdict is about.
    stretches: list[Stretch]
    verdict: str
    # Where the time goes, as `kind`, `name` and `time_ns`: on the typical frame's critical path, or else in all.
    largest: list[dict[str, Any]]
    findings: list[Finding]


def diagnose(dataset: Dataset, selection: Selection, gpu: GpuTables[pa.Table] | None = None) -> Diagnosis:
    """A caller that has the GPUs' usage already can hand it in."""
    machines = replace(
        selection.only_window, conditions=tuple(t for t in selection.conditions if t.column in _OF_MACHINES)
    )
    span_ns, seen = span(dataset, Query.of(dataset, machines)).length_ns, overview(dataset, selection)
    ranks = len({context.rank for context in seen.contexts} - {None})
    gpu = gpu_usage(dataset, machines) if gpu is None else gpu
    with quietly():
        frames, communicates = _frames(dataset, machines), any(dataset.each(_communicates))
        late = _stragglers(dataset, selection) if communicates else None
        ranks = max(ranks, len(late.table) if late else 1)
        case = Case(dataset, selection, span_ns, ranks, communicates, frames, gpu if len(gpu.devices) else None, late)
        stretches = _stretches(case, machines) if span_ns else []
        findings = list(chain.from_iterable(find(case) for find in FINDERS)) if span_ns else []
    usage = stretches[0].usage if stretches else None
    return Diagnosis(
        overview=seen,
        ranks=ranks,
        span_ns=span_ns,
        frames=frames.selected if frames else 0,
        frames_are_steps=any(dataset.each(_has_steps, selection.frame_set, among=[0])),
        stretches=stretches,
        verdict=usage.verdict if usage else CPU_ONLY,
        largest=_largest(dataset, selection, stretches[0].frame) if stretches else [],
        findings=_costliest(findings),
    )


def _frames(dataset: Dataset, selection: Selection) -> FrameTimes | None:
    """With a row for the longest."""
    frames = frame_times(dataset, selection, "duration", 1) if marked(dataset, selection.frame_set) else None
    return frames if frames and frames.selected else None


def _has_steps(part: Part, frame_set: str | None) -> bool:
    return "step" in (frame_set or frame_sets(part).main_name(0) or "").lower()


def _communicates(part: Part) -> bool:
    return bool(part.shared(Waits).surest.any())


def _stragglers(dataset: Dataset, selection: Selection) -> Stragglers | None:
    try:
        return stragglers(dataset, selection)
    except TooFewRanksError:
        return None


def _stretches(case: Case, machines: Selection) -> list[Stretch]:
    def count(selection: Selection) -> int:
        return round(sum(row["count"] for row in synchronisations(case.dataset, selection)) / case.ranks)

    if not (frames := case.frames):
        return [Stretch("whole", None, case.span_ns, case.usage, count(machines))]
    stretches = []
    for which, share in (("typical", 50), ("worst", 100))[: frames.selected]:
        number, duration_ns = frames.percentile_frames[share], frames.percentiles_ns[share]
        own = machines & select(frame=number)
        usage = Usage.of(gpu_usage(case.dataset, own)) if case.gpu else None
        if usage and (number in frames.outermost or not usage.busy_ns):
            usage = usage.lasting(duration_ns)
        stretches.append(Stretch(which, number, duration_ns, usage, count(own)))
    return stretches


def _largest(dataset: Dataset, selection: Selection, frame: int | None) -> list[dict[str, Any]]:
    """Self time alone can mislead, since a thread that waits has much of it. But a whole trace's path may take long."""
    if frame is None:
        kinds = (
            stats(dataset, selection.counted() & select(kind=kind), group_names=True, sort="self") for kind in KINDS
        )
        table = pa.concat_tables(one.first(1).select(["kind", "name", "self_ns"]) for one in kinds)
    else:
        sums, _ = critical_path(dataset, selection & select(frame=frame), group_names=True)
        table = sums.tables["by_name"][:_LARGEST_ON_PATH]
    return [row for row in table.rename_columns(["kind", "name", "time_ns"]).to_pylist() if row["time_ns"]]


def _costliest(findings: list[Finding]) -> list[Finding]:
    """Those that cost no time come last, and keep their place."""
    others = [finding for finding in findings if finding.cost_ns is None]
    timed = sorted((one for one in findings if one.cost_ns is not None), key=lambda one: -(one.cost_ns or 0))
    return [*timed[: MOST_FINDINGS - len(others)], *others]
