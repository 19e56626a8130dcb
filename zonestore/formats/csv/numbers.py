"""Numbers as people and spreadsheets write them. None passes through a float."""

import pyarrow as pa
import pyarrow.compute as pc

from zonestore.model.errors import InputError
from zonestore.model.zone_event import TEXT

# Digits in groups of three. Fill in the mark between the groups, and what follows the first mark and group.
GROUPED = r"^[-+]?[1-9]\d{0,2}(?:%s\d{3})%s$"
# A spreadsheet shows a long number with this many digits, as in 9.12346E+14, and saves what it shows.
SHOWN_DIGITS = 6
_NO_VALUE = r"(?i)^(?:|nan?|n/a|#n/a|null|none|nat|<na>|-)$"
_SCIENTIFIC = r"^(?P<digits>\d(?:\.\d{0,18})?)[eE]\+?(?P<exponent>0?\d|1[0-8])$"
_WHOLE = r"^(?:-?\d{1,18}|[1-8]\d{18})$"


def trimmed(texts: pa.Array) -> pa.Array:
    """Without the space around them, and null where that leaves no value."""
    if pc.all(pc.ascii_is_decimal(texts)).as_py():
        return texts
    texts = pc.utf8_trim_whitespace(texts)
    return pc.if_else(pc.match_substring_regex(texts, _NO_VALUE), pa.scalar(None, TEXT), texts)


def plain_numbers(texts: pa.Array, *, decimal_comma: bool, whole: bool = False) -> pa.Array:
    """Rewrites numbers with a decimal point and without grouping, so that `1.234,5` becomes `1234.5`.

    `1,234` is ambiguous. It is 1234 if the numbers are known to be `whole`, and else 1.234 if the file has a
    `decimal_comma`. Otherwise it stays as it is, like any text that is no number.
    """
    texts = trimmed(texts)
    if not any_match(texts, r"[,'\x{2019}\x{2212}\pZ]|\..*\." + (r"|\." if whole and decimal_comma else "")):
        return texts
    texts = pc.replace_substring(texts, "\N{MINUS SIGN}", "-")
    for mark, decimals, single in (
        (r"['\x{2019}\pZ]", "[.,]", True),
        (",", r"\.", whole),
        (r"\.", ",", whole and decimal_comma),
    ):
        pattern = "|".join(GROUPED % (mark, tail) for tail in (rf"+{decimals}\d+", "+" if single else "{2,}"))
        ungrouped = pc.replace_substring_regex(texts, mark, "")
        texts = pc.if_else(pc.match_substring_regex(texts, pattern), ungrouped, texts)
    pointed = pc.replace_substring_regex(texts, r"^([-+]?\d+),(\d+(?:[eE][-+]?\d+)?)$", r"\1.\2")
    if decimal_comma:
        return pointed
    return pc.if_else(pc.match_substring_regex(texts, GROUPED % (",", "")), texts, pointed)


def integers(texts: pa.Array, where: str) -> pa.Array:
    """Parses a column that can only hold whole numbers. Any other text becomes null. `where` is for an error."""
    try:
        return texts.cast(pa.int64())
    except pa.ArrowInvalid:
        # Between whole numbers' digits, both a point and a comma can only group them.
        texts = pc.replace_substring_regex(pc.utf8_normalize(texts, "NFKC"), r"^\s*0+([1-9])", r"\1")
        texts = plain_numbers(texts, decimal_comma=True, whole=True)
    if (scientific := pc.match_substring_regex(texts, _SCIENTIFIC).fill_null(False)).true_count:
        texts = pc.replace_with_mask(texts, scientific, _without_exponent(texts.filter(scientific), where))
    texts = pc.replace_substring_regex(texts, r"\.0*$", "")
    return pc.if_else(pc.match_substring_regex(texts, _WHOLE), texts, None).cast(pa.int64())


def _without_exponent(texts: pa.Array, where: str) -> pa.Array:
    """A spreadsheet leaves out trailing zeros, so a column is exact if any number shows as many digits as it needs."""
    digits, exponents = pc.extract_regex(texts, _SCIENTIFIC).flatten()
    shown = pc.max(pc.utf8_length(pc.replace_substring(digits, ".", ""))).as_py()
    if pc.max(exponents.cast(pa.int64())).as_py() + 1 > max(shown, SHOWN_DIGITS):
        raise lost_digits(where, texts[0].as_py())
    return pc.replace_substring_regex(texts.cast(pa.decimal128(38, 18)).cast(TEXT), "^0E-18$", "0")


def lost_digits(where: str, example: str) -> InputError:
    return InputError(
        f"{where} has lost digits, as in {example}: a spreadsheet rounds long numbers when it saves them; "
        "use the original file"
    )


def any_match(texts: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())
