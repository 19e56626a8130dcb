# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, operator"
"""Reads a log line by line: openings, arguments and results. What matches no form is the program's own output."""

import cython
from cython.cimports.libc.stdint import uint8_t
from cython.cimports.zonestore.formats.sycl._arguments import Style, take_member_name
from cython.cimports.zonestore.formats.sycl._calls import Call, Calls, Label
from cython.cimports.zonestore.formats.sycl._openings import Form, Layer, Opening, find_opening, is_function
from cython.cimports.zonestore.native.spans import (
    Span,
    ends,
    equals,
    is_integer,
    is_word,
    size,
    starts,
    stripped,
    take,
    take_until,
    take_word,
)

from zonestore.model.warnings import Problem


@cython.final
@cython.cclass
class Scanner:
    calls: Calls
    # A verbose header whose function is named on a later line.
    announced: cython.bint
    header: Label
    header_thread: bytes
    # The call whose arguments are being listed, one a line.
    listing: Call
    # The UR call whose arguments hold a line end, and how many parentheses are open in them.
    unfinished: Call
    parentheses: cython.Py_ssize_t

    def __init__(self, calls: Calls) -> None:
        self.calls = calls

    def feed(self, lines: cython.const[uint8_t][::1]) -> None:
        if not lines.shape[0]:
            return
        text: Span = Span(cython.address(lines[0]), cython.address(lines[0]) + lines.shape[0])
        while text.at < text.end:
            line: Span = text
            while text.at < text.end and text.at[0] != ord("\n") and text.at[0] != ord("\r"):
                text.at += 1
            line.end = text.at
            take(cython.address(text), b"\r")
            take(cython.address(text), b"\n")
            self.calls.line_number += 1
            self.read_line(line)

    def finish(self) -> None:
        if self.announced:
            self.calls.report.warn(Problem.TRUNCATED, position=f"line {self.calls.line_number}")
        self.calls.finish()

    @cython.cfunc
    def read_line(self, line: Span) -> cython.int:
        opening = cython.declare(Opening)
        line.end = stripped(line).end
        while find_opening(line, cython.address(opening)):
            self.read_text(Span(line.at, opening.whole.at))
            self.listing = self.unfinished = None
            if opening.form != Form.RETURN:
                self.read_opening(opening)
            elif not self.calls.resume(opening.name):
                return self.calls.warn(Problem.END_WITHOUT_BEGIN, opening.name)
            line.at = opening.whole.end
            if opening.layer == Layer.UR and opening.form != Form.TAGGED and size(line) and ends(opening.whole, b"("):
                self.unfinished, self.parentheses = self.calls.latest(), 1
        return self.read_text(line)

    @cython.cfunc
    def read_opening(self, opening: Opening) -> cython.int:
        label: Label = Label(layer=opening.layer, name=-1, status=-1, file=-1, line=opening.line)
        if opening.form == Form.HEADER:
            if size(opening.file) and not equals(opening.file, b"<unknown>"):
                label.file = self.calls.word(opening.file)
            self.announced, self.header = True, label
            self.header_thread = opening.thread.at[: size(opening.thread)]
            return 0
        label.name = self.calls.word(opening.name)
        if opening.form != Form.DEBUG:
            return self.begin(label, opening.thread, Style.TYPED if opening.form == Form.ARROW else Style.NAMED)
        self.calls.add_text(self.calls.begin(label, opening.thread, Style.SOURCE), opening.source)
        return self.calls.end(True, Span(opening.whole.at, opening.whole.at))

    @cython.cfunc
    def begin(self, label: Label, thread: Span, style: Style) -> cython.int:
        if label.layer == Layer.UR:
            self.calls.begin(label, thread, Style.MEMBERS)
        else:
            self.listing = self.calls.begin(label, thread, style)
        return 0

    @cython.cfunc
    def read_text(self, text: Span) -> cython.int:
        """Reads a line, or the part of one that is no opening."""
        take(cython.address(text), b"*  ")
        bare: Span = stripped(text)
        if not size(bare) or self.read_result(text) or self.read_name(bare) or self.read_members(bare):
            return 0
        rest: cython.pointer[Span] = cython.address(bare)
        if starts(bare, b"[out]"):
            self.calls.add_output(bare)
        elif take(rest, b"Error ("):
            status: Span = take_word(rest)
            if take(rest, b") in "):
                self.calls.fail(take_word(rest), status)
        elif starts(bare, b")") or starts(bare, b"[SYCL]"):
            self.listing = None
        elif self.listing is not None and bare.at > text.at and is_argument(bare, self.listing.style):
            self.calls.add_text(self.listing, bare)
        return 0

    @cython.cfunc
    def read_name(self, text: Span) -> cython.bint:
        """The line after a verbose header."""
        if not self.announced or not ends(text, b"("):
            return False
        name: Span = last_word(Span(text.at, text.end - 1))
        if not is_function(name, cython.cast(Layer, self.header.layer)):
            return False
        self.announced, self.header.name = False, self.calls.word(name)
        thread: cython.p_uchar = self.header_thread
        self.begin(self.header, Span(thread, thread + len(self.header_thread)), Style.NAMED)
        return True

    @cython.cfunc
    def read_result(self, text: Span) -> cython.bint:
        rest: cython.pointer[Span] = cython.address(text)
        bracketed: cython.bint = take(rest, b")") or take(rest, b"}")
        take(rest, b" ")
        if not take(rest, b"--->"):
            return False
        text = stripped(text)
        take(rest, b"pi_result :")
        status: Span = stripped(take_until(rest, b" ("))
        status.end -= ends(status, b";")
        if not size(status) or not (bracketed or is_integer(status) or is_constant(status)):
            return False
        in_backend: cython.bint = starts(status, b"ZE_") or starts(status, b"CUDA_") or equals(status, b"UNKNOWN ERROR")
        self.listing = self.unfinished = None
        if not self.calls.end(in_backend, status) and (bracketed or in_backend or is_plugin_status(status)):
            self.calls.warn(Problem.END_WITHOUT_BEGIN, status)
        return True

    @cython.cfunc
    def read_members(self, text: Span) -> cython.bint:
        """UR arguments, which are printed once the call returns, and the ` -> STATUS;` that may follow them."""
        call: Call = self.unfinished
        if call is None:
            if take(cython.address(text), b"}") or take(cython.address(text), b"("):
                text = stripped(text)
            probe: Span = text
            if not size(take_member_name(cython.address(probe))) and not starts(text, b") -> "):
                return False
            call, self.parentheses = self.calls.latest(), 1
            if call is None or call.style != Style.MEMBERS:
                return False
            call.arguments.size = 0
        status: Span = last_word(Span(text.at, text.end - ends(text, b";")))
        if starts(status, b"UR_") and ends(Span(text.at, status.at), b") -> "):
            self.unfinished = None
            self.calls.add_text(call, Span(text.at, status.at - 4))
            return self.calls.end(False, status)
        self.calls.add_text(call, text)
        closed: cython.bint = ends(text, b")")
        while text.at < text.end:
            self.parentheses += (text.at[0] == ord("(")) - (text.at[0] == ord(")"))
            text.at += 1
        self.unfinished = call if self.parentheses > 0 or not closed else None
        return True


@cython.cfunc
def is_argument(text: Span, style: Style) -> cython.bint:
    rest: cython.pointer[Span] = cython.address(text)
    if style == Style.NAMED:
        return size(take_word(rest)) > 0 and take(rest, b":")
    return starts(text, b"<") or (size(take_until(rest, b" :")) > 0 and size(text) > 0)


@cython.cfunc
def is_plugin_status(text: Span) -> cython.bint:
    return starts(text, b"PI_") or starts(text, b"UR_")


@cython.cfunc
def is_constant(text: Span) -> cython.bint:
    """Tells a status from the rest of a program's own `---> done`."""
    if starts(text, b"UNKNOWN ") or equals(text, b"unknown enumerator"):
        return True
    prefixed: cython.bint = is_plugin_status(text) or starts(text, b"ZE_") or starts(text, b"CUDA_")
    return prefixed and size(last_word(text)) == size(text)


@cython.cfunc
def last_word(text: Span) -> Span:
    word: Span = Span(text.end, text.end)
    while word.at > text.at and is_word((word.at - 1)[0]):
        word.at -= 1
    return word
