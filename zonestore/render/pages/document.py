"""Puts a template, the styles, the scripts and a page's data into one HTML document."""

import base64
import gzip
import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from importlib.resources import files
from typing import Any

from markupsafe import Markup

from zonestore.model.warnings import TraceWarning
from zonestore.render.names import shorten
from zonestore.render.templating import fill
from zonestore.runtime.text import printable

_STYLES = ("page.css", "table.css", "charts.css")
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(\w+)\.js";\n', re.MULTILINE)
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
    **variables: Any,
) -> str:
    """The page that the script `entry` draws. `sections` gives the heading for each view's id."""
    script = "\n".join(_modules(entry, {}).values())
    library = (files("xstatic.pkg.d3") / "data" / "d3.js").read_text("utf-8") if "d3." in script else ""
    packed = json.dumps({**data, "names": names.forms()}, separators=(",", ":"), allow_nan=False).encode()
    hashes = (base64.b64encode(hashlib.sha256(code.encode()).digest()).decode() for code in (library, script))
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
        styles=Markup("\n".join(_asset("styles", name) for name in _STYLES)),
        library=Markup(library),
        script=Markup(script),
        script_hashes=Markup(" ".join(f"'sha256-{digest}'" for digest in hashes)),
        **variables,
    )


def _asset(folder: str, name: str) -> str:
    return (files(__package__) / folder / name).read_text("utf-8")


def _modules(name: str, found: dict[str, str]) -> dict[str, str]:
    """A script after all that it imports. They share one scope, as the modules of one file cannot import each other."""
    if name not in found:
        source = _asset("scripts", f"{name}.js")
        for imported in _IMPORT.findall(source):
            _modules(imported, found)
        found[name] = _IMPORT.sub("", source)
    return found


def _full(name: str) -> str:
    more = len(name) - _LONGEST_NAME
    return printable(name[:_LONGEST_NAME]) + (f"… and {more:,} more characters" if more > 0 else "")
