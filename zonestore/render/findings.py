"""A finding in words."""

import json
from typing import assert_never

from zonestore.analysis.diagnosis import findings
from zonestore.analysis.diagnosis.findings import Finding, Row
from zonestore.analysis.gpu.shares import Shares
from zonestore.model.zone_event import NO_ZONE
from zonestore.render.names import shorten
from zonestore.render.ops import rate_text, shape_text
from zonestore.render.stragglers import lateness_text
from zonestore.render.units import count, duration, size

_NAME_CELLS = 64
# A character that is not ASCII takes up to twelve bytes in JSON.
_NAME_BYTES = 128
# Slow frames are hitches while they are at most one in so many.
_RARE = 10
_MOST_STEP_RANGES = 4


def finding_text(finding: Finding, noun: str) -> str:
    """`noun` is what this trace's frames are called."""
    cost = duration(finding.cost_ns)
    match finding.facts:
        case findings.SlowFrames() as facts:
            return _slow_frames(facts, cost, noun)
        case findings.Straggler() as facts:
            return _straggler(facts)
        case findings.IdleGpu() as facts:
            return _idle(facts)
        case findings.ExposedCommunication(largest, ranks, share):
            most = short(largest["collective"]) + (f" of {size(largest['bytes'])}" if largest["bytes"] else "")
            exposed = f"{cost}{' on each rank' * (ranks > 1)}, {share:.0%} of the time"
            return f"Communication ran with no compute beside it for {exposed}. The largest part is {most}."
        case findings.ExposedCopies(largest, shares):
            most = f"{short(largest['name'])} takes longest, {duration(largest['total_ns'])} in all"
            return f"Copies ran with no compute beside them for {_of_gpus(shares, shares.copy_ns)}. {most}."
        case findings.SlowShapes(rows):
            return _slow_shapes(rows, cost)
        case findings.ManySynchronisations(commonest, calls, critical_ns):
            text = (
                f"The host synchronises {count(calls)} times in a typical {noun}, mostly in {short(commonest['name'])}."
            )
            return f"{text} Those calls and the launches after them take {duration(critical_ns)} of its critical path."
        case findings.ContendedLock(waits):
            figures = f"{count(waits['count'])} waits took {duration(waits['total_ns'])}"
            return f"Threads contend for a lock: {figures} at {short(waits['name'])}."
        case findings.GrowingMemory() as facts:
            return _memory(facts, noun)
        case _ as unknown:
            assert_never(unknown)


def short(name: str | None) -> str:
    text = shorten([name or ""], _NAME_CELLS)[name or ""]
    while len(json.dumps(text)) > _NAME_BYTES:
        text = f"{text[:-2]}\N{HORIZONTAL ELLIPSIS}"
    return "no zone" if name == NO_ZONE else text


def _within(*names: str | None) -> str:
    return " > ".join(map(short, filter(None, names)))


def _slow_frames(facts: findings.SlowFrames, cost: str, noun: str) -> str:
    worst, are_rare = facts.worst, facts.slow * _RARE <= facts.frames
    text = f"{noun} {worst['frame']} took {duration(worst['duration_ns'])}, {worst['ratio']:.2f} times the median."
    if worst["cause"] == NO_ZONE:
        text += " Most of the extra time is in no zone: the thread slept, waited or ran code without zones."
    elif worst["cause"]:
        text += f" The largest part of the extra time is in {_within(facts.caller, worst['cause'])}."
    if facts.slow == 1:
        return f"One {'hitch' if are_rare else f'slow {noun}'} cost {cost}: {text}"
    which = f"{count(facts.slow)} {'hitches' if are_rare else 'slow ones'} among {count(facts.frames)} {noun}s"
    return f"There are {which}, and they cost {cost}. At worst, {text}"


def _straggler(facts: findings.Straggler) -> str:
    row = facts.latest
    text = lateness_text(row | {key: row[key] and short(row[key]) for key in ("host", "context")}, _MOST_STEP_RANGES)
    for zone in row["zones"][:1]:
        text += f" There, {short(zone['name'])} takes {duration(zone['excess_ns'])} longer."
    return text + (f" They also wait for {count(facts.others)} more." if facts.others else "")


def _of_gpus(shares: Shares, ns: int) -> str:
    return f"{duration(shares.each(ns))}{' each' * (shares.gpus > 1)}, {shares.share(ns):.0%} of the time"


def _idle(facts: findings.IdleGpu) -> str:
    def where(gap: Row) -> str:
        # A wait for another GPU is worth naming, and one of Python's built-in functions is not.
        call = gap["call"] if 2 * (gap["call_ns"] or 0) > gap["idle_ns"] and gap["call"][0] != "<" else None
        return f"in {_within(gap['host_zone'], call)} for {duration(shares.each(gap['idle_ns']))}"

    shares = facts.shares
    text = f"The GPU{'s were' if shares.gpus > 1 else ' was'} idle for {_of_gpus(shares, shares.idle_ns)}."
    if facts.gaps:
        text += f" Meanwhile the host was {', and '.join(map(where, facts.gaps))}."
    if 2 * facts.shorter_than_launch > facts.kernels:
        text += f" Of {count(facts.kernels)} kernels, {count(facts.shorter_than_launch)} are shorter than their launch."
    return text


def _slow_shapes(rows: list[Row], cost: str) -> str:
    slow, fast = (
        f"{rate_text(rows[0][rate])} TFLOP/s for {short(shape_text(rows[0][shape]))}"
        for rate, shape in (("tflops_per_s", "shape"), ("faster_tflops_per_s", "faster_shape"))
    )
    which = (
        f"Slow shapes cost {cost} of GPU time. In the worst of {len(rows):,},"
        if rows[1:]
        else f"A slow shape costs {cost} of GPU time:"
    )
    return f"{which} {short(rows[0]['op'])} runs at {slow}, but at {fast}."


def _memory(facts: findings.GrowingMemory, noun: str) -> str:
    growth, peak = (size(facts.pool[name]) for name in ("growth_bytes_per_frame", "peak_bytes"))
    text = f"Memory in {short(facts.pool['name'])} grows by {growth} a {noun}, to a peak of {peak}."
    if leak := facts.largest_leak:
        text += f" {size(leak['bytes'])} from {short(leak['name'])} is never freed, which may be a leak."
    return text
