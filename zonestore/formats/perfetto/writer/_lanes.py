# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, operator"
"""Finds the first lane that is free at a time, also among very many."""

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.stdlib import calloc, free


class FreeLanes:
    """A binary tree in an array. Each leaf has the time from which a lane is free, each node its children's least.

    A lane that was never used is free from 0, and no time is earlier.
    """

    def __cinit__(self) -> None:
        self.clear()

    def __dealloc__(self) -> None:
        free(self.tree)

    def first_free(self, time_ns: int64_t) -> int64_t:
        if self.tree[1] > time_ns:
            self.widen()
        node: int64_t = 1
        while node < self.width:
            node = 2 * node + (self.tree[2 * node] > time_ns)
        return node - self.width

    def occupy(self, lane: int64_t, until_ns: int64_t) -> cython.void:
        node: int64_t = self.width + lane
        self.tree[node] = until_ns
        while node > 1:
            self.tree[node >> 1] = min(self.tree[node], self.tree[node ^ 1])
            node >>= 1

    def clear(self) -> cython.int:
        self.width = 0
        return self.widen()

    def widen(self) -> cython.int:
        old: cython.pointer[int64_t] = self.tree
        lanes: int64_t = self.width
        tree: cython.p_void = calloc(2 * max(2 * lanes, 1), cython.sizeof(int64_t))
        if not tree:
            raise MemoryError
        self.tree, self.width = cython.cast(cython.pointer[int64_t], tree), max(2 * lanes, 1)
        lane: int64_t
        for lane in range(lanes):
            self.occupy(lane, old[lanes + lane])
        free(old)
        return 0
