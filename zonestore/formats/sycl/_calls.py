# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, operator"
"""Keeps the open calls of a log, and decides which one a result or a nested call belongs to."""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t
from cython.cimports.zonestore.formats.sycl._arguments import Style, append_arguments
from cython.cimports.zonestore.formats.sycl._calls import Label
from cython.cimports.zonestore.formats.sycl._openings import Layer
from cython.cimports.zonestore.native._buffers import Buffer, Interner, Texts
from cython.cimports.zonestore.native.spans import Span, size

from zonestore.model import times
from zonestore.model.warnings import Problem

OPEN = cython.declare(int64_t, times.OPEN)
# A thread has one open call a layer, so only a log that lost its results comes near this.
MAX_OPEN = cython.declare(cython.int, 4096)
MAX_ARGUMENT_BYTES = cython.declare(cython.int, 1 << 18)
# `[out]` and `Error` lines follow their call's end, so this many calls stay in reach after it.
RECENT = cython.declare(cython.int, 32)
# Threads interleave, so a nested call sorts by its caller's sequence, with its own rank in the low bits.
RANK_BITS = cython.declare(cython.int, 24)

Row = cython.struct(place=int64_t, duration=int64_t, sequence=int64_t, thread=int64_t, label=int64_t, depth=int64_t)
ROW = np.dtype([(name, "i8") for name in ("place", "duration", "sequence", "thread", "label", "depth")])
LABEL = np.dtype([(name, "i4") for name in ("layer", "name", "status", "file", "line")])


class Call:
    """A call that is open, or has only just returned."""


class Calls:
    def __init__(self, report: object) -> None:
        self.report = report
        self.count = 0
        self.words, self.threads, self.labels = Interner(), Interner(), Interner()
        self.plugin: list[Call] = []
        self.backend: list[Call] = []
        self.returned: list[Call] = []
        self.rows, self.json = Buffer(), Texts()

    def take(self) -> tuple[Any, Any]:
        """The calls written since last time, as an array of `ROW`, and their JSON."""
        return self.rows.take(ROW), self.json.take(empty_is_null=True)

    def label_rows(self) -> Any:
        return self.labels.texts.bytes.copy(LABEL)

    def word(self, text: Span) -> int32_t:
        return self.words.intern(text.at, size(text))

    def begin(self, label: Label, thread: Span, style: Style) -> Call:
        call: Call = Call.__new__(Call)
        call.label, call.style, call.arguments = label, style, Buffer.__new__(Buffer)
        call.sequence, call.place = self.count, self.count << RANK_BITS
        self.count += 1
        call.thread = self.threads.intern(thread.at, size(thread)) if size(thread) else -1
        in_backend: cython.bint = label.layer == Layer.L0 or label.layer == Layer.CU
        caller: Call | None = self.caller(call.thread) if in_backend else None
        if caller is not None:
            caller.children += 1
            call.place = caller.place + min(caller.children, (1 << RANK_BITS) - 1)
            call.thread, call.depth = caller.thread, 1
        elif call.thread < 0:
            call.thread = self.threads.intern(thread.at, 0)
        stack: list[Call] = self.backend if in_backend else self.plugin
        if len(stack) == MAX_OPEN:
            self.report.warn(Problem.TOO_MANY_OPEN_CALLS, position=f"line {self.line_number}")
            self.write(stack.pop(0), OPEN)
        stack.append(call)
        return call

    def caller(self, thread: int32_t) -> Call | None:
        """The latest open PI or UR call of a thread, or of any for -1."""
        call: Call
        for call in reversed(self.plugin):
            if thread < 0 or call.thread == thread:
                return call
        return None

    def latest(self) -> Call | None:
        return self.caller(-1)

    def resume(self, name: Span) -> cython.bint:
        """Makes the latest open call of this name the next to end."""
        word: int32_t = self.word(name)
        index: cython.Py_ssize_t
        for index in range(len(self.plugin) - 1, -1, -1):
            call: Call = self.plugin[index]
            if call.label.name == word:
                self.plugin.append(self.plugin.pop(index))
                return True
        return False

    def end(self, in_backend: cython.bint, status: Span) -> cython.bint:
        """Results name no thread, so one ends the latest open call of its layer."""
        stack: list[Call] = self.backend if in_backend else self.plugin
        if not stack:
            return False
        call: Call = stack.pop()
        call.label.status = self.word(status) if size(status) else -1
        self.returned.append(call)
        if len(self.returned) > RECENT:
            self.write(self.returned.pop(0), 0)
        return True

    def fail(self, name: Span, status: Span) -> cython.int:
        """Gives a status to the latest call of this name that was printed without one."""
        word: int32_t = self.word(name)
        call: Call
        for call in reversed(self.returned):
            if call.label.name == word and call.label.status < 0:
                call.label.status = self.word(status)
                break
        return 0

    def add_output(self, text: Span) -> cython.int:
        call: Call
        for call in reversed(self.returned):
            if call.style == Style.TYPED:
                return self.add_text(call, text)
        return 0

    def add_text(self, call: Call, text: Span) -> cython.int:
        """Adds a line to a call's arguments."""
        if call.shortened:
            return 0
        if call.arguments.size + size(text) > MAX_ARGUMENT_BYTES:
            self.warn(Problem.LONG_ARGUMENTS, text)
            call.shortened = True
            text.end = text.at + max(MAX_ARGUMENT_BYTES - call.arguments.size, 0)
        call.arguments.append(text.at, size(text))
        return call.arguments.append_byte(ord("\n"))

    def warn(self, problem: object, example: Span) -> cython.int:
        text = example.at[: min(size(example), 200)].decode(errors="replace")
        self.report.warn(problem, example=text, position=f"line {self.line_number}")
        return 0

    def write(self, call: Call, duration: int64_t) -> cython.int:
        label: int32_t = self.labels.intern(cython.address(call.label), cython.sizeof(Label))
        row: Row = Row(
            place=call.place,
            duration=duration,
            sequence=call.sequence,
            thread=call.thread,
            label=label,
            depth=call.depth,
        )
        self.rows.append(cython.address(row), cython.sizeof(Row))
        text: Span = Span(call.arguments.data, call.arguments.data + call.arguments.size)
        append_arguments(self.json.bytes, text, call.style)
        return self.json.end_row()

    def finish(self) -> cython.int:
        for call in self.returned:
            self.write(call, 0)
        for call in self.plugin + self.backend:
            self.write(call, OPEN)
        return 0
