"""The rows that the compiled readers fill, as numpy sees them. `records.pxd` has the same layouts."""

from enum import IntEnum

import numpy as np

from zonestore.ingest.series import GAP

UNKNOWN_PID = -1
# In place of a marker's label.
END = -1
# In place of a state: the bit that means dead before Linux 4.14, and parked since.
DEAD_OR_PARKED = GAP + 1


class Step(IntEnum):
    """The events of an Adreno command batch, numbered as the fields of Perfetto's `FtraceEvent`."""

    QUEUED = 534
    SUBMITTED = 535
    SYNC = 536
    RETIRED = 537


class Source(IntEnum):
    """The event that gives a counter or a mark, and so what its subject holds."""

    ATRACE = 1  # `pid`; and a counter's name, or a mark's thread as the owner
    ATRACE_TRACK = 2  # `pid`, and the name of a mark's track
    CPU_FREQUENCY = 3  # this and the next three are owned by a CPU
    CPU_LEAST_FREQUENCY = 4
    CPU_MOST_FREQUENCY = 5
    CPU_IDLE = 6
    CLOCK_RATE = 7  # the clock's name
    GPU_FREQUENCY = 8  # owned by a GPU
    GPU_MEMORY = 9  # the same, with a `pid` unless it is the total
    OOM_SCORE = 10  # owned by a thread
    OWN_MEMORY = 11  # the same; the item is the sort of page
    OTHER_MEMORY = 12  # owned by the hash of an address space that is not the running thread's


# `key` pairs an async begin with its end, and is 0 on a thread's own stack.
MARKER = np.dtype([("time_ns", "i8"), ("key", "i8"), ("place", "i4"), ("label", "i4")])

# `ticks` of a retired batch are those of its start.
BATCH_EVENT = np.dtype(
    [
        *((name, "i8") for name in ("time_ns", "context", "number", "ticks", "retire", "active", "priority")),
        ("tid", "i4"),
        ("step", "i4"),
    ]
)

# `thread` and `waker` are rows of `THREAD`. The latter, and `cpu`, may be -1.
CHANGE = np.dtype([("time_ns", "i8"), *((name, "i4") for name in ("thread", "waker", "cpu", "state"))])
# With the name under which it was last seen, of which the kernel keeps 15 bytes. If it began during the capture, its
# `relative` is the thread of its process that made it, or itself as the first.
THREAD = np.dtype(
    [("named_ns", "i8"), ("ended_ns", "i8"), ("tid", "i4"), ("relative", "i4"), ("name_size", "i8"), ("name", "S32")]
)
# When a thread was first seen to run in an address space.
MEMORY_USER = np.dtype([(name, "i8") for name in ("since_ns", "memory", "tid")])

# A row of a counter, a mark, a sample or a flow. Its `detail` is a number, or for a counter the bits of a double.
ENTRY = np.dtype([("time", "i8"), ("detail", "i8"), ("subject", "i4"), ("clock", "i4")])
