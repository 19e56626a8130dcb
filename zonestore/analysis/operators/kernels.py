"""The GPU work of a part, with what the sums of operators need of each zone."""

import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from zonestore.analysis.operators.hints import Hint, hints_of
from zonestore.model.conventions import GRAPH_LAUNCH
from zonestore.native.arrays import Ints, unique
from zonestore.query.launches import Launches
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.rows import Rows
from zonestore.query.scan import Scan
from zonestore.query.selection import Condition
from zonestore.runtime.pool import ordered_map


class Kernels(NamedTuple):
    """Zones of GPU work: kernels, copies and others. All are here, also those that the filters leave out."""

    # Its launcher's id and path, or -1.
    launcher: Ints
    launch_path: Ints
    # Its self time, and -1 if it has no duration.
    own_ns: Ints
    # The part of that which the filters select, and -1 if they leave the zone out.
    chosen_ns: Ints
    # The same without the filters on names, which its operator may pass in its place.
    unnamed_ns: Ints
    hints: Ints
    # Equal for kernels of one name, in any part. 0 for a copy.
    fingerprint: Ints

    def take(self, rows: Ints | slice) -> "Kernels":
        return Kernels(*(column[rows] for column in self))

    def table(self) -> pa.Table:
        return pa.table(self._asdict())


def name_conditions(query: Query) -> tuple[Condition, ...]:
    """Those of `--name` and `--match`."""
    return tuple(one for one in query.selection.conditions if one.column == "name" and one.operator in ("in", "=", "~"))


def kernels(part: Part, query: Query) -> Iterator[tuple[Rows, Kernels]]:
    """A row group at a time."""
    work = part.path_on_gpu & part.paths_with("role", "work")
    others = tuple(one for one in query.selection.conditions if one not in name_conditions(query))
    unnamed = Scan(part, replace(query, selection=replace(query.selection, conditions=others))).only(work)
    if not len(unnamed.groups):
        return
    named, everything = Scan(part, query).paths, Scan.whole(part).only(work)
    hints, fingerprints = _of_names(part, work)
    in_graph = np.append(part.cpu_paths_named(GRAPH_LAUNCH), False) * np.int64(Hint.GRAPH)
    launches = part.shared(Launches)

    def read(group: int) -> tuple[Rows, Kernels]:
        rows = everything.rows(group)
        selected, unnamed_ns = unnamed.rows_in(rows.block), np.full(len(rows.block), -1)
        unnamed_ns[selected.ids - rows.block.first_id] = selected.clipped_ns[1]
        unnamed_ns, paths = rows.pick(unnamed_ns), rows.paths
        launcher, launch_path = (rows.pick(one).astype(np.int64) for one in launches.of_outermost(rows.block))
        return rows, Kernels(
            launcher,
            launch_path,
            np.where(rows.durations_ns >= 0, rows.selves_ns, -1),
            np.where(named[paths], unnamed_ns, -1),
            unnamed_ns,
            hints[paths] | in_graph[launch_path],
            fingerprints[paths],
        )

    yield from ordered_map(read, launches.ahead(everything.groups.tolist()))


def _of_names(part: Part, work: np.ndarray) -> tuple[Ints, Ints]:
    """The hints and the fingerprint of each path."""
    of_path = part.store.array("paths", "label_id")
    used = unique(of_path[work])
    labels = part.labels.take(used)
    hints, fingerprints = np.zeros((2, part.labels.num_rows), np.int64)
    hints[used] = hints_of(labels)
    fingerprints[used] = [1 + zlib.crc32((name or "").encode()) for name in labels["name"].to_pylist()]
    return hints[of_path], fingerprints[of_path] * ~part.paths_with("activity", "memory")
