"""GPU usage in a terminal."""

from typing import Any

import pyarrow as pa

from zonestore.analysis.gpu import GpuTables, has_shared_device
from zonestore.render.terminal import Column, columns_of, layout
from zonestore.render.units import count, duration
from zonestore.runtime.text import printable


def gpu_lines(usage: GpuTables[pa.Table], limit: int | None) -> list[str]:
    lines = [*_device_lines(usage.devices.slice(0, limit)), ""] if has_shared_device(usage) else []
    lines += [line for context in usage.contexts.slice(0, limit).to_pylist() for line in _context_lines(context)]
    tracks = usage.tracks.slice(0, limit).rename_columns({"name": "track"})
    if usage.contexts.num_rows == 1:
        tracks = tracks.drop_columns("context")
    launchers = usage.launchers.slice(0, limit).select(["gpu_ns", "direct_gpu_ns", "zones", "name"])
    titles = ["GPU time_ns", "directly_ns", "count", "launched under"]
    for table in filter(len, (tracks, launchers.rename_columns(titles))):
        lines += ["", *layout(columns_of(table))]
    if gaps := usage.gaps.slice(0, limit).to_pylist():
        idle_ns = sum(usage.devices["idle_ns"].to_pylist())
        calls = [f"{duration(gap['call_ns'])} in {gap['call']}" if gap["call"] else "" for gap in gaps]
        columns = [
            Column("GPU idle", [duration(gap["idle_ns"]) for gap in gaps]),
            Column("share", [f"{gap['idle_ns'] / idle_ns:.1%}" for gap in gaps]),
            Column("while the host was in", [gap["host_zone"] for gap in gaps], text=True),
            Column("of which", calls, text=True),
        ]
        lines += ["", *layout(columns)]
    return lines


def _device_lines(devices: pa.Table) -> list[str]:
    shares = [f"{row['busy_ns'] / max(row['span_ns'], 1):.1%}" for row in devices.to_pylist()]
    names = ["name", "host"] if devices["host"].null_count < devices.num_rows else ["name"]
    shown = devices.select([*names, "contexts", "span_ns", "busy_ns", "idle_ns"]).rename_columns({"name": "device"})
    return layout([*columns_of(shown), Column("busy share", shares)])


def _context_lines(gpu: dict[str, Any]) -> list[str]:
    busy = f"busy {duration(gpu['busy_ns'])} ({gpu['busy_ns'] / max(gpu['span_ns'], 1):.1%})"
    if other_ns := gpu["span_ns"] - gpu["busy_ns"] - gpu["idle_ns"]:
        busy += f", other work {duration(other_ns)}"
    work = [f"{name} {duration(ns)}" for name in ("compute", "memory", "communication") if (ns := gpu[f"{name}_ns"])]
    if gpu["communication_ns"]:
        work[-1] += (
            f", of which {gpu['hidden_communication_ns'] / gpu['communication_ns']:.1%} is hidden behind compute"
        )
    launches = [f"{count(gpu['zones'])} zones"]
    if gpu["unlinked"]:
        launches.append(f"{count(gpu['unlinked'])} without a launcher")
    if gpu["unlinked"] < gpu["zones"]:
        delays = duration(gpu["median_launch_delay_ns"]), duration(gpu["max_launch_delay_ns"])
        launches.append(f"{count(gpu['shorter_than_launch'])} shorter than their launch")
        launches.append(f"launch delay {delays[0]} in the median and {delays[1]} at most")
    name = gpu["name"] if gpu["device"] == gpu["name"] else f"{gpu['name']} on {gpu['device']}"
    first = f"{printable(name)}: {busy}, idle {duration(gpu['idle_ns'])}, span {duration(gpu['span_ns'])}"
    return [first, *(f"  {', '.join(facts)}" for facts in (work, launches) if facts)]
