"""The filters as users give them, checked and turned into a `Selection`."""

import numbers
import re
import reprlib
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from zonestore.model.errors import QueryError
from zonestore.model.layers import LAYERS
from zonestore.model.times import LATEST, Time, parse_time
from zonestore.model.zone_event import KINDS, ROLES
from zonestore.query.selection import Caller, Condition, Frames, Selection, listed
from zonestore.runtime.text import is_unicode

if TYPE_CHECKING:
    import polars as pl

Names = str | Iterable[str] | None


class Filters(TypedDict, total=False):
    """`zonestore.Filters` is the type of the keywords that every query takes. A zone must pass all that are given.

    With a list of names, patterns or ranks, any one of them may match. A time is a string with a unit, such as
    `250us`; the library also takes a number of nanoseconds or a `timedelta`.

    Attributes:
        of: The rows of this layer: `zones`, `marks`, `counters`, `allocations`, `locks`, `states` or `samples`.
        kind: CPU or GPU zones.
        context: Zones of this process or GPU.
        track: Zones of this thread or stream.
        name: Zones with exactly this name.
        match: Zones with this RE2 pattern anywhere in their name.
        category: Zones that the profiler put in this category.
        role: Zones with this role.
        rank: Zones of this rank.
        host: Zones of this machine.
        under: Zones inside a zone of this name, and the GPU work launched there. The name's counter may be left out, as
            in `ProfilerStep`.
        under_match: Like `under`, for zones with this pattern in their name.
        not_under: The zones that `under` would not select.
        longer_than: Zones that last longer than this.
        shorter_than: Zones that are shorter than this.
        since: The time from here on, counted from the trace's earliest start.
        until: The time up to here, counted in the same way.
        during: The time in which a zone of this name runs. The name's counter may be left out.
        frame: These frames or steps, with the GPU work that they launched. The library also takes a list, a range, or
            the first and the last as `(N, M)`.
        frame_set: The set of frames to use in place of the main one, or the name of zones to treat as frames.
        where: Zones that pass this test, with `=`, `!=`, `<`, `<=`, `>` or `>=`, or with `~` or `!~` and a pattern. The
            library also takes polars expressions. Of several tests, all must hold.
    """

    of: str | None
    kind: Names
    context: Names
    track: Names
    name: Names
    match: Names
    category: Names
    role: Names
    rank: int | Iterable[int] | None
    host: Names
    under: Names
    under_match: Names
    not_under: Names
    longer_than: Time | None
    shorter_than: Time | None
    since: Time | None
    until: Time | None
    during: Names
    frame: int | str | Iterable[int | str] | None
    frame_set: str | None
    where: "str | pl.Expr | Iterable[str | pl.Expr] | None"


_WHERE = re.compile(r"(.+?)(<=|>=|!=|!~|==|=|<|>|~)(.*)", re.DOTALL)
_FURTHER_TEST = re.compile(r"(?i)(?:\s(?:and|or)\s|&&|\|\|)[\w. ]{1,80}(?:[<>=~]|![=~])")
_FRAMES = re.compile(r"\s*(\d{1,18})\s*(?:\.\.\s*(\d{1,18})\s*)?")
_CHOICES = {"kind": KINDS, "role": ROLES, "layer": tuple(LAYERS)}


def select(**filters: Unpack[Filters]) -> Selection:
    given: dict[str, Any] = {name: value for name, value in filters.items() if value is not None}
    if unknown := filters.keys() - Filters.__annotations__.keys():
        raise QueryError(f"there is no filter {min(unknown)!r}; the filters are {', '.join(Filters.__annotations__)}")
    for name, value in given.items():
        for text in value if isinstance(value, list | tuple) else [value]:
            if isinstance(text, str) and not is_unicode(text):
                raise QueryError(f"{name}: {text!r} is not UTF-8")
    conditions = [
        Condition(column, "has" if column == "category" else "in", _choices(column, given[column]))
        for column in ("kind", "context", "track", "name", "category", "role", "rank", "host")
        if column in given
    ]
    if "match" in given:
        conditions.append(_matching(_texts("match", given["match"])))
    for name, operator in (("longer_than", ">"), ("shorter_than", "<")):
        if name in given:
            ns = parse_time(given[name])
            # Longer than 1.5 ns is 2 ns too, so a float is not rounded.
            conditions.append(Condition("duration_ns", operator, given[name] if isinstance(given[name], float) else ns))
    tests = listed(given.get("where", ()))
    conditions += [_condition(test) for test in tests if isinstance(test, str)]
    since, until = ((parse_time(given[name]),) if name in given else () for name in ("since", "until"))
    if since and until and since > until:
        raise QueryError(f"the window ends ({given['until']}) before it starts ({given['since']})")
    if not isinstance(given.get("frame_set", ""), str):
        raise QueryError(f"frame_set takes the name of a set, not {given['frame_set']!r}")
    selection = Selection(
        tuple(conditions),
        under=tuple(_caller(name, given[name]) for name in ("under", "under_match", "not_under") if name in given),
        since_ns=since,
        until_ns=until,
        frames=(Frames(_frame_ranges(given["frame"]), given.get("frame_set")),) if "frame" in given else (),
        during=(_texts("during", given["during"]),) if "during" in given else (),
        frame_sets=listed(given.get("frame_set")),
        layers=_choices("layer", given.get("of")),
    )
    for test in tests:
        if not isinstance(test, str):
            from zonestore.query.expressions import selection_of

            selection &= selection_of(test)
    return selection


