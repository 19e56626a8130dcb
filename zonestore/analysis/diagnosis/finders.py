"""Each finder asks one other analysis, and decides only whether its answer is worth a mention."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from zonestore.analysis.diagnosis import findings
from zonestore.analysis.diagnosis.case import Case
from zonestore.analysis.diagnosis.findings import Finding, Row
from zonestore.analysis.frames.times import frame_times
from zonestore.analysis.memory import memory
from zonestore.analysis.operators import ops
from zonestore.analysis.ranks.collectives import collectives
from zonestore.analysis.ranks.stragglers import PIPELINE
from zonestore.analysis.search import search
from zonestore.analysis.stats import stats
from zonestore.model import conventions
from zonestore.model.layers import ALLOCATIONS, LOCKS
from zonestore.model.zone_event import NO_ZONE
from zonestore.native.arrays import Ints, to_numpy
from zonestore.query.filters import select
from zonestore.query.lookup import gather
from zonestore.query.part import Part
from zonestore.query.stacks import telling_callers

# The least share of the time that makes a finding. Any program is idle, communicates and copies a little.
_IDLE, _EXPOSED, _LOCKED, _WASTED, _SYNCHRONISING = 0.2, 0.15, 0.05, 0.01, 0.005
# A frame is slow from this many times the median, or from the second where nine in ten stay within the third.
_SLOW, _SLOW_AMONG_STEADY, _STEADY = 1.5, 1.25, 1.1
# A frame that is this slow is felt, however rare it is.
_FELT = 2
_LEAST_FRAMES = 3
# Of the idle time, for a zone of the host to be named.
_NAMED_SHARE = 0.05
# A game is idle on purpose while it waits for the display.
_PACING = r"(?i)present|swap.?buffers|v.?sync|v.?blank|frame.?(?:limit|pac)|acquire.?next.?image"
_MANY_SYNCHRONISATIONS = 8
# Memory grows if it rises in so many times more frames than it falls, and by this share of its peak in all.
_TIMES_MORE_RISES, _GROWN_SHARE = 3, 0.02


def slow_frames(case: Case) -> Iterator[Finding]:
    if not (frames := case.frames) or frames.selected < _LEAST_FRAMES or not (median_ns := frames.percentiles_ns[50]):
        return
    ratio = _SLOW_AMONG_STEADY if frames.percentiles_ns[90] <= _STEADY * median_ns else _SLOW
    # A server's step is long by design if it takes in a prompt.
    takes_prompts = frames.rows["step_kind"][0].as_py() in ("prefill", "mixed")
    # Rounded, so that the command is short.
    filters = select(longer_than=int(float(f"{median_ns * ratio:.3g}")), where=["step_kind=decode"] * takes_prompts)
    slow = frame_times(case.dataset, case.selection & filters, "duration", 1, pace=case.runs_ahead)
    for worst in slow.rows.to_pylist():
        if worst["ratio"] and (slow.excess_ns >= _WASTED * case.span_ns or worst["ratio"] >= _FELT):
            facts = findings.SlowFrames(slow.selected, frames.selected, worst, _caller(case, worst))
            yield Finding(facts, slow.excess_ns, f"frames{' --pace' * case.runs_ahead} --sort duration", filters)


def _caller(case: Case, frame: Row) -> str | None:
    if frame["cause"] in (None, NO_ZONE):
        return None
    zones = case.selection & select(frame=frame["frame"], rank=frame["rank"], kind="cpu")
    longest = search(case.dataset, zones.having("stem", "in", (frame["cause"],)), "self", 1, late_args=True)
    ids = to_numpy(longest["id"])
    return next(case.dataset.each(_telling_caller, ids, among=case.dataset.holders(ids)), None)


def _telling_caller(part: Part, ids: Ints) -> str | None:
    paths = gather(part, ids - part.placement.first_id, "path")[0]
    callers = part.shared(telling_callers)[paths]
    is_other = 0 <= callers[0] != paths[0] and not part.cpu_paths(conventions.steps)[callers[0]]
    return part.path_column("stem").take(callers)[0].as_py() if is_other else None


def straggler(case: Case) -> Iterator[Finding]:
    """Stages differ by design, so a long one counts only if a zone explains it."""
    late = case.stragglers.table.filter(pc.field("straggler")).to_pylist() if case.stragglers else []
    if late := [row for row in late if row["zones"] or row["late_in"] != PIPELINE]:
        yield Finding(findings.Straggler(late[0], len(late) - 1), late[0]["late_ns"], "stragglers")


def idle_gpu(case: Case) -> Iterator[Finding]:
    """Only where a zone shows why. A thread in no zone may well sleep on purpose."""
    if not (shares := case.shares) or shares.share(shares.idle_ns) < _IDLE:
        return
    gaps = [gap for gap in case.gpu.gaps[:2].to_pylist() if gap["idle_ns"] >= _NAMED_SHARE * shares.idle_ns]
    kernels, shorter = (pc.sum(case.gpu.contexts[name]).as_py() or 0 for name in ("zones", "shorter_than_launch"))
    is_paced = bool(gaps) and (gaps[0]["host_zone"] == NO_ZONE or re.search(_PACING, gaps[0]["host_zone"]))
    if not is_paced or 2 * gaps[0]["idle_ns"] < shares.idle_ns:
        yield Finding(findings.IdleGpu(shares, gaps, kernels, shorter), shares.each(shares.idle_ns), "gpu")


def exposed_communication(case: Case) -> Iterator[Finding]:
    if not case.communicates:
        return
    rows = collectives(case.dataset, case.selection).sort_by([("exposed_ns", "descending")])
    exposed_ns = pc.sum(rows["exposed_ns"]).as_py() or 0
    on_gpus = case.shares if case.shares and case.shares.communication_ns else None
    share = on_gpus.share(exposed_ns) if on_gpus else exposed_ns / case.ranks / case.span_ns
    if share >= _EXPOSED:
        ranks = on_gpus.gpus if on_gpus else case.ranks
        yield Finding(
            findings.ExposedCommunication(rows[:1].to_pylist()[0], ranks, share), exposed_ns // ranks, "collectives"
        )


def exposed_copies(case: Case) -> Iterator[Finding]:
    if (shares := case.shares) and shares.share(shares.copy_ns) >= _EXPOSED:
        filters = select(where="activity=memory")
        for row in stats(case.dataset, case.selection & filters).first(1).to_pylist():
            yield Finding(findings.ExposedCopies(row, shares), shares.each(shares.copy_ns), "stats", filters)


def slow_shapes(case: Case) -> Iterator[Finding]:
    if not (shares := case.shares) or not any(case.dataset.each(_has_operators)):
        return
    table = ops(case.dataset, case.selection)
    rows = table.filter(pc.is_valid(table["excess_ns"])).sort_by([("excess_ns", "descending")]).to_pylist()
    if (excess_ns := sum(row["excess_ns"] for row in rows)) >= _WASTED * shares.busy_ns > 0:
        yield Finding(findings.SlowShapes(rows), shares.each(excess_ns), "ops")


def _has_operators(part: Part) -> bool:
    return bool(conventions.operators(part.labels).any())


def many_synchronisations(case: Case) -> Iterator[Finding]:
    """Most of a wait is work that the GPU had to do anyway. The cost is its return, and the next launch's delay."""
    typical, shares = case.stretches[0], case.stretches[0].shares
    if not (case.frames and case.path and shares and shares.share(shares.idle_ns) >= _IDLE):
        return
    reasons = case.path.tables["by_reason"].filter(pc.field("reason").isin(["wait", "launch"]))
    critical_ns, filters = pc.sum(reasons["critical_ns"]).as_py() or 0, select(frame=typical.frame)
    if typical.synchronisations >= _MANY_SYNCHRONISATIONS and critical_ns >= _SYNCHRONISING * typical.duration_ns:
        for row in case.synchronising_calls(case.selection & filters)[:1]:
            facts = findings.ManySynchronisations(row, typical.synchronisations, critical_ns)
            yield Finding(facts, critical_ns * case.frames.selected, "critical-path", filters)


