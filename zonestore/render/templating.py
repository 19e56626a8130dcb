"""Fills the templates of pages and pictures."""

import re
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from zonestore.render import units
from zonestore.runtime.text import printable

# XML allows neither of these, even escaped.
_NONCHARACTERS = re.compile("[\ufffe\uffff]")


def fill(template: str, **variables: Any) -> str:
    """Every value is escaped and made printable, unless it is `Markup`."""
    return _environment().get_template(template).render(variables)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"duration": units.duration, "thousands": units.count}
    return environment


def _shown(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, str) and not isinstance(value, Markup):
        return _NONCHARACTERS.sub("\N{REPLACEMENT CHARACTER}", printable(value))
    return value
