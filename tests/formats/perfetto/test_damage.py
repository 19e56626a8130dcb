import gzip
import tracemalloc
import zlib
from collections import Counter
from itertools import accumulate
from unittest import mock

import pytest
from expected import SAMPLES
from hypothesis import given, settings
from hypothesis import strategies as st
from perfetto_traces import BEGIN, END, event, field, packet, rows, slices, snapshot, thread, varint, warnings_of

import zonestore
from zonestore.formats.perfetto import reader

FILES = sorted([*SAMPLES.glob("perfetto/*.pftrace"), *SAMPLES.glob("ftrace/*.txt")])
SOUND = thread(1, 10, 11) + slices("a", 0, 5)


@given(st.data(), st.integers(1, 50), st.booleans())
def test_a_cut_file_gives_its_whole_zones_and_a_warning(read, data, chunk_bytes, compressed):
    packets = [thread(1, 10, 11), event(BEGIN, 0, "outer")]
    for n in range(6):
        packets += [event(BEGIN, 10 * n, "x" * 40 * n), event(END, 10 * n + 3)]
    ends = list(accumulate(map(len, packets)))
    cut = data.draw(st.integers(ends[1], ends[-1]))
    content = b"".join(packets)[:cut]
    with mock.patch.object(reader, "_CHUNK_BYTES", chunk_bytes):
        trace = read(gzip.compress(content)[:-8] if compressed else content)
    whole = sum(end <= cut for end in ends[3::2])
    assert trace.search().filter("complete")["start_ns"].to_list() == [10 * n for n in range(whole)]
    assert warnings_of(trace) == ({"truncated": 1} if compressed or cut not in ends else {})


@settings(max_examples=60)
@given(st.sampled_from(FILES), st.randoms(use_true_random=False))
def test_changed_bytes_give_a_sound_trace_or_one_error(tmp_path, read, path, random):
    content = bytearray(path.read_bytes())
    for _ in range(random.choice([1, 3, 30])):
        at = random.randrange(len(content))
        content[at : at + random.choice([0, 1, 1, 1, 9])] = random.choice([b"", b"\xff" * 9, random.randbytes(1)])
    try:
        trace = read(content)
    except zonestore.InputError as error:
        assert str(error).startswith(str(tmp_path / "trace"))
        return
    zones = trace.search().filter("complete")
    assert zones.filter((zones["self_ns"] < 0) | (zones["self_ns"] > zones["duration_ns"])).is_empty()
    assert trace.stats()["count"].sum() == zones.height


@pytest.mark.parametrize(
    ("damage", "code"),
    [
        (b"\x0a" + varint(100 << 20), "truncated"),
        (b"\x0a" + varint(2**62), "framing_damaged"),
        (b"\x0a" + b"\xff" * 20, "framing_damaged"),
        (b"no packet", "framing_damaged"),
        (b"\0", "stray_byte"),
        (field(1, b"\x5a" + varint(2**40)), "packet_damaged"),
        (event(BEGIN, 9, "b", b"\xba\x01" + varint(2**31)), "packet_damaged"),
        (packet(field(50, b"no zlib")), "packet_damaged"),
        # A zstd frame that claims a terabyte.
        (packet(field(133, b"\x28\xb5\x2f\xfd\xe0" + (2**40).to_bytes(8, "little") + bytes(9))), "packet_damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_a_length_claims_is_not_allocated(read, damage, code):
    read(SOUND)  # loads the modules
    tracemalloc.start()
    try:
        trace = read(SOUND, damage)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert rows(trace, "name", "duration_ns") == [("a", 5)]
    assert warnings_of(trace) == {code: 1}
    assert peak < 16 << 20


def test_packets_after_a_malformed_one_are_read(read):
    trace = read(SOUND, field(1, b"\x5f\x01"), slices("b", 6, 8))
    assert rows(trace, "name") == [("a",), ("b",)]


def test_large_ids_are_only_keys(read):
    huge = 2**63 + 5
    names = packet(field(12, field(2, field(1, huge), field(2, "b"))), sequence=2**32 - 1, flags=1)
    trace = read(SOUND, names, slices(None, 6, 8, field(10, huge), track=2**64 - 1, sequence=2**32 - 1))
    assert rows(trace, "name", "duration_ns") == [("a", 5), ("b", 2)]


def test_tracks_that_are_their_own_ancestors_are_read(read):
    loop = [packet(field(60, field(1, uuid), field(5, parent))) for uuid, parent in ((1, 2), (2, 1))]
    assert rows(read(*loop, slices("a", 0, 5)), "name") == [("a",)]


def test_annotations_past_the_limit_of_nesting_are_cut(read):
    value = field(4, 1)
    for _ in range(300):
        value = field(12, value)
    trace = read(slices("a", 0, 5, field(4, field(10, "x"), value)))
    assert rows(trace, "args") == [('{"x":' + "[" * 128 + "null" + "]" * 128 + "}",)]
    assert warnings_of(trace) == {"annotation_cut": 1}


def test_a_packet_that_inflates_past_the_limit_is_refused(read):
    bomb = packet(field(50, zlib.compress(bytes(3000))))
    with mock.patch.object(reader, "_MOST_INFLATED_BYTES", 5000):
        assert warnings_of(read(SOUND, bomb, bomb)) == {"stray_byte": 6000}
        with pytest.raises(zonestore.InputError, match="a compressed packet holds more"):
            read(SOUND, packet(field(50, zlib.compress(bomb + bomb))))


def test_a_clock_without_a_snapshot_is_reported(read):
    trace = read(snapshot({3: 0, 6: 100}), slices("a", 0, 5, clock=3), slices("b", 7, 9, clock=200, track=2))
    assert Counter(rows(trace, "start_ns")) == {(100,): 1, (7,): 1}
    assert warnings_of(trace) == {"unrelated_clock": 1}


def test_a_malformed_first_packet_does_not_hide_the_trace(read):
    trace = read(packet(b"\x5a\x7f\x01"), thread(1, 1, 1), slices("a", 0, 9))
    assert (rows(trace, "name"), warnings_of(trace)) == ([("a",)], {"packet_damaged": 1})


def test_a_zone_that_outlasts_one_which_an_end_names_is_not_its_child(read):
    edges = (BEGIN, 0, "a"), (BEGIN, 1, "b"), (END, 2, "a"), (END, 3, "b")
    trace = read(thread(1, 1, 1), *(event(*edge) for edge in edges))
    assert rows(trace, "name", "duration_ns", "depth") == [("a", 2, 0), ("b", 2, 0)]
    assert warnings_of(trace) == {"partial_overlap": 1}
