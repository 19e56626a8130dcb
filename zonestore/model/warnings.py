"""What an import dropped or repaired."""

from dataclasses import dataclass
from enum import Enum


class Problem(Enum):
    """Every warning. A member's name in lower case is its code, which never changes."""

    # Any format
    TRUNCATED = "the file is cut short; what follows the cut is missing"
    BAD_INPUT = "the file cannot be read, and was skipped"
    INVALID_UTF8 = "bytes that are not UTF-8 were replaced with U+FFFD"
    END_WITHOUT_BEGIN = "an end event without a matching begin was dropped"
    PARTIAL_OVERLAP = "a zone starts inside another and ends after it; it keeps its times, but is not its child"
    NEGATIVE_DURATION = "a zone that ends before it starts was kept as incomplete"
    IMPOSSIBLE_TIME = "a zone with an impossible start or duration was kept as incomplete"
    UNREADABLE_ROW = "a record with missing or unreadable fields was dropped"
    AMBIGUOUS_LAUNCHER = (
        "a GPU zone has no launcher, because several processes use its correlation id and no rank tells them apart"
    )

    # Chrome JSON
    BROKEN_EVENT = "text that is not JSON was dropped, up to the next whole event"
    EVENT_WITHOUT_TIME = "an event without a usable `ts` was dropped"
    EVENT_WITHOUT_PHASE = "an event without a `ph` was dropped"
    INVALID_ESCAPE = "a backslash that does not start a valid JSON escape was kept as a backslash"
    BARE_VALUE = "a value that is not valid JSON was kept as a string, or a missing value as null"
    DECIMAL_COMMA = "a comma within a number was read as its decimal point"

    # Tracy
    TRACY_NEWER_VERSION = "the capture is from a newer Tracy than zonestore knows; it was read as the newest known one"
    TRACY_DAMAGED_TAIL = "the capture is damaged after its zones; the records that follow the damage are missing"

    # Perfetto and ftrace
    ADRENO_BATCH_SKIPPED = "an Adreno command batch was dropped, because it lacks a sync point or usable GPU ticks"
    ANNOTATION_CUT = "an event's argument was too large or too deeply nested, and was left out"
    EVENTS_LOST = "a trace buffer overflowed and lost events"
    FRAMING_DAMAGED = "some bytes are not a valid packet; what follows them is missing"
    FTRACE_LINE_SKIPPED = "a line that is not an ftrace event was skipped"
    PACKET_DAMAGED = "a malformed packet was skipped, in whole or in part"
    PACKET_WITHOUT_STATE = "a packet was skipped because the earlier ones that it depends on were lost"
    STRAY_BYTE = "a zero byte between two packets was skipped"
    UNKNOWN_DEVICE = "the file does not say which GPU some work ran on; that work was put in a separate context"
    UNKNOWN_INTERNED_ID = "a string id that the trace never defines was read as an empty string"
    UNRELATED_CLOCK = "the trace does not say how one clock relates to the others; its times were not converted"

    # ROCm and Nsight Systems
    UNKNOWN_NAME = "a record refers to a name that is missing from the file; its zone was given a placeholder name"
    UNREAD_TABLE = "the database has a table of timed events that zonestore does not read; they were left out"

    # XSpace
    UNKNOWN_LINE = "a device has a line (track) that zonestore does not know; its events were kept as annotations"
    PROFILER_ERROR = "the profiler stored an error or a warning in the file; the recording may be incomplete"

    # SYCL
    TOO_MANY_OPEN_CALLS = "more than 4,096 calls were open at once; the oldest was kept as incomplete"
    LONG_ARGUMENTS = "a call's arguments were cut at 256 KiB"

    # Tables
    ROW_WITHOUT_START = "a row without a start was dropped"
    TOTAL_ROW = "a row with the totals of the rows above it was dropped"
    UNSUPPORTED_COLUMN = "a column was dropped, because zonestore cannot store its type"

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
