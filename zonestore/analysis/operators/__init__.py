"""GPU time by operator and shape, with the rates of arithmetic and memory traffic that each reached."""

import math
import numbers
from collections import defaultdict
from functools import cache, reduce
from typing import Any

import pyarrow as pa

from zonestore.analysis.operators import calls, tallies
from zonestore.analysis.operators.costs import Costs, Lack, costs_of
from zonestore.analysis.operators.pairs import Faster, slow_variants
from zonestore.analysis.operators.peaks import Peaks, peaks_of
from zonestore.analysis.operators.tallies import Tally
from zonestore.model.device_properties import DeviceProperties, read_properties
from zonestore.model.errors import QueryError
from zonestore.model.zone_event import TEXT
from zonestore.query.dataset import Dataset
from zonestore.query.query import Query
from zonestore.query.selection import Selection

_COUNT, _REAL = pa.int64(), pa.float64()
OPS = pa.schema(
    {"op": TEXT, "shape": TEXT, "calls": _COUNT, "gpu_ns": _COUNT, "flops": _COUNT, "bytes": _COUNT}
    | {"tflops_per_s": _REAL, "gb_per_s": _REAL, "types": TEXT, "call_ns": _COUNT, "lacks": TEXT, "device": TEXT}
    | {"peak_tflops_per_s": _REAL, "peak_gb_per_s": _REAL, "compute_share": _REAL, "bandwidth_share": _REAL}
    | {"faster_shape": TEXT, "faster_tflops_per_s": _REAL, "excess_ns": _COUNT}
)
_FLOPS_PER_NS_IN_TFLOPS = 1000


def ops(
    dataset: Dataset, selection: Selection, peak_tflops: float | None = None, peak_gb_per_s: float | None = None
) -> pa.Table:
    """A row for each operator, shape and types, most GPU time first.

    A slow shape has a `faster_shape`, with its rate, and the `excess_ns` that would be saved at that rate.
    """
    given = Peaks(_checked_peak("TFLOP/s", peak_tflops), _checked_peak("GB/s", peak_gb_per_s))
    found = tallies.with_cut_calls_marked(dataset.reduce(tallies.merged, calls.tally, Query.of(dataset, selection)))
    costs = {variant: costs_of(variant) for variant in found}
    faster = dict(slow_variants(found, costs))

    @cache
    def described(stored: str | None, type: str | None) -> tuple[str | None, Peaks]:
        device = read_properties(stored)
        return (device or DeviceProperties()).name, peaks_of(device, type)

    # A row's variants differ in what changes no figure, such as strides.
    members = defaultdict(list)
    for variant, tally in found.items():
        if tally.calls:
            own = costs[variant]
            device, peaks = described(variant.device, own.matrix_type)
            peaks = Peaks(
                (given.tflops_per_s or peaks.tflops_per_s) if own.on_matrix_units else None,
                (given.gb_per_s or peaks.gb_per_s) if own.in_memory and own.bytes is not None else None,
            )
            key = variant.op, variant.signature.shape, variant.has_calls, own._replace(matrix_type=None), device, peaks
            members[key].append((tally, faster.get(variant)))
    rows = [_row(*key, own) for key, own in members.items()]
    rows.sort(key=lambda row: (-row["gpu_ns"], row["op"] or "", row["shape"] or "", row["types"] or ""))
    return pa.Table.from_pylist(rows, OPS)


def _checked_peak(unit: str, peak: object) -> float | None:
    if peak is None:
        return None
    if not isinstance(peak, numbers.Real) or not 0 < float(peak) < math.inf:
        raise QueryError(f"the peak in {unit} must be a number above 0, not {peak!r}")
    return float(peak)


def _row(
    op: str | None,
    shape: str | None,
    has_calls: bool,
    costs: Costs,
    device: str | None,
    peaks: Peaks,
    variants: list[tuple[Tally, Faster | None]],
) -> dict[str, Any]:
    tally = reduce(Tally.merged, (tally for tally, _ in variants))
    call_ns = tally.whole_ns / tally.whole_calls if tally.whole_calls and has_calls else None
    tflops_per_s = _ratio(_ratio(costs.flops, call_ns), _FLOPS_PER_NS_IN_TFLOPS)
    gb_per_s = _ratio(costs.bytes, call_ns)
    row = {
        "op": op,
        "shape": shape,
        "calls": tally.calls if has_calls else None,
        "gpu_ns": tally.gpu_ns,
        "flops": costs.flops,
        "bytes": costs.bytes,
        "tflops_per_s": tflops_per_s,
        "gb_per_s": gb_per_s,
        "types": costs.types,
        "call_ns": None if call_ns is None else round(call_ns),
        "lacks": costs.lack or (None if call_ns else Lack.KERNELS),
        "device": device,
        "peak_tflops_per_s": peaks.tflops_per_s,
        "peak_gb_per_s": peaks.gb_per_s,
        "compute_share": _ratio(tflops_per_s, peaks.tflops_per_s),
        "bandwidth_share": _ratio(gb_per_s, peaks.gb_per_s),
    }
    if slow := [(_excess_ns(own, costs.flops or 0, faster), faster) for own, faster in variants if faster]:
        faster = max(slow)[1]
        row["faster_shape"], row["faster_tflops_per_s"] = faster.shape, faster.flops_per_ns / _FLOPS_PER_NS_IN_TFLOPS
        row["excess_ns"] = sum(excess_ns for excess_ns, _ in slow)
    return row


def _excess_ns(tally: Tally, flops: int, faster: Faster) -> int:
    """The share of its selected time that the faster rate would save."""
    return round(tally.gpu_ns * (1 - tally.whole_calls * flops / faster.flops_per_ns / tally.whole_ns))


def _ratio(amount: float | None, per: float | None) -> float | None:
    return amount / per if amount is not None and per else None
