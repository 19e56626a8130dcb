"""What an import dropped or repaired."""

from dataclasses import dataclass
from enum import Enum


class Problem(Enum):
    """Every warning. A member's name in lower case is its code, which never changes."""

    # Any format
    TRUNCATED = "the file is cut short; what follows the cut is missing"
    BAD_INPUT = "the file cannot be read, and was skipped"
    INVALID_UTF8 = "bytes that are not UTF-8 were replaced with U+FFFD"
    END_WITHOUT_BEGIN = "an end without a begin was dropped"
    PARTIAL_OVERLAP = "a zone outlasts one that it starts in; it keeps its times and is not that zone's child"
    NEGATIVE_DURATION = "a zone that ends before it starts was kept as incomplete"
    IMPOSSIBLE_TIME = "a zone with a start or a duration that no clock gives was kept as incomplete"
    UNREADABLE_ROW = "a record with missing or unreadable fields was dropped"
    AMBIGUOUS_LAUNCHER = (
        "several processes made a call with a GPU zone's correlation id; without a rank it has no launcher"
    )

    # Chrome JSON
    BROKEN_EVENT = "text that is not JSON was dropped, up to the next whole event"
    EVENT_WITHOUT_TIME = "an event without a usable `ts` was dropped"
    EVENT_WITHOUT_PHASE = "an event without a `ph` was dropped"
    INVALID_ESCAPE = "a backslash that starts no JSON escape was kept as a backslash"
    BARE_VALUE = "a value that is not JSON was kept as a string, or as null where there was none"
    DECIMAL_COMMA = "a comma within a number was read as its decimal point"

    # Tracy
    TRACY_NEWER_VERSION = "the capture is of a newer Tracy than zonestore knows; it has the last known layout"
    TRACY_DAMAGED_TAIL = "the capture is damaged after its zones; the records that follow the damage are missing"

    # Perfetto and ftrace
    ADRENO_BATCH_SKIPPED = "an Adreno command batch without a sync point of its own or usable ticks yields no zone"
    ANNOTATION_CUT = "an annotation beyond the limits of size or nesting was left out"
    EVENTS_LOST = "a trace buffer overflowed and lost events"
    FRAMING_DAMAGED = "bytes that are no packet were met; what follows them is missing"
    FTRACE_LINE_SKIPPED = "a line that is no ftrace event was skipped"
    PACKET_DAMAGED = "a malformed packet was skipped, in whole or in part"
    PACKET_WITHOUT_STATE = "a packet was skipped because the earlier ones that it depends on were lost"
    STRAY_BYTE = "a zero byte between two packets was skipped"
    UNKNOWN_DEVICE = (
        "the file does not say on which of its process's GPUs some work ran; that work has a context of its own"
    )
    UNKNOWN_INTERNED_ID = "an id that no packet defines was read as an empty string"
    UNRELATED_CLOCK = "no snapshot relates a clock to the others; its times were taken as they are"

    # ROCm and Nsight Systems
    UNKNOWN_NAME = "a record refers to a name that the file's tables lack; its zone was kept under a substitute"
    UNREAD_TABLE = "the intervals in a table that zonestore does not read were left out"

    # XSpace
    UNKNOWN_LINE = "a device's line that zonestore does not know was kept as annotations"
    PROFILER_ERROR = "the profiler stored an error or a warning in the file; the recording may be incomplete"

    # SYCL
    TOO_MANY_OPEN_CALLS = "more than 4,096 calls were open at once; the oldest was kept as incomplete"
    LONG_ARGUMENTS = "a call's arguments were cut at 256 KiB"

    # Tables
    ROW_WITHOUT_START = "a row without a start was dropped"
    TOTAL_ROW = "a row that adds up those above it was dropped"
    UNSUPPORTED_COLUMN = "a column of a type that an extension cannot have was dropped"

    @property
    def code(self) -> str:
        return self.name.lower()


@dataclass(frozen=True)
class TraceWarning:
    """One kind of loss or repair in one input: how often it happened, and the first time.

    Attributes:
        code: The warning code, such as `"truncated"`.
        count: How often it happened.
        message: What happened, in words.
        example: The first record that it happened to, or None.
        position: Where that was in the input, or None.
        source: The name of the input.
    """

    code: str
    count: int
    message: str
    example: str | None
    position: str | None
    source: str

    def __str__(self) -> str:
        first = ", ".join(part for part in (self.example, self.position) if part)
        times = "once" if self.count == 1 else f"{self.count} times"
        return f"{self.source}: {self.message} ({self.code}, {times}{f'; first: {first}' if first else ''})"
