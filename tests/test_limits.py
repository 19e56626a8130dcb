"""An input past each limit in docs/limits.md gets a quick refusal, in a process whose memory and time are capped."""

import gzip
import json
import struct
import subprocess
import sys
import zlib
from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tracy_captures as tracy
import zstandard
from building import Zone, build, importing
from perfetto_traces import field, slices, varint

import zonestore
from fuzz.forging import Contents, stream_of
from zonestore.ingest import Nesting
from zonestore.model.zone_event import API

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")

MIB, GIB = 1 << 20, 1 << 30
MOST_RESIDENT_BYTES = 900 * MIB
MOST_CPU_S = 20
EMPTY_FRAME = zstandard.compress(b"")

# One process takes all inputs in turn, since starting it takes longer than most refusals.
CAPPED = f"""
import contextlib, io, json, resource, sys, time
from zonestore.cli import main

resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
for line in sys.stdin:
    resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + {MOST_CPU_S}, resource.RLIM_INFINITY))
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())), contextlib.redirect_stderr(io.StringIO()) as err:
        status = main(json.loads(line))
    with open("/proc/self/status") as facts:
        peak = next(int(fact.split()[1]) << 10 for fact in facts if fact.startswith("VmHWM"))
    print(json.dumps([status, err.getvalue(), peak]), flush=True)
"""


@pytest.fixture(scope="module")
def capped():
    with subprocess.Popen([sys.executable, "-c", CAPPED], stdin=-1, stdout=-1, text=True) as process:

        def run(*arguments):
            print(json.dumps(list(map(str, arguments))), file=process.stdin, flush=True)
            status, message, peak = json.loads(process.stdout.readline() or pytest.fail("the process died"))
            assert peak < MOST_RESIDENT_BYTES
            return status, message

        yield run


