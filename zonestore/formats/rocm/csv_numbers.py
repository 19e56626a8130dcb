"""Integers as a spreadsheet saves them again, and the signs that it has rounded them."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from zonestore.model.errors import InputError
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints

_SCIENTIFIC = r"^([0-9])(?:[.,]([0-9]*))?[eE]\+?([0-9]{1,2})$"
_GROUPED = r"^\d{1,3}(?:[.,'\x{2019}\pZ]\d{3})+$"
_FITS_INT64 = r"^(?:[1-8]\d{18}|\d{1,18})$"
_SPREADSHEET_DIGITS = 15
# It shows a number of 12 digits or more with 6 of them, as in 9.12346E+14, and saves what it shows.
_SHORTENED_DIGITS = 12
_SHOWN_DIGITS = 6
# Fewer timestamps may all end in 0 by chance.
_TELLING_TIMESTAMPS = 4


def integers_of(texts: pa.Array, file_name: str) -> pa.Array:
    """Null for a text that spells no integer."""
    try:
        return texts.cast(pa.int64())
    except pa.ArrowInvalid:
        texts = pc.utf8_trim_whitespace(pc.utf8_normalize(texts, "NFKC"))
    scientific = pc.match_substring_regex(texts, _SCIENTIFIC).fill_null(False)
    if scientific.true_count:
        texts = pc.replace_with_mask(texts, scientific, _written_out(texts.filter(scientific).to_pylist(), file_name))
    whole = pc.replace_substring_regex(texts, r"[.,]00?$", "")
    digits = pc.if_else(pc.match_substring_regex(whole, _GROUPED), pc.replace_substring_regex(whole, r"\D", ""), whole)
    return pc.if_else(pc.match_substring_regex(digits, _FITS_INT64), digits, None).cast(pa.int64())


def check_timestamps(times_ns: Ints, file_name: str) -> None:
    """Refuses times that are written in full, but with zeros after the digits that a spreadsheet holds or shows."""
    if len(times_ns) < _TELLING_TIMESTAMPS:
        return
    digits = len(str(times_ns.min()))
    kept = _SPREADSHEET_DIGITS if digits > _SPREADSHEET_DIGITS else _SHOWN_DIGITS
    if digits >= _SHORTENED_DIGITS and not (times_ns % 10 ** (digits - kept)).any():
        raise _lost_digits(str(times_ns[0]), file_name)


def _written_out(texts: list[str], file_name: str) -> pa.Array:
    """Numbers with an exponent are exact if one of them shows all its digits: the others then end in zeros."""
    matches = [match for text in texts if (match := re.match(_SCIENTIFIC, text))]
    numbers = [(match[1] + (match[2] or ""), int(match[3]) + 1) for match in matches]
    if max(size for _, size in numbers) > max(_SHOWN_DIGITS, *(len(digits) for digits, _ in numbers)):
        raise _lost_digits(texts[0], file_name)
    return pa.array(
        ["" if digits[size:].strip("0") else digits.ljust(size, "0")[:size] for digits, size in numbers], TEXT
    )


def _lost_digits(example: str, file_name: str) -> InputError:
    return InputError(
        f"the timestamps in {file_name} have lost digits, as in {example}: a spreadsheet rounds long numbers when "
        "it saves them; use the file as rocprofv3 wrote it"
    )
