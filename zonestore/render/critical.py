"""The critical path in a terminal."""

import pyarrow as pa

from zonestore.analysis.critical import PathSums
from zonestore.render import units
from zonestore.render.terminal import Column, bar, columns_of, layout

_BAR_CELLS = 20
_MOST_TRACKS = 8


def path_lines(sums: PathSums, limit: int | None) -> list[str]:
    lines = [f"The critical path is {units.duration(sums.length_ns)} long."]
    names, reasons, tracks = (sums.tables[name] for name in ("by_name", "by_reason", "by_track"))
    for table in filter(len, [reasons, tracks[: _MOST_TRACKS * (len(tracks) > 1)], names[:limit]]):
        lines += ["", *sum_lines(sums.length_ns, table)]
    return lines


def sum_lines(length_ns: int, table: pa.Table) -> list[str]:
    shares = [ns / length_ns for ns in table["critical_ns"].to_pylist()]
    keys = [name for name in table.column_names if name not in ("critical_ns", "rank")]
    return layout(
        [
            *columns_of(table.select(["critical_ns"])),
            Column("share", [f"{share:.1%}" for share in shares]),
            Column("", [bar(share, _BAR_CELLS) for share in shares]),
            *columns_of(table.select(keys)),
        ]
    )


def segment_lines(segments: pa.Table) -> list[str]:
    several = ["context"] * (len(segments["rank"].drop_null().unique()) > 1)
    shown = ["offset_ns", "duration_ns", "reason", "zone_id", "kind", *several, "track", "name"]
    return layout(columns_of(segments.select(shown)))
