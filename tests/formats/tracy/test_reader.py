import gzip
import json
import random
from unittest import mock

import pytest
from building import TINY, budgets
from expected import SAMPLES
from hypothesis import given, settings
from hypothesis import strategies as st
from tracy_captures import Node, body, packed, sized

import zonestore
from zonestore.ingest import limits
from zonestore.model.errors import FormatVersionError

VULKAN, OPENGL, CUDA = 2, 1, 8


@pytest.fixture
def read(tmp_path):
    def read(content, budget=limits.DEFAULT):
        path = tmp_path / "capture.bin"
        path.write_bytes(packed(content) if content.startswith(b"tracy") else content)
        with mock.patch.object(limits, "DEFAULT", budget):
            return zonestore.open(path)

    return read


def rows(trace, *columns):
    return trace.scan().select(columns).collect().rows()


def codes(trace):
    return [warning.code for warning in trace.warnings]


def flat(nodes, depth=0):
    for node in nodes:
        complete = node.start >= 0 and node.end >= 0
        yield node.name, node.start if node.start >= 0 else None, node.end - node.start if complete else None, depth
        yield from flat(node.children, depth + 1)


def forests(starts):
    def node(name, start, length, children):
        return Node(name, start, -1 if length is None else max(start, 0) + length, children, recorded=(1, 2))

    def nodes(children):
        return st.lists(
            st.builds(node, st.sampled_from("abc"), starts, st.none() | starts.map(abs), children), max_size=4
        )

    return st.recursive(st.just([]), nodes, max_leaves=6)


def many(count):
    return [Node("step", 10 * number, 10 * number + number % 7) for number in range(count)]


@settings(max_examples=25)
@given(st.lists(forests(st.integers(0, 99)), max_size=3), forests(st.integers(-1, 9)), budgets)
def test_keeps_the_tree_of_the_file(read, threads, queue, budget):
    trace = read(body(dict(enumerate(threads, 1)), [(VULKAN, 0, {1: queue})]), budget)
    assert rows(trace, "name", "start_ns", "duration_ns", "depth") == [z for n in (*threads, queue) for z in flat(n)]
    recorded = rows(trace, "cpu_start_ns", "cpu_end_ns") if queue else []
    assert [times for times in recorded if any(times)] == [(1, 2)] * len([*flat(queue)])
    assert not trace.warnings


@pytest.mark.parametrize(("codec", "streams"), [("lz4", 1), ("lz4", 3), ("zstd", 5), ("zstd", 255)])
def test_reads_any_number_of_streams(read, codec, streams):
    zones = [Node("long", 0, 1, text=random.Random(0).randbytes(1000).hex().encode() * 1500), *many(6000)]
    trace = read(packed(body({1: zones}), codec, streams))
    assert rows(trace, "name", "start_ns", "duration_ns", "depth") == list(flat(zones))
    assert json.loads(rows(trace, "args")[0][0])["text"] == zones[0].text.decode()


def test_reads_a_capture_that_was_gzipped(read):
    assert rows(read(gzip.compress(packed(body({1: [Node("a", 1, 4)]})))), "name", "duration_ns") == [("a", 3)]


def test_nests_thousands_deep(read):
    zones = []
    for depth in reversed(range(5000)):
        zones = [Node("descend", depth, 10_000 - depth, zones)]
    trace = read(body({1: zones}), limits.Budget(group_rows=700))
    assert rows(trace, "depth", "duration_ns") == [(depth, 10_000 - 2 * depth) for depth in range(5000)]


@pytest.mark.parametrize(
    ("zone", "args"),
    [
        ({"text": b'say "hi"\\\t'}, {"text": 'say "hi"\\\t'}),
        ({"text": b"42 [0x2a]"}, {"value": 42}),
        ({"text": b"42"}, {"text": "42"}),
        ({"text": b""}, {"text": ""}),
        ({"text": b"18446744073709551615 [0xffffffffffffffff]"}, {"value": 2**64 - 1}),
        ({"text": b"mesh\n7 [0x7]\n8 [0x8]"}, {"text": "mesh\n7 [0x7]\n8 [0x8]", "value": 7}),
        ({"colour": 0x0080FF}, {"color": "#ff8000"}),
    ],
)
def test_text_values_and_colours_become_args(read, zone, args):
    (found,), plain = rows(read(body({1: [Node("a", 0, 1, **zone), Node("a", 1, 2)]})), "args")
    assert (json.loads(found), plain) == (args, (None,))


