"""Keeps text from a trace from acting on the terminal or the spreadsheet that shows it."""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa

# C0 and C1 controls, line separators, and the marks that reorder text.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# Text that already starts with an apostrophe gets another, so that the guard can be taken off again.
FORMULA_START = r"['=+\-@\t\r]"


def printable(text: str) -> str:
    """The text with each control character written as an escape."""
    return _CONTROLS.sub(lambda control: ascii(control[0])[1:-1], text)


def is_unicode(text: str) -> bool:
    """Python holds bytes of a command line that are not UTF-8 as lone surrogates."""
    return not re.search(r"[\ud800-\udfff]", text)


def spreadsheet_safe(texts: "pa.Array") -> "pa.Array":
    """The texts with an apostrophe before each that a spreadsheet would run as a formula."""
    import pyarrow.compute as pc

    return pc.replace_substring_regex(texts, f"^{FORMULA_START}", r"'\0")


def ranges_text(numbers: Sequence[int], most: int | None = None) -> str:
    """Ascending numbers as in `3, 7..9`. Those past the `most` ranges are only counted."""
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    shown = ", ".join(str(run[0]) if len(run) == 1 else f"{run[0]}..{run[-1]}" for run in runs[:most])
    more = len(numbers) - sum(map(len, runs[:most]))
    return f"{shown} and {more:,} more" if more else shown
