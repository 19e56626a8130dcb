"""A mark's severity in a format that has only arguments: it is the first of those, where a viewer shows it."""

import pyarrow as pa
import pyarrow.compute as pc

from zonestore.model.layers import SEVERITIES
from zonestore.model.zone_event import TEXT

_FIRST_MEMBER = rf'^\{{"severity":"(?P<severity>{"|".join(SEVERITIES)})",?'


def in_args(marks: pa.RecordBatch) -> pa.Array:
    def joined(*parts: pa.Array | str) -> pa.Array:
        return pc.binary_join_element_wise(*(pa.scalar(p, TEXT) if isinstance(p, str) else p for p in (*parts, "")))

    rest = joined(",", pc.utf8_slice_codeunits(marks["args"], 1)).fill_null("}")
    return pc.coalesce(joined('{"severity":"', marks["severity"], '"', rest), marks["args"])


def out_of_args(args: pa.Array) -> dict[str, pa.Array]:
    rest = pc.replace_substring_regex(args, _FIRST_MEMBER, "{")
    return {
        "severity": pc.struct_field(pc.extract_regex(args, _FIRST_MEMBER), 0),
        "args": pc.if_else(pc.equal(rest, "{}"), pa.scalar(None, TEXT), rest),
    }
