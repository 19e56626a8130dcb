"""What the planes and lines of XLA's profiler mean, in an XSpace and in the JSON that is made from one.

In the JSON a plane is a process, a line is a thread, and a stat is an argument.
"""

import re
from dataclasses import dataclass

PRODUCER = "XLA"

# A host event with this stat is a step, and the stat is its number.
STEP_NUMBER = "step_num"
# The set of frames that steps make.
STEP_FRAMES = "Steps"
# A device's line of steps, which gives the frames where the host has none. Its events are named `7` or `train 7`.
STEP_LINE = "Steps"
STEP_LINE_NUMBER = r"(?:^| )(?P<number>\d{1,18})$"

# The name of a Python frame, such as `$train.py:12 step`.
PYTHON_FRAME = r"^\$(?P<file>.+):(?P<line>\d{1,9}) (?P<function>.+)$"
# The host events that are API calls, by tracing kind. A launch that is named after its kernel is none.
API_CALLS = {"CUDA_RUNTIME_API": "^_*cuda[A-Z]", "CUDA_DRIVER_API": "^cu[A-Z]", "HIP_RUNTIME_API": "^_*hip[A-Z]"}
# The activity of a TPU's operation, which is named after its HLO opcode, as in `all-gather-start.3`.
OPERATION_ACTIVITIES = {
    "communication": (
        r"^(?:all-(?:reduce|gather|to-all)|ragged-all-to-all|reduce-scatter|(?:async-)?collective|send|recv)(?:[-.]|$)"
    ),
    "memory": r"^(?:copy|infeed|outfeed)(?:-start|-done)?(?:\.|$)",
}


@dataclass(frozen=True)
class Line:
    """What the events of a device's line are."""

    role: str
    # An event may hold others, as a `while` holds the operations of its body.
    nests: bool = True
    # The events are samples of counters, and no zones.
    counters: bool = False
    known: bool = True


STREAM = Line("work", nests=False)
OPERATIONS = Line("work")
SUMMARY = Line("annotation")
# Transfers that overlap each other and the work.
IN_FLIGHT = Line("annotation", nests=False)
OVERHEAD = Line("profiler", nests=False)
COUNTERS = Line("annotation", counters=True)
UNKNOWN = Line("annotation", known=False)

# A viewer may put the host's name before a plane's.
_DEVICE = re.compile(r"(?:^|[ /])/?device:(?P<name>(?P<type>[A-Za-z_]+):.*)")
# By the type of device, which is empty for any, and the line's whole name. The first that fits counts.
_LINES = (
    ("GPU", r"Stream\b.*|", STREAM),
    ("GPU", r"CUPTI overhead", OVERHEAD),
    ("TPU", r"XLA Ops|Sparse Core Ops", OPERATIONS),
    ("TPU", r"(?:TC |SC )?Overlay|Scalar Unit|Tensor Core(?: Sync Flag)?|Pallas Primitives", SUMMARY),
    ("TPU", r"Sparse Core (?:Steps|Modules|Syncs|TraceMe)", SUMMARY),
    ("", r"Steps|XLA (?:Modules|Ops|TraceMe)|(?:Framework|TensorFlow) (?:Ops|Name Scope)|Source code", SUMMARY),
    ("", r"Async XLA Ops|Host Offload Ops.*|Launch Stats", IN_FLIGHT),
    ("", r"_counters_|counters_\d+", COUNTERS),
)


def device_of(plane: str) -> str | None:
    """The device that a plane shows, such as `GPU:0` or `TPU:1 SparseCore 0`. None for a plane of the host."""
    device = _DEVICE.search(plane)
    return device["name"] if device and device["type"] != "CPU" else None


def line_of(plane: str, line: str) -> Line:
    """What a line of a device's plane holds."""
    type = (device_of(plane) or "").partition(":")[0]
    return next((held for of, names, held in _LINES if of in ("", type) and re.fullmatch(names, line)), UNKNOWN)
