# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, name-defined"
# ruff: noqa: F821
"""Finds the events of a file that arrives in pieces, whatever holds them and whatever lies between them.

Pieces are scanned on several threads. A `Scout` guesses where the first event of its piece begins, and reads plain
events from there on. The one `Scanner` reads what lies between the scouts' stretches. If that does not end where a
scout began, the guess was wrong, and the scanner reads the piece itself.
"""

from collections.abc import Iterator
from typing import Any

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.string import memchr, memcmp, memmove
from cython.cimports.zonestore.formats.chrome import _event as member
from cython.cimports.zonestore.formats.chrome._event import Event
from cython.cimports.zonestore.formats.chrome._rows import EventTables
from cython.cimports.zonestore.native._buffers import Buffer, Texts
from cython.cimports.zonestore.native._json import DECIMAL_COMMA, Lexer, Skim, past_space, skim_value

from zonestore.formats.chrome.batch import Scanned
from zonestore.model.warnings import Problem

MAX_EVENT_BYTES = cython.declare(int64_t, 128 << 20)
# A top-level value beyond this is passed over without being held.
MAX_HEADER_BYTES = cython.declare(int64_t, 4 << 20)
# Of the objects within one event's arguments that a scout tries.
MOST_GUESSES = cython.declare(cython.int, 256)

# Where the scanner stands.
AMONG_EVENTS = cython.declare(cython.int, 0)
AMONG_HEADERS = cython.declare(cython.int, 1)
IN_LONG_HEADER = cython.declare(cython.int, 2)
IN_DAMAGE = cython.declare(cython.int, 3)

# The first three are the bits of `Lexer.repairs`.
PROBLEMS = (
    Problem.INVALID_ESCAPE,
    Problem.BARE_VALUE,
    Problem.DECIMAL_COMMA,
    Problem.BROKEN_EVENT,
    Problem.EVENT_WITHOUT_TIME,
    Problem.EVENT_WITHOUT_PHASE,
)
BROKEN = cython.declare(cython.int, DECIMAL_COMMA << 1)
NO_TIME = cython.declare(cython.int, BROKEN << 1)
NO_PHASE = cython.declare(cython.int, BROKEN << 2)


class Scout:
    """It can be used for one piece after another."""

    def __init__(self, rows: EventTables, unescaped_names: bool) -> None:
        self.rows, self.event = rows, Event(unescaped_names)
        self.text, self.repaired = self.event.lexer.text, Buffer()

    def read_from(self, stream: Any, most: int64_t) -> int:
        """Takes the next piece of a file, and returns its size."""
        self.text.size = self.repaired.size = self.first = self.end = 0
        return self.text.read_from(stream, most)

    def scan(self) -> None:
        """It stops at anything but an event with a time, whose meaning may depend on what came before."""
        lexer: Lexer = self.event.lexer
        text: cython.p_uchar = lexer.start()
        at: cython.p_uchar = text
        following: cython.p_uchar = cython.NULL
        tries: cython.int
        with cython.nogil:
            for tries in range(MOST_GUESSES):
                at = cython.cast(cython.p_uchar, memchr(at, ord("{"), lexer.end - at))
                if not at:
                    break
                following = self.plain_event(at)
                if following:
                    self.first = at - text
                    break
                at += 1
            while following:
                self.end = following - text
                at = past_space(following)
                at = past_space(at + 1) if at[0] == ord(",") else at
                following = self.plain_event(at) if at[0] == ord("{") else cython.NULL

    def plain_event(self, at: cython.p_uchar) -> cython.p_uchar:
        self.event.lexer.clear_copies()
        end: cython.p_uchar = self.event.parse(at)
        if (
            not end
            or not is_whole(self.event)
            or self.event.fields[member.TRACE_EVENTS].text
            or end - at > MAX_EVENT_BYTES
        ):
            return cython.NULL
        problems: cython.int = self.event.lexer.repairs if self.rows.add(self.event.fields) else NO_TIME
        if problems:
            found: Repaired = Repaired(first=at - self.text.data, end=end - self.text.data, problems=problems)
            self.repaired.append(cython.address(found), cython.sizeof(Repaired))
        return end


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def is_whole(event: Event) -> cython.bint:
    if event.fields[member.PHASE].size != 1:
        return False
    return event.fields[member.TS].size > 0 or event.fields[member.PHASE].text[0] == ord("M")


