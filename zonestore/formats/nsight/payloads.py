"""The payload of an NVTX range, as JSON that holds its exact value."""

import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.arguments import blank_as_null, joined
from zonestore.model.zone_event import TEXT

# SQL for each column that may hold a payload. SQLite has no unsigned integers, so the largest are stored as negative
# ones. It would also print a real number with 15 digits, where it takes 17 to tell all apart.
_AS_TEXT = {
    "int64Value": "{}",
    "uint64Value": "printf('%llu', {})",
    "int32Value": "{}",
    "uint32Value": "printf('%llu', {} & 0xFFFFFFFF)",
    "doubleValue": "printf('%!.20e', {})",
    "floatValue": "printf('%!.20e', {})",
}
_REAL = r"e|Inf"


def payload_sql(columns: set[str]) -> str:
    cases = [f"WHEN {name} IS NOT NULL THEN {sql.format(name)}" for name, sql in _AS_TEXT.items() if name in columns]
    return f"CASE {' '.join(cases)} END" if cases else "NULL"


def payloads_as_json(texts: pa.Array) -> pa.Array:
    """From what `payload_sql` selects."""
    texts = blank_as_null(texts)
    if texts.null_count == len(texts):
        return texts
    is_real = pc.match_substring_regex(texts, _REAL).fill_null(False)
    reals = texts.filter(is_real).cast(pa.float64())
    shortest = pc.replace_substring_regex(reals.cast(TEXT), r"^-?[0-9]+$", r"\0.0")
    # JSON has no infinity.
    return pc.replace_with_mask(texts, is_real, pc.if_else(pc.is_finite(reals), shortest, joined('"', shortest, '"')))
