# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, name-defined"
"""Spells zones as events."""

import cython
import numpy as np
import pyarrow as pa
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t
from cython.cimports.libc.string import strlen
from cython.cimports.zonestore.native._buffers import Buffer

from zonestore.model import times

NO_START = cython.declare(int64_t, times.NO_START)
OPEN = cython.declare(int64_t, times.OPEN)
LOST = cython.declare(int64_t, times.LOST)


@cython.final
@cython.cclass
class Strings:
    """An Arrow array of large strings, in which a null is empty."""

    ends: cython.const[int64_t][::1]
    data: cython.const[uint8_t][::1]

    def __init__(self, array: pa.Array) -> None:
        array = array.fill_null("")
        _, ends, data = array.buffers()
        self.ends, self.data = np.frombuffer(ends, np.int64)[array.offset :], np.frombuffer(data or b"\0", np.uint8)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def copy(self, row: int64_t, prefix: cython.p_const_char, out: Buffer) -> cython.int:
        """Appends a prefix and a string, unless that is empty."""
        if self.ends[row] < self.ends[row + 1]:
            put(out, prefix)
            out.append(cython.address(self.data[self.ends[row]]), self.ends[row + 1] - self.ends[row])
        return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1)
def put(out: Buffer, text: cython.p_const_char) -> cython.int:
    return out.append(text, strlen(text))


@cython.cfunc
@cython.nogil
@cython.exceptval(-1)
def put_microseconds(out: Buffer, key: cython.p_const_char, ns: int64_t) -> cython.int:
    put(out, key)
    out.append_decimal(ns // 1000)
    if ns % 1000:
        # The leading 1 keeps the zeros, and then gives way to the point.
        out.append_decimal(1000 + ns % 1000)
        out.data[out.size - 4] = ord(".")
    return 0


def events(
    label_texts: Strings,
    args: Strings,
    flow_member: cython.p_const_char,
    labels: cython.const[int32_t][::1],
    pids: cython.const[int64_t][::1],
    tids: cython.const[int64_t][::1],
    starts: cython.const[int64_t][::1],
    durations: cython.const[int64_t][::1],
    launches: cython.const[int64_t][::1],
) -> bytes:
    """A line for each zone with a start, each after a comma. A zone with a launch number also gets `flow_member`."""
    out: Buffer = Buffer()
    row: int64_t
    with cython.nogil:
        for row in range(labels.shape[0]):
            if starts[row] == NO_START:
                continue
            if durations[row] == OPEN:
                label_texts.copy(labels[row], b',\n{"ph":"B",', out)
            elif durations[row] == LOST:
                # Perfetto refuses an `X` without `dur`. An async begin holds nothing either.
                label_texts.copy(labels[row], b',\n{"ph":"b",', out)
                put(out, b',"id":')
                out.append_decimal(starts[row])
            else:
                label_texts.copy(labels[row], b',\n{"ph":"X",', out)
            put(out, b',"pid":')
            out.append_decimal(pids[row])
            put(out, b',"tid":')
            out.append_decimal(tids[row])
            put_microseconds(out, b',"ts":', starts[row])
            if durations[row] >= 0:
                put_microseconds(out, b',"dur":', durations[row])
            if launches[row]:
                put(out, b',"bind_id":')
                out.append_decimal(launches[row])
                put(out, flow_member)
            args.copy(row, b',"args":', out)
            out.append_byte(ord("}"))
    return out.data[: out.size] if out.size else b""
