"""Each limit in docs/limits.md from both sides: what reaches it is read, and one more is not.

`test_limits.py` has the inputs far past them, whose refusal must be quick.
"""

import struct

import pytest
import tracy_captures as tracy
import zstandard
from building import Zone, build, importing
from perfetto_traces import field, slices, varint

import zonestore
from fuzz.forging import Contents
from zonestore.formats import source
from zonestore.formats.tracy import reader as tracy_reader
from zonestore.formats.tracy._body import Body
from zonestore.formats.tracy.layout import CONTINUOUS_FRAME
from zonestore.store import file as stored_file
from zonestore.store import tables

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
EVENT = b'{"ph":"X","name":"a","ts":1,"dur":1,"pid":1,"tid":1'
TABLE = b"name,start_ns,duration_ns,text\n"
ROCM_CSV = b'"Domain","Function","Process_Id","Thread_Id","Correlation_Id","Start_Timestamp","End_Timestamp"\n'
FTRACE = b" app-1 (1) [000] .... 1.000000: tracing_mark_write: "


def padded(head, size, tail=b"", filler=b"a"):
    return head + filler * (size - len(head) - len(tail)) + tail


def rocm_json(record):
    return b'{"rocprofiler-sdk-tool":[{"buffer_records":{"kernel_dispatch":[{"size":1},%b]}}]}' % record


def nested(wrap, inner, levels):
    for _ in range(levels):
        inner = wrap(inner)
    return inner


def packet_of(size):
    return slices("a", 1, 2) + b"\n" + varint(size) + padded(varint(900 << 3 | 2) + varint(size - 6), size)


def annotated(*annotations):
    return slices("a", 1, 2, *(field(4, annotation) for annotation in annotations))


def chain(levels):
    """Tracy zones, each within the one before."""
    body = tracy.body({1: [tracy.Node("a", 0, 0)]})
    opening, closing = struct.pack("<hqII", -1, 0, 0, 0), bytes(8)
    return body.replace(
        opening + closing, struct.pack("<hqII", -1, 0, 0, 1) * (levels - 1) + opening + closing * levels
    )


