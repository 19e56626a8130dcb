from hypothesis import given
from hypothesis import strategies as st

from zonestore.native._protobuf import encoded, fields


def test_fields_are_spelled_as_protobufs_manual_shows():
    assert encoded(1, 150) + encoded(2, "testing") == bytes.fromhex("089601 120774657374696e67")


@given(st.dictionaries(st.integers(1, 2**29 - 1), st.lists(st.integers(0, 2**64 - 1) | st.binary(), min_size=1)))
def test_what_is_encoded_is_read_back_and_damage_ends_it(values):
    message = b"".join(encoded(number, value) for number, own in values.items() for value in own)
    assert fields(message) == fields(message + b"\x0a\x05cut") == values
