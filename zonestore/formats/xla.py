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

# The stat that holds the value of a hardware counter. Any other counter has a stat for each of its series.
COUNTER_VALUE = "counter_value"

# The name of a Python frame, such as `$train.py:12 step`.
PYTHON_FRAME = r"^\$(?P<file>.+):(?P<line>\d{1,9}) (?P<function>.+)$"
# The host events that are API calls, by tracing kind. A launch that is named after its kernel is none.
API_CALLS = {"CUDA_RUNTIME_API": "^_*cuda[A-Z]", "CUDA_DRIVER_API": "^cu[A-Z]", "HIP_RUNTIME_API": "^_*hip[A-Z]"}
# The host events that are CUPTI's own overhead.
OVERHEAD_EVENTS = r"^(?:BUFFER_FLUSH|INSTRUMENTATION|RESOURCE|<UNKNOWN>)$"

# A TPU's operation is known by this stat or by its name, which is mostly its opcode, as in `all-gather-start.3`.
OPERATION_CATEGORY = "hlo_category"
# These only hold other operations, so they are annotations. As work, a loop would hide the communication in it.
CONTROL_FLOW = r"^(?:while|conditional|call)(?:\.|$)"
OPERATION_ACTIVITIES = {
    "communication": (
        r"^(?:all-(?:reduce|gather|to-all)|ragged-all-to-all|reduce-scatter|(?:async-)?collective|send|recv)(?:[-. ]|$)"
    ),
    "memory": r"^(?:copy|infeed|outfeed)(?:-start|-done)?(?:\.|$)",
}


@dataclass(frozen=True)
class Line:
    """What the events of a line are."""

    role: str
    # An event may hold others, as a `while` holds the operations of its body.
    nests: bool = True
    # The events are samples of counters, and no zones.
    counters: bool = False
    # The events are runs of programs. Each has the launcher of the operations that start in it.
    programs: bool = False
    known: bool = True
    on_device: bool = True


THREAD = Line("work", on_device=False)
STREAM = Line("work", nests=False)
OPERATIONS = Line("work")
SUMMARY = Line("annotation")
PROGRAMS = Line("annotation", programs=True)
# Transfers that overlap each other and the work.
IN_FLIGHT = Line("annotation", nests=False)
OVERHEAD = Line("profiler", nests=False)
COUNTERS = Line("annotation", counters=True)
UNKNOWN = Line("annotation", known=False)

# A viewer may put the host's name before a plane's.
_DEVICE = re.compile(r"(?:^|[ /])/?device:(?P<name>(?P<type>[A-Za-z_]+):.*)")
# The planes of a TPU's parts outside its cores.
_TPU_CHIP = "#Chip"
# By the type of device, which is empty for any, and the line's whole name. The first that fits counts.
_LINES = (
    ("GPU", r"Stream\b.*|", STREAM),
    ("GPU", r"CUPTI overhead", OVERHEAD),
    ("TPU", r"XLA Ops|Sparse Core Ops", OPERATIONS),
    ("TPU", r"XLA Modules|Sparse Core Modules", PROGRAMS),
    ("TPU", r"(?:TC |SC )?Overlay|Scalar Unit|Tensor Core(?: Sync Flag)?|Pallas Primitives", SUMMARY),
    ("TPU", r"Sparse Core (?:Steps|Syncs|TraceMe)", SUMMARY),
    ("", r"Steps|XLA (?:Modules|Ops|TraceMe)|(?:Framework|TensorFlow) (?:Ops|Name Scope)|Source code", SUMMARY),
    ("", r"Async XLA Ops|Host Offload Ops.*|Launch Stats", IN_FLIGHT),
    ("", r"_counters_|counters_\d+", COUNTERS),
)


def device_of(plane: str) -> str | None:
    """The device that a plane shows, such as `GPU:0` or `TPU:1 SparseCore 0`. None for a plane of the host."""
    if plane.startswith(_TPU_CHIP):
        return plane
    device = _DEVICE.search(plane)
    return device["name"] if device and device["type"] != "CPU" else None


def line_of(plane: str, line: str) -> Line:
    """What a line of this plane holds."""
    if (device := device_of(plane)) is None:
        return THREAD
    type = device.partition(":")[0]
    return next((held for of, names, held in _LINES if of in ("", type) and re.fullmatch(names, line)), UNKNOWN)