def test_a_value_was_plain_decimal_before_0_12():
    old, new = (
        zonestore.open(SAMPLES / "tracy" / f"rich-{v}.tracy").search(where="args.value>0") for v in ("0.10.0", "0.14.0")
    )
    assert len(old) == len(new) > 0


def test_a_name_given_at_run_time_replaces_that_of_the_location(read):
    trace = read(body({1: [Node("load", 0, 1, renamed="load sky"), Node("load", 1, 2)]}))
    assert rows(trace, "name", "function") == [("load sky", "load"), ("load", "load")]


def test_names_are_grouped_after_invalid_bytes_are_replaced(read):
    trace = read(body({1: [Node(b"a\xfe", 0, 1), Node(b"a\xff", 1, 2)]}))
    assert trace.stats().select("name", "count").rows() == [("a\ufffd", 2)]
    assert codes(trace) == ["invalid_utf8"]


@pytest.mark.parametrize("duration", [-1, -2, -3])
def test_a_zone_that_ends_before_it_starts_is_reported(read, duration):
    trace = read(body({1: [Node("a", 10, 10 + duration)]}))
    assert (rows(trace, "complete"), codes(trace)) == ([(False,)], ["negative_duration"])


def test_the_system_names_a_thread_that_the_program_did_not(read):
    names = {1: ("main", "game"), 2: ("2", "audio"), 3: (None, "io"), 4: ("4", "ntdll.dll")}
    trace = read(body({id: [Node("a", 0, 1)] for id in range(1, 6)}, names=names))
    assert [track.name for track in trace.tracks] == ["main", "audio", "io", "4", "5"]


@pytest.mark.parametrize(
    ("api", "owner", "timeline", "recorded_at", "launcher"),
    [
        (VULKAN, 0, 1, 25, 1),
        (VULKAN, 0, 1, 35, 0),
        (VULKAN, 0, 9, 25, None),
        (OPENGL, 2, 0, 25, 2),
        (CUDA, 0, 100_007, 22, 2),
        (CUDA, 0, 100_007, 23, None),
    ],
)
def test_finds_the_launcher(read, api, owner, timeline, recorded_at, launcher):
    threads = {1: [Node("frame", 10, 40, [Node("draw", 20, 30)])], 2: [Node("launch", 22, 28)]}
    zone = Node("blur", 50, 60, recorded=(recorded_at, recorded_at + 1), query=65_535)
    trace = read(body(threads, [(api, owner, {timeline: [zone]})]))
    assert rows(trace.filter(kind="gpu"), "launcher_id", "query_id") == [(launcher, 65_535)]


def test_each_cuda_stream_has_a_track_and_each_cuda_context_a_context(read, tmp_path):
    timelines = {thread: [Node("blur", 50, 60)] for thread in (100_007, 200_007, 100_013, 100_000, 165_535, 42)}
    trace = read(body(queues=[(CUDA, 0, timelines)]))
    first, second = "CUDA context 0", "CUDA context 0 (CUDA context 2)"
    expected = [(first, track) for track in ("42", "context waits", "event waits", "stream 13", "stream 7")]
    assert sorted(rows(trace, "context", "stream")) == [*expected, (second, "stream 7")]
    for suffix in ("zones", "json", "pftrace", "tracy"):
        trace.save(path := tmp_path / f"out.{suffix}")
        assert sorted(rows(zonestore.open(path), "context", "track")) == [*expected, (second, "stream 7")]


@pytest.mark.parametrize(
    ("line", "host"),
    [
        (b"User: (?)@node7.example", "node7.example"),
        (b"User: a@b@node7 (A @ B)", "node7"),
        (b"User: someone@\nOS: a@b c", None),
    ],
)
def test_the_host_is_kept_without_the_user(read, line, host):
    content = body({1: [Node("frame", 1, 2)]}, [(VULKAN, 0, {1: [Node("blur", 3, 4)]})])
    trace = read(content.replace(sized(b"User: someone@somewhere"), sized(line)))
    assert [(context.host, context.producer) for context in trace.contexts] == [(host, "Tracy")] * 2


def frames_of(trace):
    return trace.frames.select("set", "number", "start_ns", "end_ns").rows()


