"""Judges a last row that has no line end. Editors save such rows, and a cut leaves one."""

import re
from collections.abc import Sequence
from enum import Enum, auto

from zonestore.formats.table.columns import recognise
from zonestore.formats.table.writers import FLAT_COLUMNS

_NUMBER = re.compile(r"[-+]?\d+(?:[.,]\d*)?")
# A last time counts as cut if it is shorter than all those above it, and either there are many of them, or they are
# all of one length and wide.
_MANY_ROWS = 8
_WIDE_CHARACTERS = 4


class Ending(Enum):
    WHOLE = auto()
    CUT = auto()
    UNKNOWN = auto()


def ending_of(titles: Sequence[str], above: Sequence[Sequence[str]], last: Sequence[str]) -> Ending:
    """`above` has some of the rows before the last."""
    names = recognise(titles).names
    times: dict[str, int] = {name: names.index(name) for name in ("start", "duration", "end") if name in names}
    at = len(last) - 1
    rows = [row for row in above if len(row) > at]
    if not any(cell.strip() for cell in last) or at >= len(titles) or list(last) == list(titles):
        return Ending.WHOLE
    # Editors drop empty fields at the end of rows. But they keep names and times, and treat all rows alike.
    is_needed = at < max(names.index("name"), *times.values())
    is_export = list(titles[: len(FLAT_COLUMNS)]) == FLAT_COLUMNS
    if at < len(titles) - 1 and (is_needed or len(rows) >= _MANY_ROWS or is_export):
        return Ending.CUT if all(len(row) == len(titles) for row in above) else Ending.UNKNOWN
    cell, others = last[at].strip(), [row[at].strip() for row in rows]
    if at not in times.values() or (cell and not _NUMBER.fullmatch(cell)):
        # Our own exports end in a line end, unless an editor has saved them since.
        return Ending.UNKNOWN if at < len(titles) - 1 or is_export or _NUMBER.fullmatch(cell) else Ending.WHOLE
    if at == times.get("end") and _ends_before_its_start(titles, times, last):
        return Ending.CUT
    widths = {len(other) for other in others}
    is_regular = len(others) >= _MANY_ROWS or (len(others) > 1 and len(widths) == 1 and min(widths) >= _WIDE_CHARACTERS)
    return Ending.CUT if is_regular and len(cell) < min(widths) else Ending.UNKNOWN


def _ends_before_its_start(titles: Sequence[str], times: dict[str, int], row: Sequence[str]) -> bool:
    units = recognise(titles).times
    start, end = (row[times[name]].strip().replace(",", ".") for name in ("start", "end"))
    comparable = units["start"].unit_ns == units["end"].unit_ns and _NUMBER.fullmatch(start) and _NUMBER.fullmatch(end)
    return bool(comparable) and float(end) < float(start)
