# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type"
"""A hash table for the several ids that each event looks up."""

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.libc.stdlib import calloc, free
from cython.cimports.zonestore.formats.perfetto.records import Entry

GOLDEN = cython.declare(uint64_t, 0x9E3779B97F4A7C15)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def probe(entries: cython.pointer[Entry], mask: uint64_t, first: uint64_t, second: uint64_t) -> cython.pointer[Entry]:
    mixed: uint64_t = first * GOLDEN + second
    at: uint64_t = (((mixed ^ (mixed >> 32)) * GOLDEN) >> 32) & mask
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
            if self.count > self.mask >> 1:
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
