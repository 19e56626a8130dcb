"""The column `args.KEY`: one value from each zone's arguments."""

import json
import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from zonestore.model.zone_event import TEXT
from zonestore.runtime.dataframes import require_polars

PREFIX = "args."
_STEP = re.compile(r"(?P<key>.*?)(?P<indexes>(?:\[-?\d{1,9}\])*)", re.DOTALL)


def argument(args: pa.Array, path: str) -> pa.Array:
    """The value as text. Dots lead into objects and `[0]` into lists, unless an object has just that key."""
    import polars as pl

    require_polars()
    if "'" in path and '"' in path:
        return pa.nulls(len(args), TEXT)
    quote = '"' if "'" in path else "'"

    def step(text: str) -> str:
        parts = _STEP.fullmatch(text)
        assert parts
        return f"[{quote}{parts['key']}{quote}]{parts['indexes']}"

    readings = f"[{quote}{path}{quote}]", step(path), "".join(map(step, path.split(".")))
    found = [pl.lit(pl.Series(args)).str.json_path_match(f"${reading}") for reading in dict.fromkeys(readings)]
    return pl.select(pl.coalesce(found)).to_series().to_arrow().cast(TEXT)


def paths_in(args: str) -> Iterator[str]:
    """The paths that one zone's arguments have, two levels deep."""
    try:
        members: dict[str, Any] = json.loads(args, parse_int=str)
    except (ValueError, RecursionError):
        return
    for key, value in members.items():
        yield key
        if isinstance(value, dict):
            yield from (f"{key}.{inner}" for inner in value)
        elif isinstance(value, list) and value:
            yield f"{key}[0]"
