# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, name-defined"
# ruff: noqa: F821
"""Hash tables with numbers for keys. At most half of their buckets are in use."""

import cython
from cython.cimports.libc.stdint import INT32_MAX, int32_t, int64_t, uint64_t
from cython.cimports.libc.stdlib import calloc, free
from cython.cimports.zonestore.native._buffers import Buffer
from cython.cimports.zonestore.native._hashing import mixed

# A small table can afford to be sparse, which spares most second probes.
SPARSE_ENTRIES = cython.declare(uint64_t, 1 << 14)
SPARSE_BITS = cython.declare(cython.int, 18)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def probe(entries: cython.pointer[Entry], mask: uint64_t, first: uint64_t, second: uint64_t) -> cython.pointer[Entry]:
    at: uint64_t = mixed(first, second) & mask
    while entries[at].first and (entries[at].first != first or entries[at].second != second):
        at = (at + 1) & mask
    return entries + at


class PairMap:
    """Maps two numbers to one. An entry whose `first` is 0 is empty, so keys are stored plus 1."""

    def __cinit__(self) -> None:
        self.grow()

    def __dealloc__(self) -> None:
        free(self.entries)

    def slot(self, first: uint64_t, second: uint64_t) -> cython.pointer[int64_t]:
        """The value, which is -1 for a new key. The pointer lasts until the next call."""
        entry: cython.pointer[Entry] = probe(self.entries, self.mask, first + 1, second)
        if not entry.first:
            self.count += 1
            if self.count > self.mask >> (3 if self.mask < SPARSE_ENTRIES else 1):
                self.grow()
                entry = probe(self.entries, self.mask, first + 1, second)
            entry[0] = Entry(first + 1, second, -1)
        return cython.address(entry.value)

    def grow(self) -> cython.int:
        mask: uint64_t = 2 * self.mask + 1 if self.entries else 1023
        entries: cython.pointer[Entry] = cython.cast(cython.pointer[Entry], calloc(mask + 1, cython.sizeof(Entry)))
        if not entries:
            raise MemoryError
        old: uint64_t
        for old in range(self.mask + 1 if self.entries else 0):
            if self.entries[old].first:
                probe(entries, mask, self.entries[old].first, self.entries[old].second)[0] = self.entries[old]
        free(self.entries)
        self.entries, self.mask = entries, mask
        return 0


class Numbering:
    """Numbers 64-bit keys from 0, in the order in which they first appear. `number_of` looks one up."""

    def __cinit__(self, expected: int = 256) -> None:
        self.keys = Buffer()
        self.resize(expected.bit_length() + 1)

    def __dealloc__(self) -> None:
        free(self.buckets)

    def add(self, key: uint64_t) -> int32_t:
        if self.count == INT32_MAX:
            raise MemoryError
        self.keys.append_int64(key)
        self.count += 1
        bucket_of(self, key)[0] = self.count
        if cython.cast(uint64_t, self.count) << (4 if self.bits < SPARSE_BITS else 1) >> self.bits:
            self.resize(self.bits + 1)
        return self.count - 1

    def resize(self, bits: cython.int) -> cython.int:
        buckets: cython.p_void = calloc(cython.cast(uint64_t, 1) << bits, cython.sizeof(int32_t))
        if not buckets:
            raise MemoryError
        free(self.buckets)
        self.buckets, self.bits = cython.cast(cython.pointer[int32_t], buckets), bits
        number: int32_t
        for number in range(self.count):
            bucket_of(self, cython.cast(cython.pointer[uint64_t], self.keys.data)[number])[0] = number + 1
        return 0