def _texts(filter: str, value: Any) -> tuple[str, ...]:
    texts = listed(value)
    if not all(isinstance(text, str) for text in texts):
        raise QueryError(f"{filter} takes a string or a list of strings, not {reprlib.repr(value)}")
    return texts


def _matching(patterns: tuple[str, ...]) -> Condition:
    if not patterns:
        return Condition("name", "in", ())
    return Condition("name", "~", "|".join(f"(?:{one})" for one in patterns) if len(patterns) > 1 else patterns[0])


def _caller(filter: str, value: Any) -> Caller:
    texts = _texts(filter, value)
    if filter == "under_match" and texts:
        return Caller(pattern=_matching(texts).value)
    return Caller(texts, is_excluded=filter == "not_under")


def _choices(column: str, value: Any) -> tuple[Any, ...]:
    values = listed(value) if column == "rank" else _texts(column, value)
    if column not in _CHOICES:
        return values
    for choice in values:
        if choice.lower() not in _CHOICES[column]:
            raise QueryError(f"{choice!r} is not a {column}; choose from {', '.join(_CHOICES[column])}")
    return tuple(choice.lower() for choice in values)


def _condition(text: str) -> Condition:
    if not (parts := _WHERE.fullmatch(text.strip())):
        raise QueryError(f"{text!r} is not a condition: write COLUMN>VALUE, with one of = != < <= > >= ~ !~")
    column, operator, value = map(str.strip, parts.groups())
    if len(value) >= 2 and value[0] == value[-1] and value[0] in "'\"":
        value = value[1:-1]
    elif _FURTHER_TEST.search(value):
        raise QueryError(f"{text!r} is more than one condition: give each separately, or put the value in quotes")
    return Condition(column, "=" if operator == "==" else operator, value)


def _frame_ranges(frame: Any) -> tuple[tuple[int, int], ...]:
    match frame:
        case tuple((numbers.Integral(), numbers.Integral())):
            given = [_frame_range(int(frame[0]), int(frame[1]))]
        case range(step=1):
            given = [_frame_range(frame.start, frame.stop - 1)]
        case _:
            items = (one for item in listed(frame) for one in (item.split(",") if isinstance(item, str) else [item]))
            given = list(map(_typed_range, items))
    if not given:
        raise QueryError("the list of frames is empty")
    ranges = [min(given)]
    for first, last in sorted(given):
        if first <= ranges[-1][1] + 1:
            ranges[-1] = ranges[-1][0], max(ranges[-1][1], last)
        else:
            ranges.append((first, last))
    return tuple(ranges)


def _typed_range(item: Any) -> tuple[int, int]:
    if isinstance(item, numbers.Integral):
        return _frame_range(int(item), int(item))
    if isinstance(item, str) and (typed := _FRAMES.fullmatch(item)):
        return _frame_range(int(typed[1]), int(typed[2] or typed[1]))
    raise QueryError(f"{reprlib.repr(item)} is not a frame: give numbers or ranges, as in 412 or 88,400..420")


def _frame_range(first: int, last: int) -> tuple[int, int]:
    if last < first:
        raise QueryError(f"the frames {first}..{last} end before they start")
    if max(-first, last) >= LATEST:
        raise QueryError(f"there is no frame {max(first, last, key=abs)}")
    return first, last
