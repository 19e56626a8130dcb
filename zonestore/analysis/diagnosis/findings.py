"""What is worth a look. Each function asks one other analysis, and decides only whether its answer matters."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.analysis.diagnosis.usage import Usage, synchronisations
from zonestore.analysis.frames.times import FrameTimes, frame_times
from zonestore.analysis.gpu import GpuTables
from zonestore.analysis.memory import memory
from zonestore.analysis.operators import ops
from zonestore.analysis.ranks.collectives import collectives
from zonestore.analysis.ranks.stragglers import PIPELINE, Stragglers
from zonestore.analysis.search import search
from zonestore.analysis.stats import stats
from zonestore.model import conventions
from zonestore.model.layers import ALLOCATIONS, LOCKS
from zonestore.model.zone_event import NO_ZONE
from zonestore.native.arrays import to_numpy
from zonestore.query.dataset import Dataset
from zonestore.query.filters import select
from zonestore.query.lookup import gather
from zonestore.query.part import Part
from zonestore.query.selection import Selection
from zonestore.query.stacks import telling_callers

# The least share of the time that makes a finding. Any program is idle, communicates and copies a little.
_LEAST_SHARES = {"idle": 0.2, "communication": 0.15, "copies": 0.15, "lock": 0.05}
_LEAST_SHARES |= {"slow frames": 0.01, "slow shapes": 0.01, "synchronisations": 0.005}
# A frame is slow from this many times the median, or from the second where nine in ten keep well below that.
_SLOW, _SLOW_AMONG_STEADY = 1.5, 1.25
_STEADY = 1.1
# A frame that is this slow is felt, however rare it is.
_FELT = 2
_LEAST_FRAMES = 3
# Of the idle time, for a zone of the host to be named.
_NAMED_SHARE = 0.05
_MANY_SYNCHRONISATIONS, _MANY_WITHOUT_FRAMES = 8, 100
# Memory grows if it does so in this share of the frames, by this share of its peak in all.
_GROWING_FRAMES, _GROWN_SHARE = 0.75, 0.02


class Finding(NamedTuple):
    sort: str
    # Of one GPU or rank, in the whole selection. None for what costs no time.
    cost_ns: int | None
    # What its sentence is made of.
    facts: dict[str, Any]
    # The evidence: a command with some options, and the zones that it is to be run on.
    command: tuple[str, ...]
    selection: Selection


@dataclass(frozen=True)
class Case:
    """What all findings start from."""

    dataset: Dataset
    selection: Selection
    span_ns: int
    ranks: int
    communicates: bool
    # None for a trace without frames, without GPU work, or without ranks that communicate.
    frames: FrameTimes | None
    gpu: GpuTables[pa.Table] | None
    stragglers: Stragglers | None

    @cached_property
    def usage(self) -> Usage | None:
        return Usage.of(self.gpu) if self.gpu else None

    def finding(self, sort: str, cost_ns: int | None, facts: dict[str, Any], *command: str, **filters: Any) -> Finding:
        return Finding(sort, cost_ns, facts, command, self.selection & select(**filters))


def slow_frames(case: Case) -> Iterator[Finding]:
    if not case.frames or case.frames.selected < _LEAST_FRAMES:
        return
    median_ns, ninth_ns = (case.frames.percentiles_ns[share] for share in (50, 90))
    # Rounded, so that the command is short.
    least_ns = int(float(f"{median_ns * (_SLOW_AMONG_STEADY if ninth_ns <= _STEADY * median_ns else _SLOW):.3g}"))
    filters: dict[str, Any] = {"longer_than": least_ns}
    # A server's step is long by design if it takes in a prompt.
    if case.frames.rows["step_kind"][0].as_py() in ("prefill", "mixed"):
        filters["where"] = "step_kind=decode"
    slow = frame_times(case.dataset, case.selection & select(**filters), "duration", 1)
    for worst in slow.rows.to_pylist() if median_ns else ():
        if slow.excess_ns >= _LEAST_SHARES["slow frames"] * case.span_ns or (worst["ratio"] or 0) >= _FELT:
            facts = worst | {"count": slow.selected, "of": case.frames.selected, "caller": _caller(case, worst)}
            yield case.finding("slow frames", slow.excess_ns, facts, "frames", "--sort", "duration", **filters)


def _caller(case: Case, frame: dict[str, Any]) -> str | None:
    """For a cause such as `sleep` or an API call: the code that made the longest such call in the frame."""
    if frame["cause"] in (None, NO_ZONE):
        return None
    zones = (case.selection & select(frame=frame["frame"], rank=frame["rank"], kind="cpu")).having(
        "stem", "in", (frame["cause"],)
    )
    ids = to_numpy(search(case.dataset, zones, "self", 1, late_args=True)["id"])
    return next(case.dataset.each(_telling_caller, ids, among=case.dataset.holders(ids)), None)


def _telling_caller(part: Part, ids: np.ndarray) -> str | None:
    paths = gather(part, ids - part.placement.first_id, "path")[0]
    callers = part.shared(telling_callers)[paths]
    is_other = 0 <= callers[0] != paths[0] and not part.cpu_paths(conventions.steps)[callers[0]]
    return part.path_column("stem").take(callers)[0].as_py() if is_other else None


def idle_gpu(case: Case) -> Iterator[Finding]:
    if case.gpu and (usage := case.usage) and usage.share(usage.idle_ns) >= _LEAST_SHARES["idle"]:
        kernels, shorter = (pc.sum(case.gpu.contexts[name]).as_py() or 0 for name in ("zones", "shorter_than_launch"))
        gaps = [gap for gap in case.gpu.gaps[:2].to_pylist() if gap["idle_ns"] >= _NAMED_SHARE * usage.idle_ns]
        facts = {"usage": usage, "gaps": gaps, "kernels": kernels, "shorter": shorter}
        yield case.finding("idle", usage.each(usage.idle_ns), facts, "gpu")


def exposed_copies(case: Case) -> Iterator[Finding]:
    if (usage := case.usage) and usage.share(usage.copy_ns) >= _LEAST_SHARES["copies"]:
        filters: dict[str, Any] = {"where": "activity=memory"}
        for row in stats(case.dataset, case.selection & select(**filters)).first(1).to_pylist():
            yield case.finding("copies", usage.each(usage.copy_ns), row | {"usage": usage}, "stats", **filters)


def exposed_communication(case: Case) -> Iterator[Finding]:
    if not case.communicates:
        return
    rows = collectives(case.dataset, case.selection).sort_by([("exposed_ns", "descending")])
    exposed_ns = (pc.sum(rows["exposed_ns"]).as_py() or 0) // case.ranks
    if exposed_ns >= _LEAST_SHARES["communication"] * case.span_ns > 0:
        facts = rows[:1].to_pylist()[0] | {"ranks": case.ranks, "share": exposed_ns / case.span_ns}
        yield case.finding("communication", exposed_ns, facts, "collectives")


def stragglers(case: Case) -> Iterator[Finding]:
    """Stages differ by design, so a long one counts only if a zone explains it."""
    late = case.stragglers.table.filter(pc.field("straggler")).to_pylist() if case.stragglers else []
    late = [row for row in late if row["zones"] or row["late_in"] != PIPELINE]
    for row in late[:1]:
        yield case.finding("straggler", row["late_ns"], row | {"others": len(late) - 1}, "stragglers")


def many_synchronisations(case: Case) -> Iterator[Finding]:
    """Waiting for a GPU that stays busy costs nothing."""
    if not (usage := case.usage) or usage.share(usage.idle_ns) < _LEAST_SHARES["idle"]:
        return
    rows = synchronisations(case.dataset, case.selection)
    count = sum(row["count"] for row in rows) // case.ranks
    if count >= (case.frames.selected * _MANY_SYNCHRONISATIONS if case.frames else _MANY_WITHOUT_FRAMES) > 0:
        most = max(rows, key=lambda row: row["count"])
        # Much of a wait may be work of the GPU that had to be done anyway.
        cost_ns = min(most["total_ns"] // case.ranks, usage.each(usage.idle_ns))
        facts = most | {"frames": case.frames and case.frames.selected}
        if cost_ns >= _LEAST_SHARES["synchronisations"] * case.span_ns:
            yield case.finding("synchronisations", cost_ns, facts, "stats", kind="cpu", role="wait")


def slow_shapes(case: Case) -> Iterator[Finding]:
    if not (usage := case.usage) or not any(case.dataset.each(_has_operators)):
        return
    table = ops(case.dataset, case.selection)
    rows = table.filter(pc.is_valid(table["excess_ns"])).sort_by([("excess_ns", "descending")]).to_pylist()
    if (excess_ns := sum(row["excess_ns"] for row in rows)) >= _LEAST_SHARES["slow shapes"] * usage.busy_ns > 0:
        yield case.finding("slow shapes", usage.each(excess_ns), {"rows": rows}, "ops")


def _has_operators(part: Part) -> bool:
    return bool(conventions.operators(part.labels).any())


def contended_locks(case: Case) -> Iterator[Finding]:
    """Tracy has a layer for them, and Android zones."""
    choices: list[dict[str, Any]] = [{"role": "wait", "match": "(?i)contention|Contending"}]
    choices += [{"of": LOCKS, "where": "state=wait"}] * (LOCKS in case.dataset.layers)
    for filters in choices:
        for row in stats(case.dataset, case.selection & select(**filters)).first(1).to_pylist():
            if (row["total_ns"] or 0) >= _LEAST_SHARES["lock"] * case.span_ns * case.ranks > 0:
                yield case.finding("lock", row["total_ns"] // case.ranks, row, "stats", **filters)


def growing_memory(case: Case) -> Iterator[Finding]:
    if ALLOCATIONS not in case.dataset.layers or not case.frames:
        return
    found = memory(case.dataset, case.selection)
    pools = found.pools.filter(pc.field("growth_bytes_per_frame") > 0)
    for pool in pools.sort_by([("growth_bytes_per_frame", "descending")]).to_pylist():
        is_own = (pc.field("pool") == pool["name"]) & (pc.field("context") == pool["context"])
        growths = to_numpy(found.frames.filter(is_own)["growth_bytes"].drop_null())
        if len(growths) < _LEAST_FRAMES - 1 or growths.sum() < _GROWN_SHARE * pool["peak_bytes"]:
            continue
        if (growths > 0).mean() >= _GROWING_FRAMES:
            yield case.finding("memory", None, pool | {"leaks": found.leaks.filter(is_own)[:1].to_pylist()}, "memory")
            return


FINDERS = (
    slow_frames,
    stragglers,
    idle_gpu,
    exposed_communication,
    exposed_copies,
    slow_shapes,
    many_synchronisations,
    contended_locks,
    growing_memory,
)
