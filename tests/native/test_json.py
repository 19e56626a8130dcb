import json

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from zonestore.native._json import LineCutter, are_objects

VALUES = st.recursive(
    st.integers() | st.text('a"\\[]{},\n'), lambda inner: st.lists(inner) | st.dictionaries(st.text("a,]"), inner)
)


@given(st.lists(VALUES, min_size=1), st.sampled_from([None, 1]), st.integers(1, 20))
def test_an_array_in_pieces_of_any_size_becomes_a_line_for_each_element(values, indent, piece_bytes):
    text = bytearray(json.dumps(values, indent=indent).encode() + b',"next":[1,\n2]')
    cutter, end, arrived = LineCutter(), 1, 1
    while end == arrived:
        arrived = min(arrived + piece_bytes, len(text))
        end = cutter.scan(memoryview(text)[:arrived], end)
    assert [json.loads(line) for line in text[1:end].split(b"\n")] == values
    assert (cutter.commas, text[end:]) == (len(values) - 1, b'],"next":[1,\n2]')


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{ "a" : [1, {"b": null}], "c": "\\n" }', True),
        *((text, False) for text in ("", "{}", "[1]", '{"a":1,}', '{"a":1,,"b":2}', '{"a":NaN}', '{"a":"\n"}')),
        *((text, False) for text in ('{"a":1} ', '{"a":1', '{"a":1,5}', '{"a":"\\x"}', '{"a":01}', '{"a":[1}')),
    ],
)
def test_only_strict_json_passes_for_an_object(text, expected):
    assert are_objects(pa.array([text], pa.large_string())).tolist() == [expected]
