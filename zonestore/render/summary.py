"""A diagnosis as data, and as one screen."""

import json
import textwrap
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from zonestore.analysis.diagnosis import Diagnosis
from zonestore.analysis.diagnosis.case import Stretch
from zonestore.analysis.diagnosis.findings import IdleGpu
from zonestore.model.zone_event import TEXT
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
_SHARES = {
    "compute_ns": ("GPU-bound", "computes"),
    "communication_ns": ("Communication-bound", "does nothing but communicate"),
    "copy_ns": ("Copy-bound", "does nothing but copy"),
    "idle_ns": ("Host-bound", "is idle"),
}
# The second largest share is named too if it has this much of the time.
_CLOSE_SECOND = 0.3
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
            "command": command_line(one.command.split(), inputs, found.selection & one.filters),
        }
        for one in found.findings
    ]
    data = {
        "verdict": found.verdict,
        "findings": findings,
        "verdict_text": _verdict(found, noun),
        "remarks": list(_remarks(found, noun)),
        "trace": _about(dataset, found, noun),
        "frame_noun": noun,
        "frames": list(map(_row, found.stretches)),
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
    lines += [line for remark in data["remarks"] for line in _wrapped(remark)]
    for number, finding in enumerate(data["findings"], 1):
        lines += ["", *_wrapped(finding["text"], f"{number}. ")]
        lines += [f"   {printable(finding['command'])}"] if finding["command"] else []
    return lines if data["findings"] or not data["frames"] else [*lines, "", "There are no findings."]


def frame_columns(data: Json) -> dict[str, list[str]]:
    """By title. A column appears only where it has a value."""
    rows = data["frames"]
    columns = {
        "": [
            row["which"] if row["frame"] is None else f"{row['which']} ({data['frame_noun']} {row['frame']})"
            for row in rows
        ]
    }
    for key, title in _COLUMNS.items():
        if any(row[key] is not None for row in rows):
            columns[title] = [
                NO_VALUE if row[key] is None else (duration if key.endswith("_ns") else count)(row[key]) for row in rows
            ]
    return columns


def _wrapped(text: str, label: str = "") -> list[str]:
    most = max(min(width(), _LONGEST_LINE), 40)
    return textwrap.wrap(text, most, initial_indent=label, subsequent_indent=" " * len(label), break_on_hyphens=False)


def _row(stretch: Stretch) -> Json:
    shares = stretch.shares
    return {
        "which": stretch.which,
        "frame": stretch.frame,
        "duration_ns": stretch.duration_ns,
        "gpu_busy_ns": shares and shares.each(shares.busy_ns),
        "exposed_communication_ns": shares and shares.each(shares.communication_ns),
        "synchronisations": stretch.synchronisations if shares else None,
    }


def _verdict(found: Diagnosis, noun: str) -> str:
    if not found.stretches:
        return "There are no timed zones to judge."
    if not (shares := found.stretches[0].shares):
        return "CPU only: there is no GPU work to judge."
    (first, most), (second, less) = ((name, shares.share(getattr(shares, name))) for name in shares.largest_first[:2])
    whose, when = "a GPU" if shares.gpus > 1 else "the GPU", f"a typical {noun}" if found.frames else "the time"
    also = f", and {_SHARES[second][1]} for {less:.0%}" if less >= _CLOSE_SECOND else ""
    return f"{_SHARES[first][0]}: {whose} {_SHARES[first][1]} for {most:.0%} of {when}{also}."


def _remarks(found: Diagnosis, noun: str) -> Iterator[str]:
    if found.runs_ahead:
        yield f"The CPU runs ahead of the GPU, so wall time is that from the end of one {noun}'s GPU work to the next."
    if (
        (own := found.shares)
        and not found.frames
        and 2 * (span_ns := own.each(own.busy_ns + own.idle_ns)) < found.span_ns
    ):
        yield f"All GPU work lies within {duration(span_ns)}, and fills {own.share(own.busy_ns):.0%} of that."
    if found.shares and not found.overview.zones("cpu") and not found.selection:
        yield "The trace has no CPU zones. Record the GPU's API calls too, to see why it waits."
    elif found.verdict == "host_bound" and found.idle_in and IdleGpu not in (type(one.facts) for one in found.findings):
        yield f"Between its pieces of work, the GPU mostly waits while the host is in {short(found.idle_in)}."
    if found.largest:
        what = f"parts of a typical {noun}'s critical path" if found.largest_are_critical else "self times"
        names = (f"{duration(row['time_ns'])} in {short(row['name'])}" for row in found.largest)
        yield f"The largest {what}: {', '.join(names)}."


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
