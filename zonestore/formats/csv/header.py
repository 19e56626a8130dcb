"""The lines at the top of a CSV file that could be its header. A title may stand above the real one."""

import codecs
import csv
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

_SEPARATORS = ",;\t|"
_JSON = re.compile(r'\s*(?:\{\s*(?:["}]|$)|\[\s*(?:[\[{"]|$))')
_LINES_SEARCHED = 20
_BYTES_SEARCHED = 1 << 16


class Header(NamedTuple):
    titles: list[str]
    separator: str
    # Counted from 1.
    line: int
    # The offset of the first byte after its line end.
    end: int


def possible_headers(head: bytes) -> Iterator[Header]:
    """Each line that is not blank, split at its most frequent separator. JSON or binary data ends the search."""
    lines = re.finditer(rb"([^\r\n]*)(?:\r\n?|\n|$)", head[: _BYTES_SEARCHED + 1])
    for number, line in enumerate(islice(lines, _LINES_SEARCHED), 1):
        text = line[1].removeprefix(codecs.BOM_UTF8).decode(errors="replace")
        if "\0" in text or _JSON.match(text) or line.end() > _BYTES_SEARCHED:
            return
        if text.strip():
            separator = max(_SEPARATORS, key=text.count)
            yield Header(fields_of(text, separator), separator, number, line.end())


def fields_of(row: str, separator: str) -> list[str]:
    return next(csv.reader([row], delimiter=separator, skipinitialspace=True), [])
