"""A finding in words."""

import json
from collections.abc import Callable
from typing import Any

from zonestore.analysis.diagnosis.findings import Finding
from zonestore.analysis.diagnosis.usage import Usage
from zonestore.model.zone_event import NO_ZONE
from zonestore.render import units
from zonestore.render.names import shorten
from zonestore.render.ops import rate_text, shape_text
from zonestore.render.stragglers import lateness_text
from zonestore.render.units import count, duration

_Facts = dict[str, Any]

_NAME_CELLS = 64
# A character that is not ASCII takes up to twelve bytes in JSON.
_NAME_BYTES = 128


def finding_text(finding: Finding, frame: str) -> str:
    """`frame` is what this trace's frames are called."""
    return _WORDS[finding.sort](finding.facts | {"cost": duration(finding.cost_ns), "noun": frame})


def short(name: str | None) -> str:
    text = shorten([name or ""], _NAME_CELLS)[name or ""]
    while len(json.dumps(text)) > _NAME_BYTES:
        text = f"{text[:-2]}\N{HORIZONTAL ELLIPSIS}"
    return text


def _slow_frames(facts: _Facts) -> str:
    noun, cause = facts["noun"], facts["cause"]
    worst = f"{noun} {facts['frame']} took {duration(facts['duration_ns'])}, {facts['ratio']:.2f} times the median"
    if cause == NO_ZONE:
        worst += ". Most of the extra time is in no zone: the thread slept, waited or ran code without zones"
    elif cause:
        worst += f". Most of the extra time is in {' > '.join(map(short, filter(None, [facts['caller'], cause])))}"
    if facts["count"] == 1:
        return f"One hitch cost {facts['cost']}: {worst}."
    return f"{count(facts['count'])} hitches in {count(facts['of'])} {noun}s cost {facts['cost']}. At worst, {worst}."


def _of_gpus(usage: Usage, ns: int) -> str:
    return f"{duration(usage.each(ns))}{' each' * (usage.gpus > 1)}, {usage.share(ns):.0%} of the time"


def _idle(facts: _Facts) -> str:
    usage: Usage = facts["usage"]
    text = f"The GPU{'s were' if usage.gpus > 1 else ' was'} idle for {_of_gpus(usage, usage.idle_ns)}."
    zones = [("no zone" if gap["host_zone"] == NO_ZONE else short(gap["host_zone"]), gap) for gap in facts["gaps"]]
    if [gap["host_zone"] for _, gap in zones] == [NO_ZONE]:
        text += " The host was mostly in no zone then, so the trace does not show why."
    elif zones:
        shares = (f"in {name} for {duration(usage.each(gap['idle_ns']))}" for name, gap in zones)
        text += f" Meanwhile the host was {', and '.join(shares)}."
    if 2 * facts["shorter"] > facts["kernels"]:
        text += f" {count(facts['shorter'])} of {count(facts['kernels'])} kernels are shorter than their launch."
    return text


def _copies(facts: _Facts) -> str:
    text = f"Copies ran with no compute beside them for {_of_gpus(facts['usage'], facts['usage'].copy_ns)}."
    return f"{text} The largest is {short(facts['name'])}, with {duration(facts['total_ns'])} in all."


def _communication(facts: _Facts) -> str:
    exposed = f"{facts['cost']}{' a rank' * (facts['ranks'] > 1)}, {facts['share']:.0%} of the time"
    most = short(facts["collective"]) + (f" of {units.size(facts['bytes'])}" if facts["bytes"] else "")
    return f"Communication ran with no compute beside it for {exposed}. The largest part is {most}."


def _straggler(facts: _Facts) -> str:
    text = lateness_text(
        facts | {"host": facts["host"] and short(facts["host"]), "context": short(facts["context"])}, 4
    )
    for zone in facts["zones"][:1]:
        text += f" There, {short(zone['name'])} takes {duration(zone['excess_ns'])} longer."
    return text + (f" They also wait for {count(facts['others'])} more." if facts["others"] else "")


def _synchronisations(facts: _Facts) -> str:
    frames = f" in {count(facts['frames'])} {facts['noun']}s" if facts["frames"] else ""
    calls = f"{count(facts['count'])} calls of {short(facts['name'])}{frames}"
    return f"The host synchronises often: {calls} take {duration(facts['total_ns'])}. It launches nothing meanwhile."


def _slow_shapes(facts: _Facts) -> str:
    worst, *others = facts["rows"]
    slow, fast = (
        f"{rate_text(worst[rate])} TFLOP/s for {short(shape_text(worst[shape]))}"
        for rate, shape in (("tflops_per_s", "shape"), ("faster_tflops_per_s", "faster_shape"))
    )
    which = f"{len(others) + 1:,} slow shapes cost" if others else "A slow shape costs"
    return f"{which} {facts['cost']} of GPU time: {short(worst['op'])} runs at {slow}, but at {fast}."


def _lock(facts: _Facts) -> str:
    waits = f"{count(facts['count'])} waits took {duration(facts['total_ns'])}"
    return f"Threads contend for a lock: {waits} at {short(facts['name'])}."


def _memory(facts: _Facts) -> str:
    growth, peak = (units.size(facts[name]) for name in ("growth_bytes_per_frame", "peak_bytes"))
    text = f"Memory in {short(facts['name'])} grows by {growth} a {facts['noun']}, to a peak of {peak}."
    for leak in facts["leaks"]:
        text += f" {units.size(leak['bytes'])} from {short(leak['name'])} is never freed, which may be a leak."
    return text


_WORDS: dict[str, Callable[[_Facts], str]] = {
    "slow frames": _slow_frames,
    "idle": _idle,
    "copies": _copies,
    "communication": _communication,
    "straggler": _straggler,
    "synchronisations": _synchronisations,
    "slow shapes": _slow_shapes,
    "lock": _lock,
    "memory": _memory,
}