class Scanner:
    """Each step returns the place where the next begins, or null if it needs more input to decide."""

    def __init__(self, rows: EventTables, unescaped_names: bool) -> None:
        self.rows, self.event = rows, Event(unescaped_names)
        self.lexer = self.event.lexer
        self.text, self.headers = self.lexer.text, Texts()

    def follow(self, scout: Scout) -> Scanned | None:
        """Takes the next piece of the file, or an empty one at its end. Returns the events that are next in order."""
        text: cython.p_uchar = scout.text.data
        done: int64_t = 0
        if scout.end and self.text.size <= scout.text.size:
            done = scout.first
            self.feed(text, done, True)
            if self.state == AMONG_EVENTS and not self.text.size:
                return self.adopt(scout)
        scout.rows.take()
        self.feed(text + done, scout.text.size - done, not scout.text.size)
        return self.rows.take()

    def adopt(self, scout: Scout) -> Any:
        finished = self.rows.take()
        self.rows, scout.rows = scout.rows, self.rows
        repaired: cython.pointer[Repaired] = cython.cast(cython.pointer[Repaired], scout.repaired.data)
        text: cython.p_uchar = scout.text.data
        at: int64_t
        for at in range(scout.repaired.size // cython.cast(int64_t, cython.sizeof(Repaired))):
            self.note_at(
                repaired[at].problems,
                text + repaired[at].first,
                text + repaired[at].end,
                self.offset + repaired[at].first - scout.first,
            )
        self.offset += scout.end - scout.first
        self.has_events, self.awaited = True, 0
        self.feed(text + scout.end, scout.text.size - scout.end, False)
        return finished

    def feed(self, piece: cython.p_uchar, size: int64_t, at_once: cython.bint) -> cython.int:
        self.text.append(piece, size)
        # Waiting for twice as much each time keeps the work on a long event linear.
        if not at_once and self.text.size < self.awaited:
            return 0
        at: cython.p_uchar = self.lexer.start()
        following: cython.p_uchar = at
        with cython.nogil:
            while following and following < self.lexer.end:
                following = self.step(at)
                at = following if following else at
            self.offset += at - self.text.data
            self.lexer.drop_before(at)
        self.awaited = min(2 * self.text.size, MAX_EVENT_BYTES + 1)
        return 0

    def is_cut(self) -> bool:
        """Whether the file ended where none may. A bare array need not be closed."""
        return self.text.size > 0 or (self.wrapped and self.state != IN_DAMAGE)

    def take_headers(self) -> list[bytes]:
        """The top-level members since the last call, each as `"key":value`."""
        return self.headers.take().to_pylist()

    def problems(self) -> Iterator[tuple[Problem, int, bytes, int]]:
        """Each kind of fault, its count, and the text and the offset of the first."""
        kind: cython.int
        for kind in range(len(PROBLEMS)):
            example: bytes = self.examples[kind][: self.example_sizes[kind]]
            yield PROBLEMS[kind], self.counts[kind], example, self.positions[kind]

    def note(self, problems: cython.int, first: cython.p_uchar, end: cython.p_uchar) -> cython.void:
        self.note_at(problems, first, end, self.offset + (first - self.text.data))

    def note_at(self, problems: cython.int, first: cython.p_uchar, end: cython.p_uchar, offset: int64_t) -> cython.void:
        kind: cython.int = 0
        while problems >> kind:
            if problems >> kind & 1:
                if self.counts[kind] == 0:
                    self.positions[kind] = offset
                    self.example_sizes[kind] = min(end - first, EXAMPLE_BYTES)
                    memmove(self.examples[kind], first, self.example_sizes[kind])
                self.counts[kind] += 1
            kind += 1

    def step(self, at: cython.p_uchar) -> cython.p_uchar:
        self.lexer.clear_copies()
        if self.state == IN_LONG_HEADER:
            return self.pass_header(at)
        if self.state == IN_DAMAGE:
            return self.pass_damage(at)
        if at[0] == ord(",") or past_space(at) > at:
            return past_space(at + 1)
        if self.state == AMONG_HEADERS:
            return self.header(at)
        if at[0] == ord("{"):
            return self.event_or_wrapper(at)
        if at[0] == ord("[") or at[0] == ord("]"):
            self.in_array = at[0] == ord("[")
            self.state = AMONG_HEADERS if self.wrapped and not self.in_array else AMONG_EVENTS
            return at + 1
        if at[0] == 0xEF and self.lexer.end - at < 3:
            return cython.NULL
        return at + 3 if memcmp(at, b"\xef\xbb\xbf", 3) == 0 else self.damaged(at)

    def event_or_wrapper(self, at: cython.p_uchar) -> cython.p_uchar:
        end: cython.p_uchar = self.event.parse(at)
        starved: cython.bint = not end and self.lexer.starved
        is_event: cython.bint = self.event.fields[member.PHASE].size > 0
        may_wrap: cython.bint = not (self.in_array or is_event or self.has_events)
        if self.event.fields[member.TRACE_EVENTS].text or (
            may_wrap and not end and (not starved or self.lexer.end - at > MAX_HEADER_BYTES)
        ):
            self.state, self.wrapped = AMONG_HEADERS, True
            return at + 1
        if not end:
            return cython.NULL if starved and self.lexer.end - at <= MAX_EVENT_BYTES else self.damaged(at)
        if end - at > MAX_EVENT_BYTES:
            self.note(BROKEN, at, end)
        elif is_event:
            self.has_events = True
            self.note(self.lexer.repairs if self.rows.add(self.event.fields) else NO_TIME, at, end)
        elif self.event.fields[member.TS].size:
            self.note(NO_PHASE, at, end)
            self.non_events += 1
        # XLA ends its list with `{}`, and sycl-prof with an event whose fields are all empty.
        elif past_space(at + 1)[0] != ord("}") and not self.event.fields[member.PHASE].text:
            self.non_events += 1
        return end

    def header(self, at: cython.p_uchar) -> cython.p_uchar:
        if at[0] == ord("}"):
            self.state, self.wrapped, self.in_array = AMONG_EVENTS, False, False
            return at + 1
        value: cython.p_uchar = self.lexer.key(at)
        if value and value[0] == ord("[") and memcmp(self.lexer.copies.data, b'"traceEvents":', 14) == 0:
            self.state, self.listed = AMONG_EVENTS, True
            return value
        if value and value[0] == ord('"') and memcmp(self.lexer.copies.data, b'"systemTraceEvents":', 20) == 0:
            self.system_trace_offset = self.offset + (value + 1 - self.text.data)
        end: cython.p_uchar = self.lexer.value(value, True) if value else value
        # A comma that ends the text may prove to be a decimal one.
        if end and end < self.lexer.end:
            self.note(self.lexer.repairs, at, end)
            if end - value <= MAX_HEADER_BYTES:
                self.headers.bytes.append(self.lexer.copies.data, self.lexer.out - self.lexer.copies.data)
                self.headers.end_row()
            return end
        if not end and not self.lexer.starved:
            return self.damaged(at)
        if self.lexer.end - (value if value else at) <= MAX_HEADER_BYTES:
            return cython.NULL
        self.state, self.skim = IN_LONG_HEADER, Skim(depth=0, deepest=0, in_string=False, escaped=False)
        return at

    def pass_header(self, at: cython.p_uchar) -> cython.p_uchar:
        at = skim_value(cython.address(self.skim), at, self.lexer.end)
        if at < self.lexer.end:
            self.state = AMONG_HEADERS
        return at

    def damaged(self, at: cython.p_uchar) -> cython.p_uchar:
        self.note(BROKEN, at, self.lexer.end)
        self.state, self.depth, self.previous = IN_DAMAGE, at[0] == ord("{"), at[0]
        return at + 1

    def pass_damage(self, at: cython.p_uchar) -> cython.p_uchar:
        """Quotes mean nothing here, so this looks for what reads as a whole event, or as the end of the list."""
        first: cython.p_uchar = at
        while at < self.lexer.end:
            if at[0] == ord("]") and self.depth == 0 and (self.previous == ord("}") or self.previous == ord(",")):
                self.state = AMONG_EVENTS
                return at
            if at[0] == ord("{"):
                self.lexer.clear_copies()
                if self.event.parse(at):
                    if is_whole(self.event):
                        self.state = AMONG_EVENTS
                        return at
                elif self.lexer.starved and self.lexer.end - at <= MAX_EVENT_BYTES:
                    # The next step tries again from here, with nothing passed twice.
                    return cython.NULL if at == first else at
            self.depth += (at[0] == ord("{")) - (at[0] == ord("}"))
            self.previous = at[0] if at[0] > ord(" ") else self.previous
            at += 1
        return at
