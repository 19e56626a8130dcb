"""Numbers as people read them."""

from collections.abc import Mapping, Sequence
from decimal import Decimal

_UNITS = (("ns", 1), ("us", 10**3), ("ms", 10**6), ("s", 10**9))
_SIZES = (("kB", 10**3), ("MB", 10**6), ("GB", 10**9), ("TB", 10**12))
NO_VALUE = "-"


def counts(by_plural: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {plural}" for plural, count in by_plural.items())


def duration(ns: int | None) -> str:
    """Three significant digits, in a unit that can be typed back into a filter."""
    if ns is None:
        return NO_VALUE
    if abs(ns) < 1000:
        return f"{ns} ns"
    unit, size = next(((unit, size) for unit, size in _UNITS if abs(ns) < 999.5 * size), _UNITS[-1])
    value = ns / size
    return f"{value:.{2 if abs(value) < 9.995 else 1 if abs(value) < 99.95 else 0}f} {unit}"


def typed_duration(ns: int) -> str:
    """Exact, and as one word."""
    unit, size = next((unit for unit in reversed(_UNITS) if abs(ns) >= unit[1]), _UNITS[0])
    return f"{Decimal(ns) / size:f}{unit}"


def distinct_durations(ascending_ns: Sequence[int]) -> list[str]:
    """As `duration`, but all with as many more digits as it takes to tell neighbours apart."""
    labels = [duration(ns) for ns in ascending_ns]
    for digits in range(4, 20):
        if len(set(labels)) == len(labels):
            break
        labels = [_with_digits(ns, digits) for ns in ascending_ns]
    return labels


def _with_digits(ns: int, digits: int) -> str:
    unit, size = next((unit for unit in reversed(_UNITS) if ns >= unit[1]), _UNITS[0])
    return f"{Decimal(ns) / size:.{min(max(digits - len(str(ns // size)), 0), len(str(size)) - 1)}f} {unit}"


def offset(ns: int | None) -> str:
    """A place in the trace, exact to the microsecond so that neighbours differ."""
    return NO_VALUE if ns is None else f"{ns / 10**6:z.3f} ms"


def count(number: int | None) -> str:
    return NO_VALUE if number is None else f"{number:,}"


def size(bytes: int | None) -> str:
    if bytes is None:
        return NO_VALUE
    if abs(bytes) < 1000:
        return f"{bytes} byte{'s' * (abs(bytes) != 1)}"
    unit, step = next(((unit, step) for unit, step in _SIZES if abs(bytes) < 999.5 * step), _SIZES[-1])
    return f"{float(f'{bytes / step:.3g}'):g} {unit}"


def amount(value: float | None, unit: str | None) -> str:
    """A time, or a value of the measure of this name."""
    if value is None:
        return NO_VALUE
    if is_time(unit) or is_size(unit):
        return (duration if is_time(unit) else size)(round(value))
    return f"{value:,.0f}" if isinstance(value, float) and 1e6 <= abs(value) < 1e15 else _number(value)


def is_time(unit: str | None) -> bool:
    return unit is None or unit.endswith("_ns")


def is_size(unit: str | None) -> bool:
    return unit is not None and unit.lower().endswith("bytes")


def distinct_amounts(ascending: Sequence[float], unit: str | None) -> list[str]:
    """As `amount`, but exact if neighbours would look the same."""
    if unit is None:
        return distinct_durations(list(map(int, ascending)))
    labels = [amount(value, unit) for value in ascending]
    return labels if len(set(labels)) == len(labels) else [f"{value:,}" for value in ascending]


def _number(value: float) -> str:
    return f"{value:,.6g}" if isinstance(value, float) else f"{value:,}"


def signed_duration(ns: int | None) -> str:
    return f"+{duration(ns)}" if ns and ns > 0 else duration(ns)


def change(ratio: float | None) -> str:
    """A ratio as a percentage gained or lost, or from tenfold as a factor."""
    if ratio is None:
        return NO_VALUE
    return f"{ratio:,.0f}x" if ratio >= 10 else f"{ratio - 1:+z.1%}"
