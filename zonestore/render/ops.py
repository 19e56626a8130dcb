"""Operators and their rates in a terminal."""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from math import prod
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from zonestore.analysis.operators.costs import Lack
from zonestore.render import units
from zonestore.render.terminal import Column, columns_of, layout

_SLOW_SHAPES_SHOWN = 10
# A longer list of tensors is summed up.
_TENSORS_SHOWN = 3
# Of the GPU time. What less of it lacks is not worth a note.
_NOTED_SHARE = 0.1
_RECORD_SHAPES = "record with torch.profiler.profile(record_shapes=True)"
_BY_KERNEL = "`zonestore stats --kind gpu` lists its kernels"
_ADVICE = {
    Lack.OPERATOR: f"was launched in no operator; {_RECORD_SHAPES}, or in Nsight Systems within "
    f"torch.autograd.profiler.emit_nvtx(record_shapes=True). {_BY_KERNEL}",
    Lack.GRAPH: f"was replayed from graphs, which show no operators; record a few steps with CUDA or HIP graphs "
    f"turned off. {_BY_KERNEL}",
    Lack.SHAPES: f"is in operators whose shapes were not recorded; {_RECORD_SHAPES}, or emit_nvtx(record_shapes=True)",
    Lack.ARGUMENTS: "is in calls whose work depends on details that the trace lacks, such as types, strides, masks "
    "or the sizes in a long list; torch.profiler records the most, from PyTorch 2.1 on",
    Lack.MODEL: "is in zones and operators whose FLOPs are unknown; rates are known for PyTorch's own operators, "
    "recorded with record_shapes=True, and for those of TPUs",
    Lack.KERNELS: "is in calls whose work is partly missing from the trace, or runs asynchronously beside other work",
}


def op_lines(table: pa.Table) -> list[str]:
    rows = table.to_pylist()

    def optional(title: str, cells: list[str | None], *, text: bool = False) -> list[Column]:
        return [Column(title, [cell or units.NO_VALUE for cell in cells], text)] if any(cells) else []

    def rates(title: str, rate: str, share: str) -> list[Column]:
        shares = [None if row[share] is None else f"{row[share]:.0%}" for row in rows]
        return [*optional(title, [rate_text(row[rate]) for row in rows]), *optional("of peak", shares)]

    devices = [row["device"] for row in rows]
    return layout(
        [
            Column("op", list(map(_name, rows)), text=True),
            *optional("shape", [shape_text(row["shape"]) for row in rows], text=True),
            *optional("types", [row["types"] for row in rows], text=True),
            *optional("device", devices if len(set(devices)) > 1 else [], text=True),
            Column("calls", [units.count(row["calls"]) for row in rows]),
            *columns_of(table.select(["gpu_ns"])),
            *rates("TFLOP/s", "tflops_per_s", "compute_share"),
            *rates("GB/s", "gb_per_s", "bandwidth_share"),
        ]
    )


def slow_shape_lines(table: pa.Table) -> list[str]:
    """Those that cost most, from all rows."""
    slow = table.filter(pc.is_valid(table["excess_ns"])).sort_by([("excess_ns", "descending")])
    rows: list[dict[str, Any]] = slow.slice(0, _SLOW_SHAPES_SHOWN).to_pylist()
    columns = [
        Column("op", [row["op"] for row in rows], text=True),
        Column("slow shape", [shape_text(row["shape"]) or "" for row in rows], text=True),
        Column("TFLOP/s", [rate_text(row["tflops_per_s"]) or "" for row in rows]),
        Column("faster shape", [shape_text(row["faster_shape"]) or "" for row in rows], text=True),
        Column("TFLOP/s", [rate_text(row["faster_tflops_per_s"]) or "" for row in rows]),
        Column("would save", [units.duration(row["excess_ns"]) for row in rows]),
    ]
    more = [f"and {len(slow) - len(rows):,} more, which --format json marks"] if len(slow) > len(rows) else []
    return ["", "Shapes that run far more slowly than a nearly equal one:", *layout(columns), *more] if rows else []


def lack_notes(table: pa.Table) -> Iterator[str]:
    """Why much of the time has no rate, and how to record what is missing."""
    times: Counter[str | None] = Counter()
    for lack, gpu_ns in zip(table["lacks"].to_pylist(), table["gpu_ns"].to_pylist(), strict=True):
        times[lack] += gpu_ns
    for lack, gpu_ns in times.most_common():
        if lack and gpu_ns and (share := gpu_ns / times.total()) >= _NOTED_SHARE:
            yield f"{share:.0%} of the GPU time {_ADVICE[Lack(lack)]}"


def _name(row: dict[str, Any]) -> str:
    return f"(graph) {row['op'] or ''}".strip() if row["lacks"] == Lack.GRAPH else row["op"] or "(no operator)"


def rate_text(rate: float | None) -> str | None:
    return None if not rate else f"{rate:,.0f}" if rate >= 9.95 else f"{rate:.2g}" if rate >= 0.01 else "<0.01"


def shape_text(shape: str | None) -> str | None:
    """Without the arguments that have no sizes. Equal lists of tensors are shown once, with their number."""
    if not shape:
        return None
    try:
        runs = [(sizes, len(list(run))) for sizes, run in groupby(filter(None, json.loads(shape)))]
        return " ".join(_argument_text(sizes, count) for sizes, count in runs)
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError):
        return shape


def _argument_text(sizes: list[Any], count: int) -> str:
    if not isinstance(sizes[0], list):
        return " ".join([_sizes_text(sizes)] * count)
    if len(sizes) > _TENSORS_SHOWN:
        tensors = f"{len(sizes):,} tensors, {sum(prod(map(int, one)) for one in sizes):,} elements"
    else:
        tensors = " ".join(map(_sizes_text, sizes))
    return f"{count} x [{tensors}]" if count > 1 else f"[{tensors}]"


def _sizes_text(sizes: list[Any]) -> str:
    return json.dumps(sizes, separators=(",", ":"))
