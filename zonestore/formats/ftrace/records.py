"""The rows that the compiled readers fill, as numpy sees them. `records.pxd` has the same layouts."""

from enum import IntEnum

import numpy as np

UNKNOWN_PID = -1
# In place of a marker's label.
END = -1


class Step(IntEnum):
    """The events of an Adreno command batch, numbered as the fields of Perfetto's `FtraceEvent`."""

    QUEUED = 534
    SUBMITTED = 535
    SYNC = 536
    RETIRED = 537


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
