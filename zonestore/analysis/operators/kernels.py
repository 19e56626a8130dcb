"""The GPU work of a part, with what the sums of operators need of each zone."""

import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from zonestore.analysis.operators.hints import Hint, hints_of
from zonestore.analysis.operators.overlaps import Overlaps
from zonestore.model.conventions import GRAPH_LAUNCH
from zonestore.native.arrays import Ints, Mask, unique
from zonestore.query.autograd import Autograd
from zonestore.query.conditions import holds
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
    # For how long other work ran beside it on its GPU.
    shared_ns: Ints
    # The part of its self time which the filters select, and -1 if they leave the zone out.
    chosen_ns: Ints
    # The same without the filters on names, which its operator may pass in its place.
    unnamed_ns: Ints
    hints: Ints
    # Equal for kernels of one name, in any part. 0 for a copy.
    fingerprint: Ints
    # Equal for GPUs of one model.
    device: Ints

    def take(self, rows: Ints | Mask | slice) -> "Kernels":
        return Kernels(*(column[rows] for column in self))

    def table(self) -> pa.Table:
        return pa.table(self._asdict())


def _name_conditions(query: Query) -> tuple[Condition, ...]:
    """Those of `--name` and `--match`."""
    return tuple(one for one in query.selection.conditions if one.column == "name" and one.operator in ("in", "=", "~"))


def passes_name_filters(query: Query, *spellings: pa.Array) -> Mask:
    """Which operators do, by any spelling of their name."""
    passes = np.ones(len(spellings[0]), bool)
    for condition in _name_conditions(query):
        passes &= np.any([holds(condition, names) for names in spellings], axis=0)
    return passes


def kernels(part: Part, query: Query, device_of_context: Ints) -> Iterator[tuple[Rows, Kernels]]:
    """A row group at a time."""
    work = part.path_on_gpu & part.paths_with("role", "work")
    others = tuple(one for one in query.selection.conditions if one not in _name_conditions(query))
    unnamed = Scan(part, replace(query, selection=replace(query.selection, conditions=others))).only(work)
    if not len(unnamed.groups):
        return
    named, everything = Scan(part, query).paths, Scan.whole(part).only(work)
    hints, fingerprints = _of_names(part, work)
    in_graph = np.append(part.cpu_paths_named(GRAPH_LAUNCH), False) * np.int64(Hint.GRAPH)
    launches = part.shared(Launches)
    # A transfer has an engine of its own. Overlaps matter only to slow shapes, and so only where there are operators.
    is_transfer = part.paths_with("activity", "memory") & (hints & Hint.TRANSFER > 0)
    overlaps = Overlaps(part, work & ~is_transfer & part.shared(Autograd).operator_paths.any())

    def read(group: int) -> tuple[Rows, Kernels]:
        rows = everything.rows(group)
        selected, unnamed_ns = unnamed.rows_in(rows.block), np.full(len(rows.block), -1)
        unnamed_ns[selected.ids - rows.block.first_id] = selected.clipped_ns[1]
        unnamed_ns, paths = rows.pick(unnamed_ns), rows.paths
        launcher, launch_path = (rows.pick(one).astype(np.int64) for one in launches.of_outermost(rows.block))
        return rows, Kernels(
            launcher=launcher,
            launch_path=launch_path,
            own_ns=np.where(rows.durations_ns >= 0, rows.selves_ns, -1),
            shared_ns=overlaps.shared_ns(rows),
            chosen_ns=np.where(named[paths], unnamed_ns, -1),
            unnamed_ns=unnamed_ns,
            hints=hints[paths] | in_graph[launch_path],
            fingerprint=fingerprints[paths],
            device=device_of_context[part.path_contexts[paths]].astype(np.int64),
        )

    yield from ordered_map(read, launches.ahead(everything.groups.tolist()))


def _of_names(part: Part, work: Mask) -> tuple[Ints, Ints]:
    """The hints and the fingerprint of each path."""
    of_path = part.store.array("paths", "label_id")
    used = unique(of_path[work])
    labels = part.labels.take(used)
    hints, fingerprints = np.zeros((2, part.labels.num_rows), np.int64)
    hints[used] = hints_of(labels)
    fingerprints[used] = [1 + zlib.crc32((name or "").encode()) for name in labels["name"].to_pylist()]
    return hints[of_path], fingerprints[of_path] * ~part.paths_with("activity", "memory")
