# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index"
"""Joins the events of each flow to each other."""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int8_t, int64_t
from cython.cimports.zonestore.native._buffers import Buffer

# What a row says of its key. The first two come before any event: that GPU work found its launcher by it, and that
# a flow repeats it.
LAUNCH, REPEAT, START, STEP, FINISH = range(5)
# A zone that an event did not find is -1. `is_early`: the finish came before the start.
PAIR = np.dtype([(name, np.int64) for name in ("source", "target", "is_early", "is_launch")])

_LAUNCH, _REPEAT = cython.declare(int8_t, LAUNCH), cython.declare(int8_t, REPEAT)
_START, _FINISH = cython.declare(int8_t, START), cython.declare(int8_t, FINISH)


@cython.final
@cython.cclass
class Joiner:
    """Takes rows by key and then by time. A step or a finish is joined to the last start or step before it."""

    # How many flows lack a half, and are no launch either.
    halves = cython.declare(int64_t, visibility="readonly")
    pairs: Buffer
    key: int64_t
    is_launch: cython.bint
    is_repeated: cython.bint
    has_source: cython.bint
    source: int64_t
    is_joined: cython.bint
    is_finished: cython.bint
    # A finish that came before any start.
    has_early: cython.bint
    early: int64_t
    early_ns: int64_t

    def __cinit__(self) -> None:
        self.pairs = Buffer()

    def join(
        self,
        keys: cython.const[int64_t][::1],
        times: cython.const[int64_t][::1],
        kinds: cython.const[int8_t][::1],
        zones: cython.const[int64_t][::1],
    ) -> Any:
        """The pairs that are known so far."""
        row: int64_t
        with cython.nogil:
            for row in range(keys.shape[0]):
                if keys[row] != self.key:
                    self.end_key()
                    self.key = keys[row]
                if kinds[row] == _LAUNCH:
                    self.is_launch = True
                elif kinds[row] == _REPEAT:
                    self.is_repeated = True
                elif kinds[row] == _FINISH:
                    self.finish(zones[row], times[row])
                elif kinds[row] == _START or self.is_finished or not self.has_source:
                    self.start(zones[row], times[row])
                else:
                    self.pair(zones[row], False)
                    self.source = zones[row] if zones[row] >= 0 else self.source
        return self.pairs.take(PAIR)

    def rest(self) -> Any:
        self.end_key()
        return self.pairs.take(PAIR)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def start(self, zone: int64_t, time_ns: int64_t) -> cython.int:
        if self.has_source:
            self.end_flow()
        self.has_source, self.source, self.is_joined, self.is_finished = True, zone, False, False
        if self.has_early and self.early_ns == time_ns:
            self.has_early = False
            self.pair(self.early, False)
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def finish(self, zone: int64_t, time_ns: int64_t) -> cython.int:
        if self.has_source:
            self.is_finished = True
            return self.pair(zone, False)
        self.halves += self.has_early and not self.is_launch
        self.has_early, self.early, self.early_ns = True, zone, time_ns
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def pair(self, target: int64_t, is_early: cython.bint) -> cython.int:
        self.is_joined = True
        self.pairs.append_int64(self.source)
        self.pairs.append_int64(target)
        self.pairs.append_int64(is_early)
        return self.pairs.append_int64(self.is_launch)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def end_flow(self) -> cython.int:
        is_alone: cython.bint = self.has_source and not self.is_joined
        if is_alone and self.has_early:
            self.pair(self.early, True)
        else:
            self.halves += (is_alone or self.has_early) and not self.is_launch
        self.has_source = self.has_early = False
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def end_key(self) -> cython.int:
        self.end_flow()
        self.halves += self.is_repeated and not self.is_launch
        self.is_launch = self.is_repeated = False
        return 0
