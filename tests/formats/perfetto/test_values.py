"""Annotations in the older nested form, and those that are messages."""

import json

import pytest
from google.protobuf import descriptor_pb2
from hypothesis import given, settings
from hypothesis import strategies as st
from perfetto_traces import field, fixed, packet, rows, slices, varint, warnings_of

Type = descriptor_pb2.FieldDescriptorProto


def args_of(trace):
    return json.loads(rows(trace, "args")[0][0])


def nested(value):
    match value:
        case dict():
            return b"".join(
                [field(1, 1), *(field(3, nested(one)) for one in value.values()), *(field(2, key) for key in value)]
            )
        case list():
            return b"".join([field(1, 2), *(field(4, nested(one)) for one in value)])
        case float():
            return fixed(6, value)
        case None:
            return b""
    return field({bool: 7, int: 5, str: 8}[type(value)], value)


texts = st.text('a"\\/é:', max_size=4)
scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(-1e300, 1e300) | texts
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3))


@settings(max_examples=40)
@given(values)
def test_a_nested_value_is_the_same_json_also_beside_a_message(read, value):
    annotations = field(4, field(10, "v"), field(8, nested(value))), field(4, field(10, "m"), field(14, field(1, 2)))
    assert args_of(read(slices("a", 0, 1, *annotations))) == {"v": value, "m": {"1": 2}}


def test_a_nested_value_past_the_limit_is_cut(read):
    value = 1
    for _ in range(200):
        value = [value]
    trace = read(slices("a", 0, 5, field(4, field(10, "x"), field(8, nested(value)))))
    assert rows(trace, "args") == [('{"x":' + "[" * 128 + "null" + "]" * 128 + "}",)]
    assert warnings_of(trace) == {"annotation_cut": 1}


def described():
    files = descriptor_pb2.FileDescriptorSet()
    frame = files.file.add(package="web").message_type.add(name="Frame")
    frame.enum_type.add(name="State").value.add(name="ACTIVE", number=2)
    frame.field.add(name="id", number=1, type=Type.TYPE_INT32)
    frame.field.add(name="url", number=2, type=Type.TYPE_STRING)
    frame.field.add(name="state", number=3, type=Type.TYPE_ENUM, type_name=".web.Frame.State")
    frame.field.add(name="parent", number=4, type=Type.TYPE_MESSAGE, type_name=".web.Frame")
    frame.field.add(name="steps", number=5, type=Type.TYPE_SINT64, label=Type.LABEL_REPEATED)
    frame.field.add(name="zoom", number=6, type=Type.TYPE_DOUBLE)
    frame.field.add(name="shown", number=7, type=Type.TYPE_BOOL)
    frame.field.add(name="more", number=99, type=Type.TYPE_MESSAGE, type_name=".perfetto.protos.DebugAnnotation")
    return packet(field(72, field(1, files.SerializeToString())))


@pytest.mark.parametrize("type", [field(13, 1), field(16, "web.Frame")])
def test_a_message_is_read_by_a_descriptor_that_may_come_later(read, type):
    message = (
        *(field(1, -4), field(2, "/index"), field(3, 2), field(4, field(3, 9)), field(5, varint(5) + varint(600))),
        *(field(5, 1), fixed(6, 1.5), field(7, 1), field(8, b"\xff"), field(9, "new")),
        *(field(99, field(10, "lock"), field(4, 3)), field(99, field(10, "url"), field(6, "/index"))),
    )
    names = packet(field(12, field(27, field(1, 1), field(2, ".web.Frame"))))
    trace = read(names, slices("a", 0, 1, field(4, field(10, "frame"), type, field(14, *message))), described())
    assert args_of(trace)["frame"] == {
        **{"id": -4, "url": "/index", "state": "ACTIVE", "parent": {"state": 9}, "steps": [-3, 300, -1]},
        **{"zoom": 1.5, "shown": True, "8": "ff", "9": "new", "lock": 3},
    }
    assert rows(trace, "args")[0][0].count('"url"') == 1


def test_a_message_past_the_limit_of_nesting_is_cut(read):
    message = b""
    for _ in range(100):
        message = field(4, message)
    trace = read(described(), slices("a", 0, 1, field(4, field(10, "f"), field(16, ".web.Frame"), field(14, message))))
    assert rows(trace, "args") == [('{"f":' + '{"parent":' * 32 + "null" + "}" * 33,)]
    assert warnings_of(trace) == {"annotation_cut": 1}
