"""Times as exact integer nanoseconds: how they are typed, and how arrays mark the unknown ones."""

import math
import numbers
import re
from datetime import timedelta
from fractions import Fraction

from zonestore.model.errors import QueryError

# Real times lie strictly between these two, so that a start plus a duration never overflows.
EARLIEST = -(2**62)
LATEST = 2**62
# 36 years: longer than any run, shorter than an end that was measured from 1970.
LONGEST = 2**60
# A clock that reads this much, September 2001, counts from 1970 rather than from a boot or a launch.
UNIX_TIME_NS = 10**18

# 292 years. Only the rows of a further layer, such as blocks that are alive side by side, may add up to more.
MOST_TOTAL_NS = 2**63 - 1

NO_START = -(2**63)

# What an array of durations holds for a zone that has none.
OPEN = -1  # began and never ended: holds what follows it
LOST = -2  # its end is unknown: holds nothing
UNTIMED = -3  # complete, in a log without timestamps

Time = int | float | str | timedelta

UNITS_NS = {
    "ns": 1,
    "us": 10**3,
    "\N{MICRO SIGN}s": 10**3,
    "\N{GREEK SMALL LETTER MU}s": 10**3,
    "ms": 10**6,
    "s": 10**9,
    "min": 60 * 10**9,
    "h": 3600 * 10**9,
}
_TYPED = re.compile(r"\s*+([+-]?(?:\d{1,30}\.?\d{0,30}|\.\d{1,30})(?:e[+-]?\d{1,2})?)\s*+([^\W\d]*+)\s*")


def parse_unit(unit: str) -> int:
    """The nanoseconds in a unit such as `"us"`."""
    if str(unit).lower() not in UNITS_NS:
        raise QueryError(f"{unit!r} is not a unit of time; choose from ns, us, ms, s")
    return UNITS_NS[unit.lower()]


def parse_time(time: Time) -> int:
    """Nanoseconds from `"250us"`, `"1.5 ms"`, a `timedelta` or a number of nanoseconds, which is rounded."""
    if isinstance(time, timedelta):
        ns = time // timedelta(microseconds=1) * 1000
    elif isinstance(time, numbers.Integral):
        ns = int(time)
    elif isinstance(time, numbers.Real) and math.isfinite(time):
        ns = round(float(time))
    else:
        typed = _TYPED.fullmatch(time.lower()) if isinstance(time, str) else None
        if not typed or not (typed[2] in UNITS_NS or (not typed[2] and Fraction(typed[1]) == 0)):
            raise QueryError(f"{time!r} is not a time: give a number and a unit, as in 250us, 1.5ms or 2s")
        ns = round(Fraction(typed[1]) * UNITS_NS.get(typed[2], 1))
    if not EARLIEST < ns < LATEST:
        raise QueryError(f"{time!r} is outside the range of times that a trace can hold")
    return ns
