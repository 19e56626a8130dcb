"""Layers: tables of `ZoneEvent` rows with columns of their own, on the contexts and the clock of one trace."""

from enum import IntEnum
from typing import NamedTuple

import pyarrow as pa

from zonestore.model.zone_event import TEXT, column

ZONES, MARKS, COUNTERS, ALLOCATIONS = "zones", "marks", "counters", "allocations"
LOCKS, STATES, SAMPLES = "locks", "states", "samples"

SEVERITIES = ("trace", "debug", "info", "warning", "error", "fatal")
# The category of a counter that states how many bytes a pool has handed out. `allocated` gives its name.
POOL_TOTAL = "pool total"
BYTES = "bytes"
# The columns that name another thread. Each has a second one, ending in `_id`, with that thread's `native_id`.
OTHER_THREADS = ("holder", "waker")


class State(IntEnum):
    """What a thread is doing. In lower case, these are the names of `states`."""

    RUNNING = 0
    RUNNABLE = 1
    SLEEPING = 2
    BLOCKED = 3


class Layer(NamedTuple):
    # What one row is called.
    noun: str
    extensions: pa.Schema
    # Whether each row has its own name, where a zone has that of its label. Texts that never repeat need that.
    names_by_row: bool = False
    # The column that its index adds up.
    measure: str | None = None
    # Its rows have no length, so a flame graph counts them.
    has_instants: bool = False


def allocated(pool: str) -> str:
    return f"{pool} allocated"


def _columns(*own: pa.Field) -> pa.Schema:
    return pa.schema([column("zone_id", pa.int64(), "The innermost zone open on the row's thread at its start."), *own])


LAYERS = {
    ZONES: Layer("zone", pa.schema([])),
    MARKS: Layer(
        "mark",
        _columns(column("severity", TEXT, f"A message's level: {', '.join(map('`{}`'.format, SEVERITIES))}.")),
        names_by_row=True,
        has_instants=True,
    ),
    COUNTERS: Layer(
        "counter point",
        _columns(
            column("value", pa.float64(), "The series' value from this point until the next."),
            column("unit", TEXT, "Such as `bytes`, `ns` or `percent`, where the file states one."),
        ),
        measure="value",
    ),
    ALLOCATIONS: Layer(
        "allocation",
        _columns(
            column("bytes", pa.int64(), "The size of the block."),
            column("address", pa.uint64(), "Its address. Later blocks may reuse it."),
        ),
        measure="bytes",
    ),
    LOCKS: Layer(
        "lock wait or hold",
        _columns(
            column("state", TEXT, "`wait` (for a lock that another thread held) or `hold`."),
            column("holder", TEXT, "For a wait: the first thread that held the lock meanwhile."),
            column("holder_id", TEXT, "That thread's `native_id`."),
        ),
    ),
    STATES: Layer(
        "thread state",
        _columns(
            column("cpu", pa.int32(), "The processor on which the thread runs."),
            column("waker", TEXT, "For `runnable`: the thread that woke this one."),
            column("waker_id", TEXT, "That thread's `native_id`."),
        ),
    ),
    SAMPLES: Layer("sample", _columns(), has_instants=True),
}
