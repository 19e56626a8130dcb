"""A diagnosis as data, and as one screen."""

import json
import textwrap
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from zonestore.analysis.diagnosis import Diagnosis, Stretch
from zonestore.analysis.diagnosis.usage import CPU_ONLY
from zonestore.model.zone_event import NO_ZONE, TEXT
from zonestore.query.dataset import Dataset, Inputs
from zonestore.render.commands import command_line
from zonestore.render.findings import finding_text, short
from zonestore.render.terminal import Column, layout, width
from zonestore.render.units import NO_VALUE, count, duration
from zonestore.runtime.text import printable

Json = dict[str, Any]

FINDINGS = pa.schema({"text": TEXT, "cost_ns": pa.int64(), "command": TEXT})
# Indented JSON must fit into this, for readers that are charged by its length.
_MOST_BYTES = 7900
_LONGEST_LINE = 116
_VERDICTS = {
    "gpu_bound": ("GPU-bound", "computes for", "compute_ns"),
    "communication_bound": ("Communication-bound", "does nothing but communicate for", "communication_ns"),
    "copy_bound": ("Copy-bound", "does nothing but copy for", "copy_ns"),
    "host_bound": ("Host-bound", "is idle for", "idle_ns"),
}
_COLUMNS = {
    "duration_ns": "wall time",
    "gpu_busy_ns": "GPU busy",
    "exposed_communication_ns": "exposed communication",
    "synchronisations": "synchronisations",
}


def summary_data(dataset: Dataset, found: Diagnosis, inputs: Inputs) -> Json:
    """What `--format json` prints. Its commands open these `inputs`."""
    noun = "step" if found.frames_are_steps else "frame"
    findings = [
        {
            "text": finding_text(one, noun),
            "cost_ns": one.cost_ns,
            "command": command_line(one.command, inputs, one.selection),
        }
        for one in found.findings
    ]
    data = {
        "verdict": found.verdict,
        "findings": findings,
        "verdict_text": _verdict(found, noun),
        "trace": _about(dataset, found, noun),
        "frames": list(map(_row, found.stretches)),
        "largest": [row | {"name": short(row["name"])} for row in found.largest],
    }
    # Only a long list of inputs or of filters can make it that large.
    for finding in reversed(findings):
        if len(json.dumps(data, indent=2)) > _MOST_BYTES:
            finding["command"] = None
    return data


def summary_lines(data: Json) -> list[str]:
    lines = _wrapped(data["trace"])
    if data["frames"]:
        lines += ["", *layout([Column(title, cells, text=not title) for title, cells in frame_columns(data).items()])]
    lines += ["", *_wrapped(data["verdict_text"])]
    lines += _wrapped(largest_text(data))
    for number, finding in enumerate(data["findings"], 1):
        lines += ["", *_wrapped(finding["text"], f"{number}. ")]
        lines += [f"   {printable(finding['command'])}"] if finding["command"] else []
    return lines if data["findings"] or not data["frames"] else [*lines, "", "Nothing else stands out."]


def frame_columns(data: Json) -> dict[str, list[str]]:
    """By title. A column appears only where it has a value."""
    rows = data["frames"]
    columns = {"": [row["which"] if row["frame"] is None else f"{row['which']} ({row['frame']})" for row in rows]}
    for key, title in _COLUMNS.items():
        if any(row[key] is not None for row in rows):
            columns[title] = [
                NO_VALUE if row[key] is None else (duration if key.endswith("_ns") else count)(row[key]) for row in rows
            ]
    return columns


def largest_text(data: Json) -> str:
    if not (rows := data["largest"]):
        return ""
    names = (f"{duration(row['time_ns'])} in {'no zone' if row['name'] == NO_ZONE else row['name']}" for row in rows)
    where = (
        "The largest self times:"
        if data["frames"][0]["frame"] is None
        else "The largest parts of the typical critical path:"
    )
    return f"{where} {', '.join(names)}."


def _wrapped(text: str, label: str = "") -> list[str]:
    most = max(min(width(), _LONGEST_LINE), 40)
    return textwrap.wrap(text, most, initial_indent=label, subsequent_indent=" " * len(label), break_on_hyphens=False)


def _row(stretch: Stretch) -> Json:
    usage = stretch.usage
    return {
        "which": stretch.which,
        "frame": stretch.frame,
        "duration_ns": stretch.duration_ns,
        "gpu_busy_ns": usage and usage.each(usage.busy_ns),
        "exposed_communication_ns": usage and usage.each(usage.communication_ns),
        "synchronisations": stretch.synchronisations if usage else None,
    }


def _verdict(found: Diagnosis, noun: str) -> str:
    if found.verdict == CPU_ONLY or not (usage := found.stretches[0].usage):
        return "CPU only: there is no GPU work to judge." if found.span_ns else "There are no timed zones to judge."
    name, does, member = _VERDICTS[found.verdict]
    whose, when = "a GPU" if usage.gpus > 1 else "the GPU", f"a typical {noun}" if found.frames else "its time"
    return f"{name}: {whose} {does} {usage.share(getattr(usage, member)):.0%} of {when}."


def _about(dataset: Dataset, found: Diagnosis, noun: str) -> str:
    seen = found.overview
    producers = [short(name) for name in dict.fromkeys(context.producer for context in seen.contexts) if name]

    def facts() -> Iterator[str]:
        yield f"{count(seen.zones('cpu'))} CPU and {count(seen.zones('gpu'))} GPU zones"
        if found.span_ns:
            yield (
                f"{count(found.frames)} {noun}{'s' * (found.frames > 1)} in {duration(found.span_ns)}"
                if found.frames
                else duration(found.span_ns)
            )
        if found.ranks > 1:
            yield f"{count(found.ranks)} ranks"
        gpus = Counter(one.device_properties.name for one in seen.contexts if one.device_properties)
        yield from (short(name) for name, _ in gpus.most_common(2) if name)
        if dataset.warnings:
            yield f"{count(len(dataset.warnings))} warning{'s' * (len(dataset.warnings) > 1)} from the import"

    return f"{' and '.join(producers[:2]) or short(dataset.format)} trace: {', '.join(facts())}."