def test_numbers_frames_as_the_viewer_does_with_the_main_set_first(read):
    sets = [("audio", [(5, 8), (20, -1)]), (None, [0, 10, 30]), (1 << 63 | 7, [40])]
    assert frames_of(read(body(frames=sets, last=99))) == [
        ("Frames", 0, 0, 10),
        ("Frames", 1, 10, 30),
        ("Frames", 2, 30, 99),
        ("audio", 1, 5, 8),
        ("audio", 2, 20, 99),
        ("[7] Vsync", 1, 40, 99),
    ]


def test_frames_of_an_on_demand_capture_go_on_from_those_that_were_missed(read):
    trace = read(body(frames=[(None, [0, 10, 500, 520])], offset=411, last=550))
    assert frames_of(trace) == [("Frames", 412, 500, 520), ("Frames", 413, 520, 550)]


def test_a_program_that_marks_no_frame_has_none(read):
    assert frames_of(read(body(frames=[(None, [0, 10])]))) == []


@pytest.mark.parametrize("version", ["0.7.8", "0.10.0", "0.12.2", "0.14.0"])
def test_counts_what_it_skips(version):
    skipped = zonestore.open(SAMPLES / "tracy" / f"rich-{version}.tracy").info()["skipped"]
    assert skipped.keys() - {"GPU notes", "program sections"} == {
        "call stacks",
        "frame images",
        "source files",
        "uncontended lock waits",
    }


def test_refuses_an_older_version_by_name(read):
    with pytest.raises(FormatVersionError, match=r"0\.7\.7.*tracy-update"):
        read(body(version=(0, 7, 7)))


def test_reads_a_newer_version_with_a_warning_only_if_its_layout_fits(read):
    newer = body({1: [Node("a", 1, 2)]}, version=(0, 15, 0))
    assert (rows(read(newer), "name"), codes(read(newer))) == ([("a",)], ["tracy_newer_version"])
    for other_layout in (newer + b"\0", newer[:-1], newer[:8] + b"\1" + newer[8:]):
        with pytest.raises(FormatVersionError, match=r"0\.15\.0"):
            read(other_layout)


def test_damage_after_the_zones_is_a_warning(read):
    trace = read(body({1: [Node("a", 1, 2)]}) + b"more")
    assert (rows(trace, "name"), codes(trace)) == ([("a",)], ["tracy_damaged_tail"])


@pytest.mark.parametrize("codec", ["lz4", "zstd"])
def test_a_cut_file_gives_the_zones_before_the_cut(read, codec):
    whole = packed(body({1: [Node("main", 0, 10**6, many(12_000))]}), codec, 2)
    trace = read(whole[: len(whole) * 3 // 4])
    main, *steps = rows(trace, "name", "start_ns", "duration_ns", "depth")
    assert (main, codes(trace)) == (("main", 0, None, 0), ["truncated"])
    assert len(steps) > 2000
    assert steps[:-1] == list(flat(many(len(steps) - 1), 1))


@pytest.mark.parametrize("size", [4, 5, 6, 9, 30])
def test_a_file_cut_before_its_zones_is_refused(read, size):
    with pytest.raises(zonestore.InputError, match="cut short"):
        read(packed(body({1: many(3)}))[:size])


def test_a_short_block_among_the_zones_is_refused(read):
    content = body({1: many(6000)})
    with pytest.raises(zonestore.InputError, match="block 1 "):
        read(packed(content[:100_000], "lz4") + packed(content[100_000:], "lz4")[6:])


@given(st.data())
def test_any_damage_gives_a_trace_or_one_error(read, data):
    zones = [Node("a", 1, 9, [Node("b", 2, 3, text=b"x", renamed="c")]), Node("a", 10, -1)]
    content = bytearray(body({1: zones}, [(VULKAN, 0, {1: zones})], frames=[(None, [0, 1, 2])], names={1: ("m", "n")}))
    for _ in range(data.draw(st.integers(1, 3))):
        content[data.draw(st.integers(8, 950))] = data.draw(st.sampled_from([0, 1, 0x7F, 0x80, 0xFF]))
    try:
        trace = read(bytes(content), TINY)
    except zonestore.InputError as error:
        assert "capture.bin" in str(error)
    else:
        assert trace.stats()["count"].sum() == sum(trace.info()["zones"].values())
