# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index"
"""Loops over trees that are given as an array of parents. A node's parent is an earlier node or -1."""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint64_t
from cython.cimports.zonestore.native._maps import Numbering, number_of

Amount = cython.fused_type(int64_t, cython.double)


def sum_above(parents: cython.const[int32_t][::1], values: Any) -> Any:
    """For each node, its own value plus those of all its ancestors."""
    array = np.array(values, np.int64)
    sums: int64_t[::1] = array
    node: int64_t
    for node in range(parents.shape[0]):
        if 0 <= parents[node] < node:
            sums[node] += sums[parents[node]]
    return array


def sum_below(parents: Any, values: Any) -> Any:
    """For each node, its own value plus those of all its descendants. Floats stay floats."""
    sums = np.array(values, np.result_type(values, np.int64))
    _add_to_parents(parents, sums)
    return sums


def _add_to_parents(parents: cython.const[int32_t][::1], sums: Amount[::1]) -> None:
    node: int64_t
    for node in range(parents.shape[0] - 1, -1, -1):
        if 0 <= parents[node] < node:
            sums[parents[node]] += sums[node]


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
            if parents[node] >= node:
                raise ValueError("a parent does not come before its child")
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


def merge_nodes(parents: cython.const[int32_t][::1], names: cython.const[int32_t][::1]) -> tuple[Any, Any]:
    """Merges nodes whose paths have the same names. Returns each node's new number, and each number's first node."""
    size: int64_t = parents.shape[0]
    merged: int32_t[::1] = np.empty(size, np.int32)
    firsts: int32_t[::1] = np.empty(size, np.int32)
    paths: Numbering = Numbering(size)
    node: int64_t
    with cython.nogil:
        for node in range(size):
            above: uint64_t = merged[parents[node]] + 1 if 0 <= parents[node] < node else 0
            known: int32_t = paths.count
            merged[node] = number_of(paths, above << 32 | cython.cast(uint64_t, names[node]))
            if merged[node] == known:
                firsts[known] = node
    return merged.base, firsts.base[: paths.count]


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
