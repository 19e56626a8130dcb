# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, operator"
"""Finds where a call begins. That can be anywhere in a line, for a blocking call leaves its own unfinished."""

import cython
from cython.cimports.zonestore.formats.sycl._openings import Form, Layer, Opening
from cython.cimports.zonestore.native.spans import (
    Span,
    ends,
    size,
    starts,
    take,
    take_digits,
    take_until,
    take_word,
)

MAX_THREAD_DIGITS = cython.declare(cython.int, 20)
MAX_LINE_DIGITS = cython.declare(cython.int, 9)
MAX_PATH_BYTES = cython.declare(cython.int, 4096)


def find_opening(line: Span, opening: cython.pointer[Opening]) -> cython.bint:
    rest: Span = line
    while rest.at < rest.end:
        if rest.at[0] == ord("[") or rest.at[0] == ord("-") or rest.at[0] == ord("<"):
            opening.whole = opening.thread = opening.file = Span(rest.at, rest.at)
            opening.line = 0
            if match_tag(rest, opening) or match_arrow(Span(line.at, rest.at), rest, opening):
                return True
        rest.at += 1
    return False


def is_function(name: Span, layer: Layer) -> cython.bint:
    """Tells `piQueueFinish` from a program's own `pivot`."""
    if layer == Layer.L0 or layer == Layer.CU:
        return size(name) > 2 and starts(name, b"ze" if layer == Layer.L0 else b"cu")
    rest: cython.pointer[Span] = cython.address(name)
    prefixed: cython.bint = take(rest, b"ur" if layer == Layer.UR else b"pi")
    if layer == Layer.PI and not take(rest, b"ext"):
        take(rest, b"cl")
    return prefixed and size(name) > 0 and ord("A") <= name.at[0] <= ord("Z")


@cython.cfunc
@cython.exceptval(check=False)
def match_tag(text: Span, opening: cython.pointer[Opening]) -> cython.bint:
    rest: cython.pointer[Span] = cython.address(text)
    if take(rest, b"[PI"):
        opening.layer = Layer.PI
    elif take(rest, b"[UR"):
        opening.layer = Layer.UR
    elif take(rest, b"[L0"):
        opening.layer = Layer.L0
    elif take(rest, b"[CU"):
        opening.layer = Layer.CU
    else:
        return False
    if take(rest, b":TID "):
        return match_header(text, opening)
    if not take(rest, b"] "):
        return False
    opening.form, opening.name = Form.TAGGED, take_word(rest)
    opened: cython.bint = take(rest, b"(")
    opening.whole.end = text.at
    return opened and is_function(opening.name, opening.layer)


@cython.cfunc
@cython.exceptval(check=False)
def match_header(text: Span, opening: cython.pointer[Opening]) -> cython.bint:
    rest: cython.pointer[Span] = cython.address(text)
    opening.form, opening.thread = Form.HEADER, take_digits(rest)
    if not (0 < size(opening.thread) <= MAX_THREAD_DIGITS and take(rest, b":")):
        return False
    text.end = text.at + min(size(text), MAX_PATH_BYTES)
    opening.file.at = text.at
    # The file may hold colons itself.
    while size(text):
        opening.file.end = take_until(rest, b":").end
        digits: Span = take_digits(rest) if take(rest, b":") else text
        if size(digits) and take(rest, b"]"):
            while 0 < size(digits) <= MAX_LINE_DIGITS:
                opening.line = 10 * opening.line + digits.at[0] - ord("0")
                digits.at += 1
            opening.whole.end = text.at
            return True
    return False


@cython.cfunc
@cython.exceptval(check=False)
def match_arrow(before: Span, text: Span, opening: cython.pointer[Opening]) -> cython.bint:
    rest: cython.pointer[Span] = cython.address(text)
    opening.form = Form.RETURN if starts(text, b"<") else Form.ARROW
    # `PI --->`, `UR --->` and `UR <---` are an adapter's notes on its own insides.
    if not (take(rest, b"---> ") or take(rest, b"<--- ")) or ends(before, b"PI ") or ends(before, b"UR "):
        return False
    opening.name = take_word(rest)
    if opening.form == Form.ARROW and ends(before, b"ZE ") and is_function(opening.name, Layer.L0):
        return take(rest, b"(") and match_source(text, opening)
    opening.layer = Layer.PI if starts(opening.name, b"pi") else Layer.UR
    if not is_function(opening.name, opening.layer):
        return False
    opened: cython.bint = take(rest, b"(")
    opening.whole.end = text.at
    if opening.form == Form.RETURN:
        return opened and opening.layer == Layer.UR
    if opened or opening.layer == Layer.PI:
        return opened
    # The one-line form prints the name before the call and the rest after it, so other output may be glued on.
    if starts(text, b" ---> ") and (ends(opening.name, b"ZE") or ends(opening.name, b"UR")):
        opening.name.end -= 2
        opening.whole.end -= 2
        return True
    return not size(text) or starts(text, b"---> ") or starts(text, b"   ---> ") or starts(text, b"   <--- ")


@cython.cfunc
@cython.exceptval(check=False)
def match_source(text: Span, opening: cython.pointer[Opening]) -> cython.bint:
    """`ZE_DEBUG` prints a call as it stands in the adapter's source."""
    opening.form, opening.layer, opening.source = Form.DEBUG, Layer.L0, text
    depth: cython.Py_ssize_t = 1
    while size(text) and depth:
        depth += (text.at[0] == ord("(")) - (text.at[0] == ord(")"))
        text.at += 1
    opening.source.end = text.at - (depth == 0)
    opening.whole = Span(opening.whole.at - 3, text.at)
    return True
