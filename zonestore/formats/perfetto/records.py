"""What the compiled reader hands over, as numpy sees it. `records.pxd` has the same layouts."""

from enum import IntEnum

import numpy as np


class RowKind(IntEnum):
    """What a row is, and so what its `detail` means."""

    BEGIN = 0  # its depth, if its track is in time order
    END = 1  # the row of its begin under the same condition, or -1
    KERNEL_BEGIN = 2  # its `corr_id` annotation, or -1
    KERNEL_END = 3  # the row of its begin
    ASYNC_BEGIN = 4  # a hash of its key
    ASYNC_END = 5
    COMPLETE = 6  # its duration


class Owner(IntEnum):
    """What names a track of the file."""

    UUID = 0
    THREAD = 1  # pid in the high half, tid in the low
    SEQUENCE = 2  # one that never said which thread it is
    QUEUE = 3  # a GPU's id in the high half, its hardware queue's in the low


class Work(IntEnum):
    CPU = 0
    KERNEL = 1  # of ROCm: never nests
    OWN_GPU = 2  # written by zonestore: may nest
    STAGE = 3
    ASYNC = 4
    LOCAL_ASYNC = 5  # its id counts only within its process


# Categories that zonestore writes beside a zone's own start with this. The rest is a kind, a role or `leaf`.
OWN_PREFIX = "zonestore."
KERNEL_CATEGORIES = (
    "device_hip",
    "device_hsa",
    "rocm_kernel_dispatch",
    "rocm_memory_copy",
    "kernel_dispatch",
    "memory_copy",
)
STREAM_ANNOTATIONS = ("stream", "stream_id", "stream_ID")
# Interned before any string of the file, so that compiled code knows them by number.
KNOWN_STRINGS = (
    "",
    "device",
    "corr_id",
    *STREAM_ANNOTATIONS,
    *KERNEL_CATEGORIES,
    OWN_PREFIX + "cpu",
    OWN_PREFIX + "gpu",
)

# `time` is in nanoseconds on `clock`. If no snapshot had stated that clock's unit yet, it is as the file has it, and
# `clock` has its bits inverted.
ROW = np.dtype([("time", "i8"), ("detail", "i8"), *((name, "i4") for name in ("place", "label", "clock", "kind"))])

# A place is a track of the file, or the part of one (its `base`) that has one kind of work, device and stream.
# Async places keep their category, and render stages their queue's name, in `stream`.
PLACE = np.dtype(
    [
        ("owner", "u8"),
        *((name, "i4") for name in ("owner_type", "work", "base", "device", "stream", "first_label", "first_args")),
        *((name, "i4") for name in ("has_complete", "has_edges", "needs_sorting")),
        ("parser_state", "i4", 4),
    ]
)

LABEL = np.dtype([(name, "i4") for name in ("name", "category", "location", "work")])
LOCATION = np.dtype([(name, "i4") for name in ("file", "function", "line")])
# Clock 0 stands for times that are taken as they are. `unit_ns` is 0 until a snapshot has the clock.
CLOCK = np.dtype([("id", "i8"), ("unit_ns", "i8"), ("parser_state", "i8", 3)])
READING = np.dtype([(name, "i8") for name in ("snapshot", "clock", "time_ns")])