# What makes an input of a size, the limit, and the words of the warning or the error past it.
EDGES = {
    "Chrome event": (lambda n: b"[%b},%b]" % (EVENT, padded(EVENT + b',"s":"', n, b'"}')), 128 * MIB, "broken_event"),
    "Chrome nesting": (lambda n: b'[%b},%b,"s":%b%b}]' % (EVENT, EVENT, b"[" * n, b"]" * n), 1024, "broken_event"),
    "rocprofv3 record": (lambda n: rocm_json(padded(b'{"a":"', n, b'"}')), 64 * MIB, "larger than 64 MiB"),
    "rocprofv3 string": (
        lambda n: b'{"rocprofiler-sdk-tool":[{"other":%b}]}' % padded(b'"', n, b'"'),
        64 * MIB,
        "larger than 64 MiB",
    ),
    "rocprofv3 nesting": (lambda n: rocm_json(b'{"a":' * n + b"1" + b"}" * n), 100, "nested more than 100"),
    "rocprofv3 row": (
        lambda n: ROCM_CSV + padded(b'"HIP_RUNTIME_API","', n, b'",1,1,1,1000000000001,1000000000002') + b"\n",
        16 * MIB,
        "longer than 16 MiB",
    ),
    "table row": (lambda n: TABLE + b"a,0,1,\n" + padded(b"a,2,1,", n) + b"\na,4,1,\n", 16 * MIB, "longer than 16 MiB"),
    "table header's line": (lambda n: b"title\n" * (n - 1) + TABLE + b"a,0,1,\n", 20, "not a trace"),
    "table header's end": (lambda n: padded(b"", n, b"\n" + TABLE) + b"a,0,1,\n", 64 * KIB, "not a trace"),
    "Tracy string": (
        lambda n: tracy.packed(tracy.body({1: [tracy.Node("a", 0, 1)]}, names={2: ("a" * n, None)})),
        128 * MIB,
        "longer than 128 MiB",
    ),
    "Tracy header string": (
        lambda n: tracy.packed(tracy.body().replace(tracy.sized(b"game"), tracy.sized(b"a" * n))),
        64 * KIB,
        "its header has a name of",
    ),
    "Tracy frame sets": (lambda n: tracy.packed(tracy.body(frames=[(None, [0])] * n)), 65_536, "65,536 frame sets"),
    "Tracy nesting": (lambda n: tracy.packed(chain(n)), MIB, "nested more than 1,048,576"),
    "Perfetto packet": (packet_of, 128 * MIB, "framing_damaged"),
    "Perfetto compressions": (
        lambda n: nested(lambda inner: field(1, field(133, zstandard.compress(inner))), slices("a", 1, 2), n),
        4,
        "packet_damaged",
    ),
    "Perfetto annotations": (
        lambda n: annotated(field(10, "a") + field(6, "a" * (n - len('{"a":""'))), field(10, "b") + field(4, 1)),
        16 * MIB,
        "annotation_cut",
    ),
    "Perfetto nesting": (
        lambda n: annotated(nested(lambda inner: field(10, "a") + field(11, inner), field(10, "a") + field(4, 1), n)),
        128,
        "annotation_cut",
    ),
    "ftrace line": (
        lambda n: b"# tracer: nop\n%bB|1|a\n%b\n" % (FTRACE, padded(FTRACE + b"B|1|", n)),
        MIB,
        "ftrace_line_skipped",
    ),
    "SYCL arguments": (
        lambda n: b"---> piMemRelease(\n\t%b\n) ---> \tpi_result : PI_SUCCESS\n" % padded(b"<unknown> : ", n),
        256 * KIB,
        "long_arguments",
    ),
    "SYCL open calls": (lambda n: b"---> urQueueFinish\n" * n, 4096, "too_many_open_calls"),
    "earliest start": (lambda n: TABLE + b"a,%d,0,\n" % -n, 2**62 - 1, "impossible_time"),
    "latest start": (lambda n: TABLE + b"a,%d,0,\n" % n, 3 * 2**60 - 1, "impossible_time"),
    "duration": (lambda n: TABLE + b"a,0,%d,\n" % n, 2**60 - 1, "impossible_time"),
    "sum of durations": (
        lambda n: TABLE + b"a,0,%d,\n" % (n // 16) * 16 + b"a,0,%d,\n" % (n % 16),
        2**63 - 1,
        "292 years",
    ),
}
# These would take gigabytes or minutes at their real size, so the constant that holds each is lowered.
LOWERED = {
    "unpacked bytes": (
        {(source, "ANY_FILE_MAY_UNPACK_TO"): 5000, (source, "MOST_EXPANSION"): 1},
        (lambda n: zstandard.compress(padded(b"[" + EVENT + b"}", n, b"]", b" ")), 5000, "times its size"),
    ),
    "Tracy threads": (
        {(tracy_reader, "_MOST_THREADS"): 9},
        (lambda n: tracy.packed(tracy.body({id: [] for id in range(n)})), 9, "9 threads"),
    ),
    "Tracy GPU contexts": (
        {(tracy_reader, "_MOST_GPU_CONTEXTS"): 9},
        (lambda n: tracy.packed(tracy.body(queues=[(1, 0, {})] * n)), 9, "9 GPU contexts"),
    ),
}


def test_tracy_lists_end_at_their_limit():
    """The list is announced and never comes, so within the limit the file is only cut short."""
    for frames, words in ((GIB // 12, "cut short"), (GIB // 12 + 1, "larger than 1 GiB")):
        body = Body([[struct.pack("<Q", frames)]], 2 * GIB, 2 * GIB)
        with pytest.raises((EOFError, zonestore.InputError)) as refusal:
            body.array(CONTINUOUS_FRAME)
        assert words in (str(refusal.value) or "cut short")


def said(cli, path):
    outcome = cli("info", path, "--format", "json")
    return outcome.status, outcome.err


@pytest.mark.parametrize("case", [*EDGES, *LOWERED])
def test_an_input_may_reach_a_limit_but_not_pass_it(cli, tmp_path, monkeypatch, case):
    constants, (make, limit, words) = LOWERED.get(case) or ({}, EDGES[case])
    for (module, name), value in constants.items():
        monkeypatch.setattr(module, name, value)
    (path := tmp_path / "input").write_bytes(make(limit))
    status, message = said(cli, path)
    assert (status, words in message) == (0, False), message
    path.write_bytes(make(limit + 1))
    status, message = said(cli, path)
    path.unlink()
    assert (status, words in message) == (0 if "_" in words else 2, True), message


@pytest.mark.parametrize(("size", "rank"), [(4 * MIB - 1, 3), (4 * MIB, None)])
def test_a_long_value_beside_the_events_is_passed_over(tmp_path, size, rank):
    member = b'"distributedInfo":' + padded(b'{"rank":3,"s":"', size, b'"}')
    (tmp_path / "input").write_bytes(b'{%b,"traceEvents":[%b}]}' % (member, EVENT))
    assert [context.rank for context in zonestore.open(tmp_path / "input", strict=True).contexts] == [rank]


@pytest.mark.parametrize(("size", "status"), [(8 * MIB, "UR_RESULT_SUCCESS"), (8 * MIB + 20, None)])
def test_a_long_line_of_a_sycl_log_is_read_as_several(tmp_path, size, status):
    line = padded(b"<--- urQueueFinish(.hQueue = 0x1", size, b") -> UR_RESULT_SUCCESS;", b" ")
    (tmp_path / "input").write_bytes(b"---> urQueueFinish\n%b\n" % line)
    assert zonestore.open(tmp_path / "input").search()["status"].to_list() == [status]


@pytest.mark.parametrize(("recordings", "status"), [(MIB, 0), (MIB + 1, 2)])
def test_the_recordings_of_a_file(cli, tmp_path, recordings, status):
    with importing(tmp_path / "t.zones") as ingest:
        lane = ingest.lane(ingest.track(ingest.context("p", "cpu", recording=recordings - 1), "t"))
        ingest.add_zones(lane.id, ingest.add_labels("a"), 0, 1)
    assert said(cli, tmp_path / "t.zones")[0] == status


def test_the_batches_of_a_table(cli, tmp_path, monkeypatch):
    build(tmp_path / "t.zones", [Zone("a", 0, 1)]).close()
    for limit, status in ((2, 0), (1, 2)):
        monkeypatch.setattr(stored_file, "_MOST_MESSAGES", limit)
        assert said(cli, tmp_path / "t.zones")[0] == status


@pytest.mark.parametrize("zones", [tables.MOST_GROUP_ROWS, tables.MOST_GROUP_ROWS + 1])
def test_the_rows_of_a_group(cli, tmp_path, zones):
    build(tmp_path / "t.zones", [Zone("a", 0, 1)]).close()
    forged = (
        Contents.of(tmp_path / "t.zones").with_cell("groups", "zones", 0, zones).with_cell("totals", "count", 0, zones)
    )
    (tmp_path / "t.zones").write_bytes(forged.sealed())
    assert cli("stats", tmp_path / "t.zones").status == (0 if zones == tables.MOST_GROUP_ROWS else 2)


@pytest.mark.parametrize(("name_bytes", "status"), [(90_000, 0), (100_000, 2)])
def test_a_side_table_is_written_only_if_it_can_be_read(cli, tmp_path, monkeypatch, name_bytes, status):
    (tmp_path / "input").write_bytes(TABLE + b"a" * name_bytes + b",0,1,\n")
    assert cli("convert", tmp_path / "input", tmp_path / "before.zones").status == 0
    monkeypatch.setattr(tables, "MOST_TABLE_BYTES", 100_000)
    assert cli("convert", tmp_path / "input", tmp_path / "after.zones").status == status
    assert said(cli, tmp_path / "before.zones")[0] == status
