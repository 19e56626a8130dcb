# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index"
"""The loops of analysis that numpy cannot express. In every tree here, a node's parent is an earlier node or -1."""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import INT32_MAX, int32_t, int64_t, uint8_t, uint64_t

GOLDEN = cython.declare(uint64_t, 0x9E3779B97F4A7C15)


def add_up(
    groups: cython.const[int32_t][::1],
    durations: cython.const[int64_t][::1],
    totals: cython.const[int64_t][::1],
    selves: cython.const[int64_t][::1],
    sums: int64_t[:, ::1],
    timed: int64_t[::1],
    squares: cython.double[::1],
) -> None:
    """Adds zones to their group's count, total, self time, minimum, maximum and unclipped total."""
    row: int64_t
    with cython.nogil:
        for row in range(groups.shape[0]):
            duration: int64_t = max(durations[row], 0)
            of: cython.pointer[int64_t] = cython.address(sums[groups[row], 0])
            if durations[row] >= 0:
                of[3] = min(of[3], duration) if timed[groups[row]] else duration
                timed[groups[row]] += 1
            of[4] = max(of[4], duration)
            of[0] += 1
            of[1] += totals[row]
            of[2] += selves[row]
            of[5] += duration
            squares[groups[row]] += cython.cast(cython.double, selves[row]) * selves[row]


def sum_above(parents: cython.const[int32_t][::1], values: Any) -> Any:
    """For each node, its own value plus those of all its ancestors."""
    array = np.array(values, np.int64)
    sums: int64_t[::1] = array
    node: int64_t
    for node in range(parents.shape[0]):
        if 0 <= parents[node] < node:
            sums[node] += sums[parents[node]]
    return array


def sum_below(parents: cython.const[int32_t][::1], values: Any) -> Any:
    """For each node, its own value plus those of all its descendants."""
    array = np.array(values, np.int64)
    sums: int64_t[::1] = array
    node: int64_t
    for node in range(parents.shape[0] - 1, -1, -1):
        if 0 <= parents[node] < node:
            sums[parents[node]] += sums[node]
    return array


def innermost(parents: cython.const[int32_t][::1], marked: cython.const[uint8_t][::1]) -> Any:
    """For each node, the nearest marked one of it and its ancestors, or -1. A last -1 stands for no node."""
    array = np.full(parents.shape[0] + 1, -1, np.int32)
    found: int32_t[::1] = array
    node: int64_t
    for node in range(parents.shape[0]):
        if marked[node]:
            found[node] = node
        elif 0 <= parents[node] < node:
            found[node] = found[parents[node]]
    return array


def repeats_above(
    parents: cython.const[int32_t][::1], rows: cython.const[int32_t][::1], taken: cython.const[uint8_t][::1]
) -> Any:
    """Which nodes have an ancestor that is taken and in the same row. It walks the tree depth first."""
    size: int64_t = parents.shape[0]
    array = np.zeros(size, np.uint8)
    repeats: uint8_t[::1] = array
    open_in_row: int32_t[::1] = np.zeros(np.max(rows, initial=0) + 1, np.int32)
    first_child: int32_t[::1] = np.full(size, -1, np.int32)
    next_sibling: int32_t[::1] = np.full(size, -1, np.int32)
    root: int64_t
    node: int64_t
    with cython.nogil:
        for node in range(size):
            if parents[node] >= 0:
                next_sibling[node], first_child[parents[node]] = first_child[parents[node]], node
        for root in range(size):
            node = root if parents[root] < 0 else -1
            while node >= 0:
                repeats[node] = open_in_row[rows[node]] > 0
                open_in_row[rows[node]] += taken[node]
                following: int64_t = first_child[node]
                while following < 0 <= node:
                    open_in_row[rows[node]] -= taken[node]
                    following, node = next_sibling[node], parents[node]
                node = following
    return array.view(bool)


def nested_in_own_row(
    depths: cython.const[int32_t][::1],
    holds: cython.const[uint8_t][::1],
    rows: cython.const[int32_t][::1],
    open_depths: Any,
    open_rows: Any,
) -> tuple[Any, Any, Any]:
    """Which zones lie under another of their row. Zones are in call order, and one of the row -1 is in none.

    It takes the depths and rows of the outermost zones that are still open, and returns them for the next call.
    """
    size: int64_t = depths.shape[0]
    room = np.empty(size, np.int32)
    arrays = np.zeros(size, np.uint8), np.append(open_depths, room), np.append(open_rows, room)
    nested: uint8_t[::1] = arrays[0]
    stack_depths: int32_t[::1] = arrays[1]
    stack_rows: int32_t[::1] = arrays[2]
    height: int64_t = len(open_rows)
    by_row = np.full(max(np.max(rows, initial=0), np.max(open_rows, initial=0)) + 1, INT32_MAX, np.int32)
    by_row[open_rows] = open_depths
    open_at: int32_t[::1] = by_row
    zone: int64_t
    with cython.nogil:
        for zone in range(size):
            while holds[zone] and height and stack_depths[height - 1] >= depths[zone]:
                height -= 1
                open_at[stack_rows[height]] = INT32_MAX
            if rows[zone] < 0:
                continue
            nested[zone] = open_at[rows[zone]] < depths[zone]
            if holds[zone] and not nested[zone]:
                stack_depths[height], stack_rows[height], open_at[rows[zone]] = depths[zone], rows[zone], depths[zone]
                height += 1
    return arrays[0].view(bool), arrays[1][:height].copy(), arrays[2][:height].copy()


