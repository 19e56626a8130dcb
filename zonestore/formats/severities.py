"""A mark's severity in a format that has only arguments: it is the first of those, where a viewer shows it."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.arguments import joined
from zonestore.model.layers import SEVERITIES
from zonestore.model.zone_event import TEXT

_FIRST_MEMBER = rf'^\{{"severity":"(?P<severity>{"|".join(SEVERITIES)})",?'
# It goes in front of a mark's own first argument, where that would pass for a severity.
_GUARD = '{"zonestore_columns":{},'


def in_args(marks: pa.RecordBatch) -> pa.Array:
    rest = joined(",", pc.utf8_slice_codeunits(marks["args"], 1)).fill_null("}")
    own = pc.replace_substring_regex(marks["args"], r'^\{("severity":|"zonestore_columns":)', rf"{_GUARD}\1")
    return pc.coalesce(joined('{"severity":"', marks["severity"], '"', rest), own)


def out_of_args(args: pa.Array) -> dict[str, pa.Array]:
    rest = pc.replace_substring_regex(args, f"{_FIRST_MEMBER}|^{re.escape(_GUARD)}", "{")
    return {
        "severity": pc.struct_field(pc.extract_regex(args, _FIRST_MEMBER), 0),
        "args": pc.if_else(pc.equal(rest, "{}"), pa.scalar(None, TEXT), rest),
    }