def contended_locks(case: Case) -> Iterator[Finding]:
    """Android has zones for the waits, and Tracy a layer."""
    choices = [select(role="wait", match="(?i)contention|Contending")]
    choices += [select(of=LOCKS, where="state=wait")] * (LOCKS in case.dataset.layers)
    for filters in choices:
        for row in stats(case.dataset, case.selection & filters).first(1).to_pylist():
            if (row["total_ns"] or 0) >= _LOCKED * case.span_ns * case.ranks:
                yield Finding(findings.ContendedLock(row), row["total_ns"] // case.ranks, "stats", filters)


def growing_memory(case: Case) -> Iterator[Finding]:
    """A cache that fills in the first frames is no growth."""
    if ALLOCATIONS not in case.dataset.layers or not case.frames:
        return
    found = memory(case.dataset, case.selection)
    pools = found.pools.filter(pc.field("growth_bytes_per_frame") > 0)
    for pool in pools.sort_by([("growth_bytes_per_frame", "descending")]).to_pylist():
        is_own = (pc.field("pool") == pool["name"]) & (pc.field("context") == pool["context"])
        growths = to_numpy(found.frames.filter(is_own)["growth_bytes"].drop_null())
        goes_on = all(half.sum() >= _GROWN_SHARE / 2 * pool["peak_bytes"] for half in np.array_split(growths, 2))
        if goes_on and (growths > 0).sum() >= _TIMES_MORE_RISES * (growths < 0).sum():
            leak = next(iter(found.leaks.filter(is_own)[:1].to_pylist()), None)
            yield Finding(findings.GrowingMemory(pool, leak), None, "memory")
            return


FINDERS = (
    slow_frames,
    straggler,
    idle_gpu,
    exposed_communication,
    exposed_copies,
    slow_shapes,
    many_synchronisations,
    contended_locks,
    growing_memory,
)
