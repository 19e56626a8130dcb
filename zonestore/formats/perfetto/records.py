"""What the compiled reader hands over, as numpy sees it. `records.pxd` has the same layouts."""

from enum import IntEnum

import numpy as np

from zonestore.formats.perfetto.producers import PRODUCERS


class RowKind(IntEnum):
    """What a row is, and so what its `detail` means."""

    BEGIN = 0  # its depth, if its track is in time order
    END = 1  # the row of its begin under the same condition, or -1
    KERNEL_BEGIN = 2  # its correlation id, or -1
    KERNEL_END = 3  # the row of its begin
    ASYNC_BEGIN = 4  # a hash of its key
    ASYNC_END = 5
    COMPLETE = 6  # its duration


class Owner(IntEnum):
    """What names a track of the file."""

    UUID = 0
    THREAD = 1  # its tid, within the place's `pid`
    SEQUENCE = 2  # one that never said which thread it is
    QUEUE = 3  # a GPU's id in the high half, its hardware queue's in the low


class Work(IntEnum):
    CPU = 0
    KERNEL = 1  # of a category that a producer gives GPU work: never nests
    OWN_GPU = 2  # written by zonestore: may nest
    STAGE = 3
    ASYNC = 4
    LOCAL_ASYNC = 5  # its id counts only within its process


class Meaning(IntEnum):
    """What a category or the name of an annotation tells the parser."""

    NONE = 0
    KERNEL = 1
    OWN_CPU = 2
    OWN_GPU = 3
    LOCATOR = 4  # its value helps to tell on which device and stream a kernel ran
    CORRELATION = 5


class FlowRole(IntEnum):
    """As bits."""

    ARRIVES = 1  # from the last event before it that left
    LEAVES = 2
    ENDS = 4  # a later event with its id begins a new flow


class Binding(IntEnum):
    """Which zone of its track a flow event belongs to."""

    ENCLOSING = 0  # the innermost
    NEXT = 1  # the first that starts then or later
    GPU = 2  # its own, whose flows are launches


class PacketSource(IntEnum):
    """Further sources of counters, beside those of `ftrace.records`, and what their subjects hold."""

    COUNTER_TRACK = 16  # owned by a uuid
    GPU_COUNTER = 17  # owned by a counter's id; the item is its specification as a string, and `pid` its GPU
    SYSTEM = 18  # the item is the field, and the owner or the name its key
    CPU_TIME = 19  # owned by a CPU; the item is the field
    PROCESS = 20  # owned by a pid; likewise
    BATTERY = 21  # the battery's name; likewise
    POWER_RAIL = 22  # owned by its index; the item is its name as a string


# Categories that zonestore writes beside a zone's own start with this. The rest is a kind, a role or `leaf`.
OWN_PREFIX = "zonestore."
KERNEL_CATEGORIES = tuple(category for one in PRODUCERS for category in one.gpu_categories)
# Interned before any string of the file, so that compiled code knows them by number.
KNOWN_STRINGS = {
    "": Meaning.NONE,
    OWN_PREFIX + "cpu": Meaning.OWN_CPU,
    OWN_PREFIX + "gpu": Meaning.OWN_GPU,
    **dict.fromkeys(KERNEL_CATEGORIES, Meaning.KERNEL),
    **{name: Meaning.LOCATOR for one in PRODUCERS for name in one.locators.annotations},
    **{name: Meaning.CORRELATION for one in PRODUCERS for name in one.correlation},
}

# `time` is in nanoseconds on `clock`. If no snapshot had stated that clock's unit yet, it is as the file has it, and
# `clock` has its bits inverted. The `label` of an `END` is the string of its name, also with its bits inverted.
ROW = np.dtype([("time", "i8"), ("detail", "i8"), *((name, "i4") for name in ("place", "label", "clock", "kind"))])

# A place is a track of the file, or the part of one (its `base`) that has one kind of work and one string `part`: a
# kernel's locators as members of a JSON object, an async zone's category, or the name of a render stage's queue.
# It `is_interleaved` if a begin came after an end while another begin was still open. It `ends_early` if an end
# is no later than the last of several open begins, as where ends come in the order of their begins.
PLACE = np.dtype(
    [
        ("owner", "u8"),
        ("latest_begin", "i8"),
        *((name, "i4") for name in ("owner_type", "machine", "pid", "work", "base", "part", "first_label")),
        *((name, "i4") for name in ("nests_by_time", "has_edges", "needs_sorting", "is_interleaved", "ends_early")),
        ("parser_state", "i4", 4),
    ]
)

LABEL = np.dtype([(name, "i4") for name in ("name", "category", "location", "work")])
LOCATION = np.dtype([(name, "i4") for name in ("file", "function", "line")])
# The id 0 stands for times that name no clock. `unit_ns` is 0 until a snapshot has the clock.
CLOCK = np.dtype([("id", "i8"), ("machine", "i8"), ("unit_ns", "i8"), ("parser_state", "i8", 3)])
READING = np.dtype([(name, "i8") for name in ("snapshot", "clock", "time_ns")])

# `severity` is a position in `SEVERITIES`, or -1.
MARK_LABEL = np.dtype([(name, "i4") for name in ("category", "location", "severity")])
# `address` counts from the start of the `module`, of whose path only the last part is kept.
FRAME = np.dtype(
    [("address", "u8"), *((name, "i4") for name in ("function", "file", "line", "module", "build", "padding"))]
)
CALL = np.dtype([("frame", "i4"), ("caller", "i4")])
# `to` is a place or, with its bits inverted, one of the further tracks that the reader of flows has.
FLOW_EVENT = np.dtype([("time", "i8"), ("id", "i8"), *((name, "i4") for name in ("to", "clock", "role", "binding"))])
