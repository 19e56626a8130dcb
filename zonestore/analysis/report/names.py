"""The table of names: exact statistics for each, and charts for those with the most time."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.analysis.dataset import Dataset
from zonestore.analysis.part import Part
from zonestore.analysis.query import Query
from zonestore.analysis.report.spreads import BINS, LONGEST, Spreads, Subjects, launcher_names, spreads
from zonestore.analysis.report.timeline import Axis
from zonestore.analysis.selection import Selection
from zonestore.analysis.stats import stats
from zonestore.model.arrays import Ints, contiguous, to_numpy

PERCENTILES = (50, 90, 99)
_MOST_CHARTED = 1000


@dataclass(frozen=True)
class Names:
    # The first rows of `stats`, with percentiles.
    rows: pa.Table
    left_out: int
    # The rows that `spreads` describes.
    charted: Ints
    spreads: Spreads
    # `spreads.longest`, with the name of each zone's `launcher`.
    longest: pa.Table


def names(dataset: Dataset, selection: Selection, key: str, axis: Axis, most_rows: int, most_points: int) -> Names:
    """Charts go to the rows in order, until they have `most_points` bars, dots and listed zones in all."""
    every = stats(dataset, selection, percentiles=PERCENTILES, group_names=key == "stem")
    rows = every.slice(0, most_rows)
    timed = np.flatnonzero(to_numpy(rows["total_ns"].is_valid()))[:_MOST_CHARTED]
    counts = to_numpy(rows["count"])[timed]
    points = sum(np.minimum(counts, most) for most in (BINS, axis.slots, LONGEST)) + BINS * (counts > 1)
    charted = timed[np.cumsum(points) <= most_points]

    chosen = rows.take(charted)
    on_gpu = np.array([kind == "gpu" for kind in chosen["kind"].to_pylist()], bool)
    subjects = Subjects(key, on_gpu, contiguous(chosen["name"]), to_numpy(chosen["min_ns"]), to_numpy(chosen["max_ns"]))
    query = Query.of(dataset, selection)
    found = spreads(dataset, query, subjects, axis)
    ids = to_numpy(found.longest["id"])
    launchers = launcher_names(dataset, query, ids) if on_gpu.any() else pa.nulls(len(ids))
    longest = found.longest.append_column("launcher", launchers)
    return Names(rows, every.num_rows - rows.num_rows, charted, found, longest)


def roles(dataset: Dataset, key: str) -> dict[tuple[str, str], str]:
    """The kinds and names whose zones all have one role other than work."""
    return {name: role for name, role in dataset.reduce(_merge_roles, _roles, key).items() if role != "work"}


def _roles(part: Part, key: str) -> dict[tuple[str, str], str]:
    """Of the names that are not always work."""
    names = part.path_column(key)
    columns = {"kind": part.path_column("kind"), "name": names, "role": part.path_column("role")}
    special = names.take(np.flatnonzero(~part.paths_with("role", "work"))).unique()
    paths = np.flatnonzero(to_numpy(pc.is_in(names.values, special))[names.codes])
    table = pa.table({name: column.take(paths) for name, column in columns.items()})
    rows = table.group_by(table.column_names, use_threads=False).aggregate([]).to_pylist()
    return _merge_roles([{(row["kind"], row["name"]): row["role"]} for row in rows])


def _merge_roles(pieces: list[dict[tuple[str, str], str]]) -> dict[tuple[str, str], str]:
    merged: dict[tuple[str, str], str] = {}
    for key, role in (item for piece in pieces for item in piece.items()):
        merged[key] = role if merged.get(key, role) == role else "work"
    return merged
