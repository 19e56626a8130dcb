"""Blocks of memory by their *owner*: the innermost name on their stack that is no allocator."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.analysis.memory.levels import BYTES
from zonestore.analysis.memory.pools import Pool, Pools, at_moment
from zonestore.model.times import LATEST, LOST, OPEN
from zonestore.model.zone_event import NO_ZONE, TEXT
from zonestore.native.arrays import Ints, group_rows, split_by, to_numpy, totals_by
from zonestore.query import _trees
from zonestore.query.layer_stacks import Above
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.rows import Rows
from zonestore.query.scan import Scan

OWNERS = pa.schema(
    {"pool": TEXT, "context": TEXT, "name": TEXT, "blocks": pa.int64(), "bytes": pa.int64()}
    | {"stack": pa.large_list(TEXT)}
)
LEAKS = pa.schema([*OWNERS, ("first_frame", pa.int64()), ("last_frame", pa.int64())])

_EARLIER = "(before the recording)"
_ALLOCATORS = (
    r"^(?:aten::(?:(?:new_)?empty\w*|resize_\w*)$|(?:cuda|cu|hip|hipExt)(?:Malloc|MemAlloc|HostAlloc|HostMalloc)"
    r"|hsa_\w*_allocate$|posix_memalign|(?:\w+::)*\w*Allocator::[Aa]lloc"
    r"|(?:\w+::)*operator new|(?:std|__gnu_cxx|tracy|alloc)::|(?:\w*_)?(?:[mc]|re|aligned_)alloc(?:$|\())"
)
_FRAME = pa.field("frame", pa.int64())


class Owners(NamedTuple):
    """Of one pool. The rows are those of `OWNERS` and `LEAKS`, largest first."""

    peak_stack: list[str] | None
    at_peak: list[dict[str, Any]]
    leaks: list[dict[str, Any]]


class _Stacks(NamedTuple):
    """Blocks added up by the fields of `Above`."""

    above: Ints
    blocks: Ints
    bytes: Ints
    # The first and the last frame in which they were allocated, or `LATEST` and `-LATEST`, and the earliest start.
    first_frames: Ints
    last_frames: Ints
    starts_ns: Ints

    @classmethod
    def of(cls, rows: Rows) -> "_Stacks":
        rows, sizes = BYTES.of(rows)
        frames, starts_ns = rows.column(_FRAME), rows.pick(rows.block.start_ns)
        bounds = to_numpy(frames, LATEST), to_numpy(frames, -LATEST)
        each = cls(np.array(Above.of(rows)), np.ones(len(rows), np.int64), sizes, *bounds, starts_ns)
        return each.merged(*group_rows(list(each.above)))

    def merged(self, groups: Ints, firsts: Ints) -> "_Stacks":
        first_frames, last_frames, starts_ns = (column[firsts] for column in self[3:])
        np.minimum.at(first_frames, groups, self.first_frames)
        np.maximum.at(last_frames, groups, self.last_frames)
        np.minimum.at(starts_ns, groups, self.starts_ns)
        sums = (totals_by(groups, column, len(firsts)) for column in (self.blocks, self.bytes))
        return _Stacks(self.above[:, firsts], *sums, first_frames, last_frames, starts_ns)  # type: ignore[call-arg]


def owners_of(part: Part, query: Query, peaks: Mapping[Pool, tuple[int, int]]) -> dict[Pool, Owners]:
    """`peaks` has the offset and the size of each pool's peak."""
    pools, contexts, of_path = Pools.of(part, query)
    selected = Scan(part, query)
    at_any_time = Scan(part, replace(query, selection=query.selection.without_window))
    endings, found = part.store.array("paths", "ending"), {}
    for number, pool in enumerate(pools):
        if pool in peaks:
            recording, paths = int(part.store.array("contexts", "recording")[contexts[number]]), of_path == number
            alive = Scan(part, at_moment(query, peaks[pool][0])).only(paths & (endings != LOST))
            leaks = _leaks(selected.only(paths & (endings == OPEN)), recording, pool)
            found[pool] = Owners(*_at_peak(alive, at_any_time, pool, *peaks[pool]), leaks)
    return found


