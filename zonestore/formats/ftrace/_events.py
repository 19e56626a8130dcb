# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, operator"
"""Collects the kernel events that make zones, whether they arrive as text or as protobuf."""

import cython
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t
from cython.cimports.zonestore.formats.ftrace.records import Marker
from cython.cimports.zonestore.native._buffers import Buffer, Interner
from cython.cimports.zonestore.native._hashing import mixed_text

from zonestore.formats.ftrace import records

END = cython.declare(int32_t, records.END)
UNKNOWN_PID = cython.declare(int32_t, records.UNKNOWN_PID)
BAR = cython.declare(uint8_t, ord("|"))


class Events:
    """atrace markers and Adreno events in file order, with counts of the rest.

    A marker's *place* is a thread's stack or a process's async track. Its key in `places` is a byte that is 1 for
    async, the tid or pid as an int32, and the async track's name. An async marker's cookie is kept as a hash, so that
    memory does not grow with the number of cookies.
    """

    def __cinit__(self) -> None:
        self.markers, self.batch_events, self.marker_pids, self.scratch = Buffer(), Buffer(), Buffer(), Buffer()
        self.names, self.places = Interner(), Interner()

    def marker(self, time_ns: int64_t, tid: int32_t, text: cython.p_const_uchar, size: int64_t) -> cython.int:
        while size and (text[size - 1] == ord("\n") or text[size - 1] == ord("\r") or text[size - 1] == 0):
            size -= 1
        phase: uint8_t = text[0] if size == 1 or (size > 1 and text[1] == BAR) else 0
        pid: int32_t = 0
        first: int64_t = 2
        while first < min(size, 11) and ord("0") <= text[first] <= ord("9"):
            pid = pid * 10 + text[first] - ord("0")
            first += 1
        if phase != ord("E") and (first == 2 or (first < size and text[first] != BAR)):
            phase = 0
        # What follows the pid runs from `first`, and has its first bar at `bar` and its last at `last_bar`.
        first = min(first + 1, size)
        bar: int64_t = first
        last_bar: int64_t = size - 1
        if phase != ord("B") and phase != ord("E"):
            while bar < size and text[bar] != BAR:
                bar += 1
            while last_bar > bar and text[last_bar] != BAR:
                last_bar -= 1

        row: Marker = Marker(time_ns, 0, 0, END)
        if phase == ord("B") or phase == ord("E"):
            row.place = self.place(False, tid, text, 0)
            if phase == ord("B"):
                row.label = self.names.intern(text + first, size - first)
                cython.cast(cython.pointer[int32_t], self.marker_pids.data)[row.place] = pid
        elif bar < size and (phase == ord("S") or phase == ord("F")):
            row.place = self.place(True, pid, text + first, last_bar - first)
            row.key = mixed_text(2 * row.place, text + last_bar, size - last_bar)
            if phase == ord("S"):
                row.label = self.names.intern(text + first, last_bar - first)
        elif bar < size and (phase == ord("H") or (phase == ord("G") and bar < last_bar)):
            row.place = self.place(True, pid, text + first, bar - first)
            row.key = mixed_text(2 * row.place + 1, text + last_bar, size - last_bar)
            if phase == ord("G"):
                row.label = self.names.intern(text + bar + 1, last_bar - bar - 1)
        else:
            self.counters += phase == ord("C")
            self.instants += phase == ord("I") or phase == ord("N")
            self.others += phase != ord("C") and phase != ord("I") and phase != ord("N")
            return 0
        return self.markers.append(cython.address(row), cython.sizeof(Marker))

    def place(self, is_async: cython.bint, id: int32_t, name: cython.p_const_uchar, size: int64_t) -> int32_t:
        self.scratch.size = 0
        self.scratch.append_byte(is_async)
        self.scratch.append_int32(id)
        self.scratch.append(name, size)
        place: int32_t = self.places.intern(self.scratch.data, self.scratch.size)
        if 4 * place == self.marker_pids.size:
            self.marker_pids.append_int32(UNKNOWN_PID)
        return place
