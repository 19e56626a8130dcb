"""The frames of a trace in a terminal."""

import pyarrow as pa

from zonestore.analysis.frames.times import FrameTimes
from zonestore.render import units
from zonestore.render.terminal import Column, columns_of, layout


def frame_lines(whole: FrameTimes, shown: pa.Table, *, are_long: bool) -> list[str]:
    """A column appears only where it has a value. The percentiles are those of all selected frames."""

    def columns(*names: str) -> list[Column]:
        return columns_of(shown.select([name for name in names if shown[name].null_count < shown.num_rows]))

    ratios = [units.NO_VALUE if ratio is None else f"{ratio:.2f}x" for ratio in shown["ratio"].to_pylist()]
    table = [
        *columns(*["source"] * (shown["rank"].null_count > 0 and len(shown["source"].unique()) > 1)),
        *columns("frame", "rank", "offset_ns", "duration_ns"),
        Column("vs median", ratios),
        *columns_of(shown.select(["outside_ns"]).rename_columns(["in_no_zone_ns"]))[: len(columns("outside_ns"))],
        *columns("gpu_ns", "step_kind", "batch_size", "tokens", "cause"),
    ]
    names = {100: "max"}
    figures = (f"{names.get(share, f'p{share}')} {units.duration(ns)}" for share, ns in whole.percentiles_ns.items())
    return [
        *layout(table),
        "",
        f"{whole.selected:,} {'frame' if whole.selected == 1 else 'frames'}: {', '.join(figures)}",
        *([f"They took {units.duration(whole.excess_ns)} longer than as many median frames."] if are_long else []),
    ]
