"""The command line that asks a question of the same trace and the same zones again."""

import glob
import os
import shlex
from collections.abc import Iterator, Sequence
from os.path import commonprefix

from zonestore.query.dataset import Inputs
from zonestore.query.selection import AMONG, Condition, Selection
from zonestore.render import units

_Option = tuple[str, str | None]

_NAMED = ("kind", "context", "track", "name", "category", "role", "rank", "host")
_OF_DURATION = {">": "longer-than", "<": "shorter-than"}
_MOST_PATHS = 4


def command_line(words: Sequence[str], inputs: Inputs, selection: Selection) -> str | None:
    """`words` are the command and its own options. None if a command line cannot name the inputs or the zones."""
    filters = list(_filters(selection))
    if not inputs.typed or None in filters:
        return None
    line = ["zonestore", words[0], *_paths(inputs.typed), *words[1:]]
    for name, value in filter(None, [*filters, *inputs.options]):
        # A value that begins with a hyphen would be taken for an option.
        line += [f"--{name}"] if value is None else [f"--{name}={value}"] if value[:1] == "-" else [f"--{name}", value]
    return shlex.join(line)


def _paths(typed: Sequence[str]) -> list[str]:
    """A pattern in place of many paths that a shell has expanded, if it finds just those."""
    paths = [os.path.join(os.curdir, path) if path.startswith("-") else path for path in typed]  # noqa: PTH118
    if len(paths) <= _MOST_PATHS:
        return paths
    first = commonprefix(paths)  # noqa: RUF071
    last = commonprefix([path[len(first) :][::-1] for path in paths])[::-1]  # noqa: RUF071
    pattern = f"{glob.escape(first)}*{glob.escape(last)}"
    return [pattern] if sorted(glob.glob(pattern)) == sorted(paths) else paths  # noqa: PTH207


def _filters(selection: Selection) -> Iterator[_Option | None]:
    """With None for each that has no option."""
    yield from [None] * (len(selection.expressions) + len(selection.during[1:]))
    used: set[str] = set()
    for condition in selection.conditions:
        yield from _condition(condition, used)
    for caller in selection.under:
        name = "not-under" if caller.is_excluded else "under" if caller.pattern is None else "under-match"
        values = caller.names if caller.pattern is None else [caller.pattern]
        yield from [None] if name in used else ((name, value) for value in values)
        used.add(name)
    yield from (("since", units.typed_duration(ns)) for ns in sorted(selection.since_ns)[-1:])
    yield from (("until", units.typed_duration(ns)) for ns in sorted(selection.until_ns)[:1])
    yield from (("during", name) for names in selection.during for name in names)
    # A finding's own frame is one of those that the user chose.
    for frames in selection.frames[-1:]:
        yield "frame", ",".join(str(first) if first == last else f"{first}..{last}" for first, last in frames.ranges)
    yield from (("frame-set", name) for name in selection.frame_sets[-1:])
    yield from (("of", layer) for layer in selection.layers[:1])


def _condition(condition: Condition, used: set[str]) -> Iterator[_Option | None]:
    """To repeat an option means any of its values, so a second test of a column takes `--where`."""
    column, operator, value = condition.column, condition.operator, condition.value
    is_listed = operator in ("in", "has")
    name = column if is_listed and column in _NAMED else "match" if (column, operator) == ("name", "~") else None
    if column == "duration_ns" and isinstance(value, int):
        name, value = _OF_DURATION.get(operator), units.typed_duration(value)
    if name and name not in used:
        used.add(name)
        yield from ((name, str(one)) for one in (value if is_listed else [value]))
    elif operator == AMONG or operator == "has" or (is_listed and len(value) != 1):
        yield None
    else:
        yield "where", f"{column}={value[0]}" if is_listed else f"{column}{operator}{value}"
