"""Puts a template, the styles, the scripts and a page's data into one HTML document."""

import base64
import gzip
import json
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from importlib.resources import files
from typing import Any

import numpy as np
from markupsafe import Markup

from zonestore.model.warnings import TraceWarning
from zonestore.render.names import LONGEST_READ, shorten
from zonestore.render.pages.modules import modules
from zonestore.render.templating import fill
from zonestore.runtime.text import printable

_STYLES = ("page.css", "table.css", "charts.css", "timeline.css")
_LONGEST_NAME = 5000
# Of all names together. Past this, the longest are cut further, though never to less than a label.
MOST_CHARACTERS = 20_000_000
_LABEL_CELLS = (110, 52)
_MOST_WARNINGS = 200


class NameTable:
    """The texts of a page's data, each stored once and referred to by its position."""

    def __init__(self) -> None:
        self._positions: dict[str, int] = {}

    def __call__(self, name: str | None) -> int | None:
        return None if name is None else self._positions.setdefault(name, len(self._positions))

    def forms(self) -> list[list[str]]:
        """Each name in full, followed by a label for each of `_LABEL_CELLS` that it exceeds."""
        names, longest = self._positions, self._longest()
        labels = [shorten((name for name in names if len(name) > cells), cells, longest) for cells in _LABEL_CELLS]
        longest = min(longest, _LONGEST_NAME)
        return [[_full(name, longest), *(of[name] for of in labels if name in of)] for name in names]

    def _longest(self) -> int:
        """How many characters of each name there is room for."""
        lengths, choices = np.fromiter(map(len, self._positions), np.int64), range(_LABEL_CELLS[0], LONGEST_READ + 1)
        fitting = bisect_right(choices, MOST_CHARACTERS, key=lambda longest: np.minimum(lengths, longest).sum())
        return choices[max(fitting - 1, 0)]


def document(
    template: str,
    entry: str,
    title: str,
    data: Mapping[str, Any],
    names: NameTable,
    *,
    sections: Mapping[str, str] | None = None,
    warnings: Iterable[TraceWarning] = (),
    remarks: Iterable[str] = (),
    is_served: bool = False,
    **variables: Any,
) -> str:
    """The page that the module `entry` draws. `sections` gives the heading for each view's id."""
    packed = json.dumps({**data, "names": names.forms()}, separators=(",", ":"), allow_nan=False).encode()
    problems = [*map(str, warnings)]
    if (more := len(problems) - _MOST_WARNINGS) > 0:
        problems[_MOST_WARNINGS:] = [f"{more:,} more, which “zonestore info --format json” lists"]
    return fill(
        f"pages/templates/{template}",
        title=title,
        version=version("zonestore"),
        sections=sections or {},
        warnings=problems,
        remarks=remarks,
        data=base64.b64encode(gzip.compress(packed, 6, mtime=0)).decode(),
        styles=Markup("\n".join((files(__package__) / "styles" / name).read_text("utf-8") for name in _STYLES)),
        modules=modules(entry),
        policies=modules(entry).policies(is_served=is_served),
        entry=entry,
        **variables,
    )


def _full(name: str, longest: int) -> str:
    more = len(name) - longest
    return printable(name[:longest]) + (f"… and {more:,} more characters" if more > 0 else "")