def shared_with_earlier(
    keys: cython.const[int64_t][::1], starts: cython.const[int64_t][::1], ends: cython.const[int64_t][::1]
) -> Any:
    """For intervals in order of key and start, how much of each the earlier ones of its key cover."""
    array = np.zeros(keys.shape[0], np.int64)
    shared: int64_t[::1] = array
    reach: int64_t = 0
    row: int64_t
    for row in range(keys.shape[0]):
        if not row or keys[row] != keys[row - 1]:
            reach = starts[row]
        shared[row] = max(min(reach, ends[row]) - starts[row], 0)
        reach = max(reach, ends[row])
    return array


def merge_nodes(parents: cython.const[int32_t][::1], names: cython.const[int32_t][::1]) -> tuple[Any, Any]:
    """Merges nodes whose paths have the same names. Returns each node's new number, and each number's first node."""
    size: int64_t = parents.shape[0]
    bits: cython.int = int(size).bit_length() + 1
    arrays = np.empty(size, np.int32), np.empty(size, np.int32)
    merged: int32_t[::1] = arrays[0]
    firsts: int32_t[::1] = arrays[1]
    keys: uint64_t[::1] = np.empty(size, np.uint64)
    buckets: int32_t[::1] = np.full(1 << int(bits), -1, np.int32)
    count: int32_t = 0
    node: int64_t
    with cython.nogil:
        for node in range(size):
            key: uint64_t = merged[parents[node]] + 1 if 0 <= parents[node] < node else 0
            key = key << 32 | cython.cast(uint64_t, names[node])
            at: uint64_t = (key * GOLDEN) >> (64 - bits)
            while buckets[at] >= 0 and keys[buckets[at]] != key:
                at = (at + 1) & (buckets.shape[0] - 1)
            if buckets[at] < 0:
                buckets[at], keys[count], firsts[count] = count, key, node
                count += 1
            merged[node] = buckets[at]
    return arrays[0], arrays[1][:count]


def paths_of(parents: cython.const[int32_t][::1], nodes: cython.const[int64_t][::1], ends: Any) -> Any:
    """The nodes' paths from the root, one after another. `ends` says where each must end."""
    array = np.empty(ends[len(ends) - 1] if len(ends) else 0, np.int32)
    steps: int32_t[::1] = array
    stops: cython.const[int64_t][::1] = ends
    row: int64_t
    at: int64_t
    for row in range(nodes.shape[0]):
        node: int64_t = nodes[row]
        for at in range(stops[row] - 1, (stops[row - 1] if row else 0) - 1, -1):
            steps[at] = node
            node = max(parents[node], 0)
    return array


def kept_depths(
    depths: cython.const[int32_t][::1],
    holds: cython.const[uint8_t][::1],
    kept: cython.const[uint8_t][::1],
    kept_above: int32_t[::1],
) -> Any:
    """For zones in call order, how many of their ancestors are kept. `kept_above` is the state, by depth."""
    array = np.empty(depths.shape[0], np.int32)
    result: int32_t[::1] = array
    row: int64_t
    with cython.nogil:
        for row in range(depths.shape[0]):
            result[row] = kept_above[depths[row]]
            if holds[row]:
                kept_above[depths[row] + 1] = result[row] + kept[row]
    return array


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def telling(gaps: cython.const[int64_t][:, ::1], gap: int64_t, start: int64_t, end: int64_t, parts: int64_t) -> int64_t:
    shared: int64_t = min(end, gaps[gap, 1]) - max(start, gaps[gap, 0])
    return shared if shared >= (gaps[gap, 1] - gaps[gap, 0]) // parts else 0


def overlap_gaps(
    paths: cython.const[int32_t][::1],
    depths: cython.const[int32_t][::1],
    starts: cython.const[int64_t][::1],
    ends: cython.const[int64_t][::1],
    gaps: cython.const[int64_t][:, ::1],
    parts: int64_t,
    taken_until: int64_t[::1],
    overlaps: int64_t[::1],
) -> None:
    """Adds to each path the time that its zones share with gaps, where that is at least one in `parts` of the gap.

    Zones are those of one lane in call order. A gap is a row of start, end and the length of all gaps before it.
    `taken_until` is the state, by depth, that keeps siblings which overlap from both counting the same time.
    """
    first: int64_t = 0
    row: int64_t
    with cython.nogil:
        for row in range(paths.shape[0]):
            depth: int32_t = depths[paths[row]]
            start: int64_t = max(starts[row], taken_until[depth])
            end: int64_t = ends[row]
            taken_until[depth], taken_until[depth + 1] = max(end, start), start
            while first and gaps[first - 1, 1] > start:
                first -= 1
            while first < gaps.shape[0] and gaps[first, 1] <= start:
                first += 1
            if first == gaps.shape[0] or end <= max(start, gaps[first, 0]):
                continue
            last: int64_t = first
            reach: int64_t = 1
            while reach:
                if last + reach < gaps.shape[0] and gaps[last + reach, 0] < end:
                    last += reach
                    reach *= 2
                else:
                    reach //= 2
            overlaps[paths[row]] += telling(gaps, first, start, end, parts)
            if last > first:
                overlaps[paths[row]] += gaps[last, 2] - gaps[first + 1, 2] + telling(gaps, last, start, end, parts)
