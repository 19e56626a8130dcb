# mypy: disable-error-code="valid-type, untyped-decorator"
"""Finds where a JSON array or object ends, and turns its elements into lines on the way."""

import cython
from cython.cimports.libc.stdint import int64_t, uint8_t


@cython.cclass
class Brackets:
    """Starts just inside the opening bracket, and can go on where a piece of the text ended."""

    depth = cython.declare(int64_t, visibility="readonly")
    deepest = cython.declare(int64_t, visibility="readonly")
    commas = cython.declare(int64_t, visibility="readonly")
    in_string: cython.bint
    escaped: cython.bint

    def scan(self, text: uint8_t[::1], at: int64_t) -> int:
        """The position of the closing bracket, or else the end of the text.

        The commas between elements become the only line feeds outside strings.
        """
        end: int64_t = text.shape[0]
        byte: uint8_t
        with cython.nogil:
            while at < end:
                byte = text[at]
                if byte == ord("\n"):
                    text[at] = ord("\t")
                if self.escaped:
                    self.escaped = False
                elif byte == ord('"'):
                    self.in_string = not self.in_string
                elif self.in_string:
                    self.escaped = byte == ord("\\")
                elif byte == ord("{") or byte == ord("["):
                    self.depth += 1
                    self.deepest = max(self.deepest, self.depth)
                elif byte == ord("}") or byte == ord("]"):
                    if self.depth == 0:
                        break
                    self.depth -= 1
                elif byte == ord(",") and self.depth == 0:
                    text[at] = ord("\n")
                    self.commas += 1
                at += 1
        return at
