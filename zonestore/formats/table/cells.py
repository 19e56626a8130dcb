"""Typed values and times from the cells of a table. Text becomes a time exactly, without passing through a float."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.csv.numbers import GROUPED, any_match, lost_digits, plain_numbers, trimmed
from zonestore.formats.table.columns import UNIT_WORDS, TimeColumn
from zonestore.ingest import values
from zonestore.model.errors import InputError
from zonestore.model.times import LATEST
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import to_numpy

_NUMBER = r"[-+]?(?:\d{1,20}\.?\d{0,24}|\.\d{1,24})(?:[eE][-+]?\d{1,3})?"
# A time of day, or a duration as Python and pandas print it.
_CLOCK = r"^(?:(?P<d>\d{1,4}) days?,? )?(?P<h>\d{1,4}):(?P<min>[0-5]\d):(?P<s>[0-5]\d(?:[.,]\d+)?)$"
_EXACT = pa.decimal256(52, 30)
# What a column of text may turn out to hold, the narrowest first.
SPELLINGS = {
    pa.int64(): r"^(?:0|-?[1-9]\d{0,17}|-?[1-8]\d{18})$",
    pa.float64(): r"(?i)^(?:0|-?[1-9]\d{0,14}|-?\d+\.\d*(?:e[-+]?\d+)?|-?\de[-+]\d+|-?inf|nan)$",
    pa.bool_(): r"(?i)^(?:true|false)$",
}


def narrow_spellings(
    spellings: Mapping[str, list[pa.DataType]], columns: Mapping[str, pa.Array], decimal_comma: bool
) -> set[str]:
    """Leaves each column the `SPELLINGS` that all of its cells have, and returns the columns that have any value.

    It looks at all columns at once, since a table may have thousands, and each pattern is compiled at each use.
    """
    if not (names := [name for name, types in spellings.items() if types]):
        return set()
    every = pa.chunked_array([columns[name] for name in names], TEXT).dictionary_encode().combine_chunks()
    texts = plain_numbers(every.dictionary, decimal_comma=decimal_comma)
    # A bit for each spelling that a text lacks, and above them one for being a value at all.
    bits = to_numpy(texts.is_valid()).astype(np.uint8) << len(SPELLINGS)
    for bit, pattern in enumerate(SPELLINGS.values()):
        bits |= to_numpy(pc.invert(pc.match_substring_regex(texts, pattern))).astype(np.uint8) << bit
    found = np.bitwise_or.reduce(np.append(bits, np.uint8(0))[to_numpy(every.indices, -1)].reshape(len(names), -1), 1)
    for name, own in zip(names, found.tolist(), strict=True):
        lacking = [type for bit, type in enumerate(SPELLINGS) if own >> bit & 1]
        spellings[name][:] = (type for type in spellings[name] if type not in lacking)
    return {name for name, own in zip(names, found.tolist(), strict=True) if own >> len(SPELLINGS)}


def typed(column: pa.Array, type: pa.DataType, title: str, decimal_comma: bool) -> pa.Array:
    """A column as this type, parsed if it is text."""
    try:
        if column.type != TEXT or type == TEXT:
            return column.cast(type)
        if pa.types.is_boolean(type):
            return pc.utf8_lower(trimmed(column)).cast(type)
        try:
            return column.cast(type)
        except pa.ArrowInvalid:
            texts = plain_numbers(column, decimal_comma=decimal_comma)
            return pc.replace_substring_regex(texts, r"^(-?\d+)\.0*$", r"\1").cast(type)
    except pa.ArrowException as error:
        raise InputError(f"the column {title!r} must hold {type} values: {error}") from error


def nanoseconds(column: pa.Array, time: TimeColumn, default_unit_ns: int | None, decimal_comma: bool) -> pa.Array:
    unit_ns = time.unit_ns or default_unit_ns
    try:
        if column.null_count == len(column):
            return pa.nulls(len(column), pa.int64())
        if pa.types.is_timestamp(column.type) or pa.types.is_duration(column.type):
            return values.nanoseconds(column)
        if pa.types.is_time(column.type):
            return column.cast(pa.time64("ns")).cast(pa.int64())
        if not (values.is_number(column.type) or column.type == TEXT):
            raise InputError(f"the column {time.title!r} holds {column.type} values, which cannot be read as times")
        if unit_ns and (pa.types.is_integer(column.type) or _are_integers(column)):
            return pc.multiply_checked(column.cast(pa.int64()), unit_ns)
        return _parsed(column.cast(TEXT), time.title, unit_ns, decimal_comma)
    except pa.ArrowException as error:
        raise InputError(f"the column {time.title!r} has a value that cannot be read as a time: {error}") from error


def _parsed(texts: pa.Array, title: str, unit_ns: int | None, decimal_comma: bool) -> pa.Array:
    texts = trimmed(texts)
    if any_match(texts, r"^\d{4}-\d\d-\d\d"):
        texts = pc.replace_substring(texts, ",", ".")
        zoned = any_match(texts, r"(?:Z|:\d\d(?:\.\d+)?[-+]\d\d:?\d*)$")
        return texts.cast(pa.timestamp("ns", "UTC" if zoned else None)).cast(pa.int64())
    if pc.any(pc.match_substring(texts, ":")).as_py():
        return _on_the_clock(texts, title)
    units = pa.repeat(pa.scalar(unit_ns, pa.int64()), len(texts))
    if any_match(texts, r"\pL$"):
        parts = pc.extract_regex(texts, r"(?s)^(?P<number>.*?)\s*(?P<unit>\pL*)$")
        known = pc.index_in(pc.utf8_lower(pc.struct_field(parts, "unit")), pa.array(list(UNIT_WORDS), TEXT))
        units = pc.coalesce(pa.array(UNIT_WORDS.values()).take(known), units)
        texts = pc.if_else(known.is_valid(), pc.struct_field(parts, "number"), texts)
    numbers = plain_numbers(texts, decimal_comma=decimal_comma, whole=unit_ns == 1)
    one_point = GROUPED % (r"\.", "")
    if decimal_comma and any_match(texts, ",") and any_match(numbers.filter(pc.equal(numbers, texts)), one_point):
        _refuse(texts, pc.match_substring_regex(texts, one_point), title, "could be read two ways")
    _refuse(numbers, pc.match_substring_regex(numbers, GROUPED % (",", "")), title, "could be read two ways")
    _refuse(numbers, pc.invert(pc.match_substring_regex(numbers, f"^{_NUMBER}$")), title, "is not a time")
    if pc.any(pc.and_(numbers.is_valid(), units.is_null())).as_py():
        raise InputError(
            f"the column {title!r} does not state its unit; give it with --time-unit (time_unit= in Python), "
            f"or name the column as in '{title.strip()}_us'"
        )
    _refuse_rounded(numbers, title)
    sizes = pc.abs(pc.multiply(numbers.cast(pa.float64()), units.cast(pa.float64())))
    _refuse(numbers, pc.greater_equal(sizes, float(LATEST)), title, "is too large for a time in that unit")
    exact = pc.if_else(pc.less(sizes, 0.25), pa.scalar("0", TEXT), numbers).cast(_EXACT, safe=False)
    product = pc.multiply(exact, units.cast(pa.decimal256(19, 0)))
    return pc.round(product, 0, "half_to_even").cast(pa.int64())


def _on_the_clock(texts: pa.Array, title: str) -> pa.Array:
    _refuse(texts, pc.invert(pc.match_substring_regex(texts, _CLOCK)), title, "is not a time")
    days, hours, minutes, seconds = pc.extract_regex(texts, _CLOCK).flatten()
    total = _parsed(pc.replace_substring(seconds, ",", "."), title, UNIT_WORDS["s"], decimal_comma=False)
    for counts, unit_ns in ((days, 24 * UNIT_WORDS["h"]), (hours, UNIT_WORDS["h"]), (minutes, UNIT_WORDS["min"])):
        total = pc.add(total, pc.multiply(pc.utf8_lpad(counts, 1, "0").cast(pa.int64()), unit_ns))
    return total


def _refuse_rounded(numbers: pa.Array, title: str) -> None:
    """A spreadsheet saves a number of twelve digits or more as it shows it, as in 1.70001E+18."""
    for text in numbers.filter(pc.match_substring_regex(numbers, r"^\d(?:\.\d{1,5})?E\+?(?:1[1-9])$"))[:1].to_pylist():
        raise lost_digits(f"the column {title!r}", text)


def _refuse(texts: pa.Array, wrong: pa.Array, title: str, reason: str) -> None:
    if len(found := texts.filter(wrong)):
        advice = "write times as plain numbers, such as 1234.5"
        raise InputError(f"{found[0].as_py()[:60]!r} in the column {title!r} {reason}; {advice}")


def _are_integers(column: pa.Array) -> bool:
    if column.type != TEXT:
        return False
    is_digits = pc.all(pc.ascii_is_decimal(column)).as_py() and pc.max(pc.binary_length(column)).as_py() <= 19
    return bool(is_digits or pc.all(pc.match_substring_regex(column, r"^-?\d{1,19}$")).as_py())
