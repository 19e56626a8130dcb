"""The first look at a trace: what it is, what bounds a typical frame, and what costs the most time."""

from dataclasses import dataclass

import pyarrow as pa

from zonestore.analysis.diagnosis.case import Case, Stretch
from zonestore.analysis.diagnosis.finders import FINDERS
from zonestore.analysis.diagnosis.findings import Finding, Row
from zonestore.analysis.gpu import GpuTables
from zonestore.analysis.gpu.shares import Shares
from zonestore.analysis.overview import Overview
from zonestore.analysis.stats import stats
from zonestore.model.zone_event import KINDS
from zonestore.query.dataset import Dataset
from zonestore.query.filters import select
from zonestore.query.frames import frame_sets
from zonestore.query.part import Part
from zonestore.query.selection import Selection
from zonestore.runtime.notes import quietly

CPU_ONLY = "cpu_only"
# By the largest of the GPUs' shares.
VERDICTS = {
    "compute_ns": "gpu_bound",
    "communication_ns": "communication_bound",
    "copy_ns": "copy_bound",
    "idle_ns": "host_bound",
}

_MOST_FINDINGS = 5
_LARGEST_ON_PATH = 2


@dataclass(frozen=True)
class Diagnosis:
    selection: Selection
    overview: Overview
    ranks: int
    span_ns: int
    # From each GPU's first work to its last.
    shares: Shares | None
    # The zone of the host that has most of the GPUs' idle time.
    idle_in: str | None
    frames: int
    frames_are_steps: bool
    # Whether frames are timed by their pace.
    runs_ahead: bool
    # The first is the one that the verdict is about.
    stretches: list[Stretch]
    # Where the time goes, as `kind`, `name` and `time_ns`; and whether that is on the typical frame's critical path.
    largest: list[Row]
    largest_are_critical: bool
    findings: list[Finding]

    @property
    def verdict(self) -> str:
        shares = self.stretches[0].shares if self.stretches else None
        return VERDICTS[shares.largest_first[0]] if shares else CPU_ONLY


def diagnose(
    dataset: Dataset, selection: Selection, *, seen: Overview | None = None, gpu: GpuTables[pa.Table] | None = None
) -> Diagnosis:
    """A caller that has the overview or the GPUs' usage already can hand them in."""
    case = Case(dataset, selection, seen, gpu)
    with quietly():
        return Diagnosis(
            selection=selection,
            overview=case.overview,
            ranks=case.ranks,
            span_ns=case.span_ns,
            shares=case.shares,
            idle_in=next(iter(case.gpu.gaps["host_zone"][:1].to_pylist()), None),
            frames=case.frames.selected if case.frames else 0,
            frames_are_steps=any(dataset.each(_has_steps, selection.frame_set, among=[0])),
            runs_ahead=case.runs_ahead,
            stretches=case.stretches,
            largest=[
                row for row in _largest(case).rename_columns(["kind", "name", "time_ns"]).to_pylist() if row["time_ns"]
            ],
            largest_are_critical=case.path is not None,
            findings=_costliest([finding for find in FINDERS if case.stretches for finding in find(case)]),
        )


def _has_steps(part: Part, frame_set: str | None) -> bool:
    return "step" in (frame_set or frame_sets(part).main_name(0) or "").lower()


def _largest(case: Case) -> pa.Table:
    """Self time alone can mislead, since a thread that waits has much of it. But a whole trace's path may take long."""
    if case.path:
        return case.path.tables["by_name"][:_LARGEST_ON_PATH]
    kinds = (case.selection & select(kind=kind, role="work") for kind in KINDS)
    largest = (stats(case.dataset, own, group_names=True, sort="self").first(1) for own in kinds)
    return pa.concat_tables(row.select(["kind", "name", "self_ns"]) for row in largest)


def _costliest(findings: list[Finding]) -> list[Finding]:
    """Those that cost no time come last, and keep their place."""
    others = [finding for finding in findings if finding.cost_ns is None]
    timed = sorted((one for one in findings if one.cost_ns is not None), key=lambda one: -(one.cost_ns or 0))
    return [*timed[: _MOST_FINDINGS - len(others)], *others]
