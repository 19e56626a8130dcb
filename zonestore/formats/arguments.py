"""Builds the JSON `args` of many zones at once."""

import json
from collections.abc import Container, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.records import Distinct
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, contiguous, to_numpy

_NUMBER = r"^-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]+(?:e[-+][0-9]{1,2})?)?$"


def arguments_from_columns(records: pa.Table, names: Iterable[str], verbatim: Container[str] = ()) -> pa.Array | None:
    """An object for each row, with a member for each of these columns that exists and is not null there.

    The columns among `verbatim` hold JSON already.
    """
    present = [name for name in names if name in records.column_names and records[name].null_count < len(records)]
    if not present:
        return None
    distinct = Distinct(records, *present)
    values = {name: distinct[name] if name in verbatim else _json(distinct[name]) for name in present}
    members = [joined(f",{json.dumps(name)}:", value).fill_null("") for name, value in values.items()]
    inside = pc.utf8_slice_codeunits(joined(*members), 1)
    return joined("{", blank_as_null(inside), "}").take(distinct.codes)


def arguments_from_pairs(offsets: Ints, names: pa.Array, values: pa.Array) -> pa.Array:
    """An object for each run of names and values between two offsets. Values that spell a number become one."""
    distinct = Distinct(pa.table({"name": names, "value": values}), "name", "value")
    typed = _number_or_json(distinct["value"]).fill_null("null")
    members = joined(_json(distinct["name"].fill_null("")), ":", typed).take(distinct.codes)
    runs = pa.LargeListArray.from_arrays(pa.array(offsets, pa.int64()), members)
    return joined("{", blank_as_null(pc.binary_join(runs, pa.scalar(",", TEXT))), "}")


def blank_as_null(texts: pa.Array | pa.ChunkedArray) -> pa.Array:
    return contiguous(pc.if_else(pc.equal(pc.binary_length(texts), 0), pa.scalar(None, texts.type), texts))


def _number_or_json(texts: pa.Array) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(texts, _NUMBER), texts, _json(texts))


def _json(values: pa.Array) -> pa.Array:
    texts = values.cast(TEXT)
    if pa.types.is_integer(values.type):
        return texts
    quoted = joined('"', texts, '"')
    special = pc.match_substring_regex(texts, r'["\\\x00-\x1f]').fill_null(False)
    if not np.any(to_numpy(special)):
        return quoted
    escaped = [json.dumps(text, ensure_ascii=False) for text in texts.filter(special).to_pylist()]
    return pc.replace_with_mask(quoted, special, pa.array(escaped, TEXT))


def joined(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*(pa.scalar(p, TEXT) if isinstance(p, str) else p for p in (*parts, "")))
