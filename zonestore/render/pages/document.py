"""Puts a template, the styles, the scripts and a page's data into one HTML document."""

import base64
import gzip
import json
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from importlib.resources import files
from typing import Any

from markupsafe import Markup

from zonestore.model.warnings import TraceWarning
from zonestore.render.names import shorten
from zonestore.render.pages.modules import modules
from zonestore.render.templating import fill
from zonestore.runtime.text import printable

_STYLES = ("page.css", "table.css", "charts.css", "timeline.css")
_LONGEST_NAME = 5000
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
        labels = [shorten((name for name in self._positions if len(name) > cells), cells) for cells in _LABEL_CELLS]
        return [[_full(name), *(of[name] for of in labels if name in of)] for name in self._positions]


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


def _full(name: str) -> str:
    more = len(name) - _LONGEST_NAME
    return printable(name[:_LONGEST_NAME]) + (f"… and {more:,} more characters" if more > 0 else "")
