# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, name-defined"
"""Spells zones and the rows of other layers as events."""

import cython
from cython.cimports.libc.stdint import int32_t, int64_t
from cython.cimports.libc.string import strlen
from cython.cimports.zonestore.native._buffers import Buffer, TextView
from cython.cimports.zonestore.native._json import append_string

from zonestore.model import times

NO_START = cython.declare(int64_t, times.NO_START)
OPEN = cython.declare(int64_t, times.OPEN)
LOST = cython.declare(int64_t, times.LOST)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1)
def put(out: Buffer, text: cython.p_const_char) -> cython.int:
    return out.append(text, strlen(text))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1)
def put_text(out: Buffer, prefix: cython.p_const_char, texts: TextView, row: int64_t) -> cython.int:
    """Appends a prefix and a text, unless that is empty."""
    size: int64_t = texts.size(row)
    if size:
        put(out, prefix)
        out.append(texts.text(row), size)
    return 0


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


@cython.cfunc
@cython.nogil
@cython.exceptval(-1)
def put_place(out: Buffer, pid: int64_t, tid: int64_t, start_ns: int64_t) -> cython.int:
    put(out, b',"pid":')
    out.append_decimal(pid)
    put(out, b',"tid":')
    out.append_decimal(tid)
    return put_microseconds(out, b',"ts":', start_ns)


def events(
    label_texts: TextView,
    args: TextView,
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
                put_text(out, b',\n{"ph":"B",', label_texts, labels[row])
            elif durations[row] == LOST:
                # Perfetto refuses an `X` without `dur`. An async begin holds nothing either.
                put_text(out, b',\n{"ph":"b",', label_texts, labels[row])
                put(out, b',"id":')
                out.append_decimal(starts[row])
            else:
                put_text(out, b',\n{"ph":"X",', label_texts, labels[row])
            put_place(out, pids[row], tids[row], starts[row])
            if durations[row] >= 0:
                put_microseconds(out, b',"dur":', durations[row])
            if launches[row]:
                put(out, b',"bind_id":')
                out.append_decimal(launches[row])
                put(out, flow_member)
            put_text(out, b',"args":', args, row)
            out.append_byte(ord("}"))
    return out.data[: out.size] if out.size else b""


def points(
    phase: cython.p_const_char,
    names: TextView,
    categories: TextView,
    members: TextView,
    pids: cython.const[int64_t][::1],
    tids: cython.const[int64_t][::1],
    times: cython.const[int64_t][::1],
) -> bytes:
    """The same for events without a duration. They begin with the members of `phase`, and end with `members`."""
    out: Buffer = Buffer()
    row: int64_t
    with cython.nogil:
        for row in range(times.shape[0]):
            if times[row] == NO_START:
                continue
            put(out, b",\n{")
            put(out, phase)
            put(out, b',"name":')
            append_string(out, names.text(row), names.size(row))
            if categories.size(row):
                put(out, b',"cat":')
                append_string(out, categories.text(row), categories.size(row))
            put_place(out, pids[row], tids[row], times[row])
            put_text(out, b"", members, row)
            out.append_byte(ord("}"))
    return out.data[: out.size] if out.size else b""