@cache
def frame(filler):
    """A zstd frame of 64 MiB. Frames can follow each other."""
    return zstandard.compress(filler * (64 * MIB // len(filler)), 1)


def bomb(head, filler, size=64 * GIB // 8, tail=b""):
    return zstandard.compress(head) + frame(filler) * (size // (64 * MIB)) + zstandard.compress(tail)


def deflated_lines(size):
    """After a full flush, deflate's blocks can be repeated."""
    deflater = zlib.compressobj()
    first = deflater.compress(b"# tracer: nop\n") + deflater.flush(zlib.Z_FULL_FLUSH)
    block = deflater.compress((b"#" * 4095 + b"\n") * 256) + deflater.flush(zlib.Z_FULL_FLUSH)
    return first + block * (size // MIB)


def zstd_packets(data):
    return field(1, field(133, data))


def nested_packets(levels, repeats, inner):
    for _ in range(levels):
        inner = zstd_packets(zstandard.compress(inner * repeats))
    return inner


def capture(head, filler=b"\0", size=0):
    """A Tracy capture whose body goes on with `size` bytes of filler."""
    filler *= -(-2 * tracy.BLOCK // len(filler))
    start = (head + filler)[: -(-len(head) // tracy.BLOCK) * tracy.BLOCK]
    zeros = zstandard.ZstdCompressor(1).compressobj()
    last = [zeros.compress(bytes(tracy.BLOCK)) + zeros.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK) for _ in range(3)][-1]
    return tracy.packed(start) + (struct.pack("<I", len(last)) + last) * (size // tracy.BLOCK)


BODY = tracy.body()
BEFORE_FRAME_SETS = BODY[: BODY.index(b"somewhere") + 9 + 36]
BEFORE_STRINGS = BEFORE_FRAME_SETS + bytes(8 + 16)
# What `tracy.body` ends with: no threads, no GPU contexts, and the empty sections after them.
BEFORE_GPU_CONTEXTS = BODY[: -(8 + 8 + 16 + 16 + 8 + 12 + 8 + 8 + 256 * 8 + 16 + 32 + 16 + 8)]
BEFORE_THREADS = BEFORE_GPU_CONTEXTS[: -(16 + 8)]
count = struct.Struct("<Q").pack
EVENT = b'{"ph":"X","name":"a","ts":1,"dur":1,"pid":1,"tid":1'
ROCM = b'{"rocprofiler-sdk-tool":[{"buffer_records":{"kernel_dispatch":[{"a":'
ROCM_CSV = b'"Domain","Function","Process_Id","Thread_Id","Correlation_Id","Start_Timestamp","End_Timestamp"\n'
FTRACE = b"# tracer: nop\n app-1 (1) [000] .... 1.000000: tracing_mark_write: B|1|a\n"
EXPANDS = "more than 2,000 times its size"


def arrow_bomb(new_writer):
    """Each batch is 16 MiB."""
    batch = pa.record_batch({name: pa.repeat(0, MIB) for name in ("start_ns", "duration_ns")})
    sink = pa.BufferOutputStream()
    with new_writer(sink, batch.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as out:
        for _ in range(70):
            out.write_batch(batch)
    return sink.getvalue().to_pybytes()


def parquet_bomb():
    table, sink = pa.table({"name": ["a" * 16 * MIB], "start_ns": [0], "duration_ns": [1]}), pa.BufferOutputStream()
    with pq.ParquetWriter(sink, table.schema, compression="zstd", use_dictionary=False, write_statistics=False) as out:
        for _ in range(70):
            out.write_table(table)
    return sink.getvalue().to_pybytes()


REFUSED = {
    "zstd around JSON": (lambda: bomb(b"[" + EVENT + b"},", b" "), EXPANDS),
    "zstd around a file that is copied": (lambda: bomb(b"PAR1", b" "), EXPANDS),
    "gzip around one endless row": (
        lambda: gzip.compress(ROCM_CSV) + gzip.compress(b"a" * MIB) * 8192,
        "longer than 16 MiB",
    ),
    "atrace -z within zstd": (lambda: zstandard.compress(b"TRACE:\n" + deflated_lines(8 * GIB)), EXPANDS),
    "Perfetto's empty frames": (
        lambda: nested_packets(1, 1, zstd_packets(EMPTY_FRAME * 300_000)),
        EXPANDS,
    ),
    "Perfetto packets": (lambda: zstd_packets(bomb(b"", field(1, field(900, bytes(MIB - 9))))), EXPANDS),
    "Perfetto packets within packets": (lambda: nested_packets(4, 1000, field(1, field(10, 1))), EXPANDS),
    "Arrow stream": (lambda: arrow_bomb(pa.ipc.new_stream), EXPANDS),
    "Arrow file": (lambda: arrow_bomb(pa.ipc.new_file), EXPANDS),
    "Parquet": (parquet_bomb, EXPANDS),
    "Tracy block": (lambda: b"tr\xfdP\1\1" + struct.pack("<I", len(frame(b" "))) + frame(b" "), "block 0 cannot be"),
    "Tracy list": (lambda: capture(BEFORE_STRINGS + count(GIB // 4), size=5 * GIB), "a capture of this size"),
    "Tracy string": (lambda: capture(BEFORE_STRINGS + count(1) + count(1) + count(129 * MIB), size=GIB), "128 MiB"),
    "Tracy frames": (
        lambda: capture(BEFORE_FRAME_SETS + count(1) + count(0) + b"\1" + count(GIB // 11), size=8 * GIB),
        "larger than 1 GiB",
    ),
    "Tracy frame sets": (lambda: capture(BEFORE_FRAME_SETS + count(65_537), size=GIB), "65,536 frame sets"),
    "Tracy threads": (lambda: capture(BEFORE_THREADS + count(2**20 + 1), size=GIB), "1,048,576 threads"),
    "Tracy GPU contexts": (lambda: capture(BEFORE_GPU_CONTEXTS + count(65_537), size=GIB), "65,536 GPU contexts"),
    "Tracy nesting": (
        lambda: capture(
            BEFORE_THREADS + count(1) + struct.pack("<Q21xI", 1, 1) + struct.pack("<hqII", 0, 1, 0, 1) * (2**20 + 1)
        ),
        "nested more than 1,048,576 deep",
    ),
    "rocprofv3 JSON nesting": (lambda: ROCM + b"[" * MIB, "nested more than 100 deep"),
    "rocprofv3 JSON record": (lambda: bomb(ROCM + b'"', b"a"), "larger than 64 MiB"),
    "table row": (lambda: bomb(b"name,start_ns,duration_ns\n", b"a", 64 * MIB), "longer than 16 MiB"),
}

LAST_EVENT = b"}," + EVENT + b"}]"
SYCL_CALL = b"---> piMemRelease(\n%b) ---> \tpi_result : PI_SUCCESS\n"
CUT = {
    "Chrome nesting": (lambda: b"[" + EVENT + b',"args":' + b"[" * MIB + b"]" * MIB + LAST_EVENT, "broken_event"),
    "Chrome event": (lambda: bomb(b"[" + EVENT + b',"s":"', b"a", 192 * MIB, b'"' + LAST_EVENT), "broken_event"),
    "Perfetto packet": (lambda: slices("a", 1, 2) + b"\n" + varint(129 * MIB) + bytes(100), "framing_damaged"),
    "Perfetto compressions": (lambda: nested_packets(5, 1, slices("a", 1, 2)), "packet_damaged"),
    "Perfetto annotation": (lambda: slices("a", 1, 2, field(4, nested_annotation(200))), "annotation_cut"),
    "ftrace line": (lambda: bomb(FTRACE, b"a", 64 * MIB), "ftrace_line_skipped"),
    "SYCL arguments": (lambda: SYCL_CALL % (b"\t<unknown> : 0x1\n" * 50_000), "long_arguments"),
    "SYCL open calls": (lambda: b"---> urQueueFinish\n" * 5000, "too_many_open_calls"),
}


def nested_annotation(levels):
    inner = field(10, "a") + field(4, 1)
    for _ in range(levels):
        inner = field(10, "a") + field(11, inner)
    return inner


@pytest.mark.parametrize("case", REFUSED)
def test_an_input_past_a_limit_is_refused(capped, tmp_path, case):
    make, cause = REFUSED[case]
    (tmp_path / "input").write_bytes(make())
    status, message = capped("info", tmp_path / "input")
    assert (status, cause in message, message.count("\n")) == (2, True, 1), message


@pytest.mark.parametrize("case", CUT)
def test_a_record_past_a_limit_is_left_out_with_a_warning(capped, tmp_path, case):
    make, code = CUT[case]
    (tmp_path / "input").write_bytes(make())
    status, message = capped("info", tmp_path / "input")
    assert (status, code in message) == (0, True), message


HEADS = {
    "nothing": b"",
    "Chrome": b"[" + EVENT + b"},",
    "rocprofv3 JSON": ROCM,
    "rocprofv3 CSV": ROCM_CSV,
    "table": b"name,start_ns,duration_ns\n",
    "ftrace": FTRACE,
    "systrace": b"<html>",
    "SYCL": b"---> urQueueFinish\n<--- urQueueFinish(",
}


@pytest.mark.parametrize("head", HEADS)
def test_a_long_run_of_one_character_takes_no_quadratic_time(capped, tmp_path, head):
    for run in (b" ", b"\n", b"1", b'"', b",", b"{", b"(", b"\\", b'{"a":'):
        (tmp_path / "input").write_bytes(HEADS[head] + run * (200_000 // len(run)) + b"x\n")
        assert capped("info", tmp_path / "input")[0] in (0, 2)


def test_calls_shows_arguments_that_python_cannot_parse(cli, tmp_path):
    for value in ("[" * 1000 + "]" * 1000, "1" * 5000):
        with importing(tmp_path / "t.zones") as ingest:
            lane = ingest.lane(ingest.track(ingest.context("p", "cpu", extensions=API), "t"), Nesting.CONTAINED).id
            ingest.add_zones([lane], [ingest.add_labels("call", api_kind="HIP")], [0], [1], args=[f'{{"a":{value}}}'])
        assert value in cli("calls", tmp_path / "t.zones").out


@pytest.fixture
def contents(tmp_path):
    build(tmp_path / "t.zones", [Zone("a" * 5000 + "!", 0, 10)]).close()
    return Contents.of(tmp_path / "t.zones")


def test_a_side_table_is_refused_before_it_is_unpacked(capped, tmp_path, contents):
    labels = contents.tables["labels"]
    body = pa.ipc.read_message(labels.to_batches()[0].serialize()).body
    claims_5_gib = stream_of(labels).replace(count(body.size), count(5 * GIB), 1)
    for piece, stored, cause in (
        ("labels.zst", bomb(claims_5_gib, b"\0"), "4 GiB"),
        ("labels", stream_of(labels, "zstd"), "compressed twice"),
    ):
        (tmp_path / "t.zones").write_bytes(contents.sealed(lambda name, data: stored if name == piece else data))  # noqa: B023
        status, message = capped("stats", tmp_path / "t.zones")
        assert (status, cause in message) == (2, True), message


def test_a_row_group_of_too_many_rows_is_refused(capped, tmp_path, contents):
    (tmp_path / "t.zones").write_bytes(contents.with_cell("groups", "zones", 0, 2**24 + 1).sealed())
    assert "`zones` is out of range" in capped("search", tmp_path / "t.zones")[1]


@pytest.mark.parametrize(
    ("option", "text", "status"),
    [
        ("--match", "(a+)+$", 0),
        ("--match", "(a|aa)*(a*)*b", 0),
        ("--match", "(.*a){200}b", 0),
        ("--match", "((a{1000}){1000}){1000}", 2),
        ("--match", r"(a*)\1b", 2),
        ("--match", "(" * 20_000, 2),
        ("--where", "a" + " " * 50_000 + "b", 2),
        ("--where", "name=a" + " " * 50_000 + "b", 0),
        ("--since", " " * 50_000 + "1" + " " * 50_000 + "!", 2),
    ],
    ids=lambda value: str(value)[:20],
)
def test_no_pattern_hangs_a_command(capped, tmp_path, contents, option, text, status):
    assert capped("stats", tmp_path / "t.zones", option, text)[0] == status


def test_the_library_matches_in_linear_time_too(tmp_path, contents):
    import polars as pl

    with zonestore.open(tmp_path / "t.zones") as trace:
        assert trace.search(match="(a+)+$").height == 0
        assert trace.search(match="(a+)+!$").height == 1
        assert trace.search(where=pl.col("name").str.contains("(a+)+$")).height == 0


def test_no_page_makes_a_regular_expression_of_what_is_typed():
    scripts = list(Path(zonestore.__file__).parent.rglob("*.js"))
    assert scripts
    assert not [
        s.name for s in scripts if any(call in s.read_text("utf-8") for call in ("RegExp", ".match(", ".matchAll("))
    ]