def _at_peak(
    alive: Scan, selected: Scan, pool: Pool, offset_ns: int, peak_bytes: int
) -> tuple[list[str] | None, list[dict[str, Any]]]:
    def read(rows: Rows) -> tuple[_Stacks, Ints, int]:
        newest = np.flatnonzero(rows.starts_ns - rows.part.placement.origin_ns == offset_ns)[-1:]
        chosen = _Stacks.of(rows.where(selected.takes(rows)))
        return chosen, np.array(Above.of(rows.take(newest))), int(BYTES.of(rows)[1].sum())

    part, pieces = alive.part, list(alive.map(read))
    rows = _by_owner(part, pool, (piece[0] for piece in pieces))
    known_bytes = sum(piece[2] for piece in pieces)
    if peak_bytes > known_bytes == sum(row["bytes"] for row in rows):
        rows.append({"pool": pool.name, "context": pool.context, "name": _EARLIER, "bytes": peak_bytes - known_bytes})
    if not pieces:
        return None, rows
    tree, nodes = Above(*np.hstack([piece[1] for piece in pieces])[:, -1:]).tree(part)
    stacks = tree.paths(nodes[nodes >= 0]).to_pylist()
    return next(iter(stacks), None), sorted(rows, key=lambda row: -row["bytes"])


def _leaks(unfreed: Scan, recording: int, pool: Pool) -> list[dict[str, Any]]:
    """An owner whose blocks are all of the last frame is none, since the next frame may have freed them."""
    window, frames = unfreed.window(recording), unfreed.frame_set(recording)

    def read(rows: Rows) -> _Stacks:
        starts_ns = rows.pick(rows.block.start_ns)
        return _Stacks.of(rows.where(window.takes(starts_ns, starts_ns)))

    last_ns = frames.starts_ns[-1] if len(frames.numbers) > 1 else LATEST
    return [row for row in _by_owner(unfreed.part, pool, unfreed.map(read)) if row["start_ns"] < last_ns]


def _by_owner(part: Part, pool: Pool, pieces: Iterable[_Stacks]) -> list[dict[str, Any]]:
    """Each row shows the stack that has most of its bytes."""
    if not (held := [piece for piece in pieces if len(piece.blocks)]):
        return []
    stacks = _Stacks(*map(np.hstack, zip(*held, strict=True)))
    stacks = stacks.merged(*group_rows(list(stacks.above)))
    tree, nodes = Above(*stacks.above).tree(part)
    is_owner = ~to_numpy(pc.match_substring_regex(tree.names, _ALLOCATORS), True)[tree.name_codes]
    owners = _trees.innermost(tree.parents, is_owner.view(np.uint8))[nodes]
    # Of a stack that has only allocators, the outermost is the one that the program called.
    owners = np.where(owners >= 0, owners, _trees.innermost(tree.parents, (tree.parents < 0).view(np.uint8))[nodes])
    names = pa.concat_arrays([tree.names, pa.array([NO_ZONE], TEXT)]).take(
        np.append(tree.name_codes, len(tree.names))[owners]
    )
    groups, firsts = group_rows([names])
    sums = stacks.merged(groups, firsts)
    shown = np.array([nodes[rows[stacks.bytes[rows].argmax()]] for rows in split_by(groups)])
    paths = iter(tree.paths(shown[shown >= 0]).to_pylist())
    rows: list[dict[str, Any]] = [
        {"pool": pool.name, "context": pool.context, "name": name, "blocks": blocks, "bytes": size}
        | {"stack": next(paths) if node >= 0 else [], "start_ns": start_ns}
        | ({"first_frame": first, "last_frame": last} if first <= last else {})
        for name, node, blocks, size, first, last, start_ns in zip(
            names.take(firsts).to_pylist(), shown, *(column.tolist() for column in sums[1:]), strict=True
        )
    ]
    return sorted(rows, key=lambda row: -row["bytes"])
