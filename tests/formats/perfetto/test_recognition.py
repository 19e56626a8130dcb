"""Which files are Perfetto traces, bare or within an export of Flutter's DevTools."""

import gzip
import json
import zlib
from unittest import mock

import pytest
from google.protobuf import descriptor_pb2
from perfetto_traces import field, fixed, marked, packet, rows, slices, thread, warnings_of

import zonestore
from zonestore.formats import perfetto
from zonestore.formats.perfetto import devtools
from zonestore.formats.source import HEAD_BYTES, Source

TRACE = thread(1, 10, 11, "ui") + slices("build", 3, 8) + slices("paint", 9, 12)
LONG = "x" * HEAD_BYTES
ATTRIBUTE = field(1, field(1, "service.name"), field(2, field(1, "shop")))

OTHER_MESSAGES = {
    "XSpace": field(1, field(1, 1), field(2, "/host:CPU"), field(3, field(1, 7)), field(6, field(1, 1), field(4, 5))),
    "XSpace of stats alone": field(1, field(2, "Task Environment"), field(6, field(1, 1), field(3, 17))),
    "XSpace with a long plane": field(1, field(6, field(1, 1), field(5, LONG))),
    "GraphDef": field(1, field(1, "x"), field(2, "Placeholder"), field(5, field(1, "dtype"), field(2, field(6, 1)))),
    "HloProto": field(1, field(1, "jit_f"), field(2, "main"), field(3, field(1, "main")), field(6, 4), field(10, 1)),
    "ONNX graph": field(1, field(1, "x"), field(2, "y"), field(4, "Relu")) + field(2, "graph"),
    "pprof": field(1, field(1, 1), field(2, 2)) + field(2, field(1, b"\1"), field(2, b"\5")) + field(6, "samples"),
    "OpenTelemetry": field(1, field(1, ATTRIBUTE), field(2, field(2, field(5, "GET"), fixed(7, 9)))),
    "SentencePiece": field(1, field(1, "<unk>"), field(3, 2)) * 9,
    "descriptors": field(1, descriptor_pb2.DESCRIPTOR.serialized_pb),
    "a field 10 beside others": field(1, field(1, "a"), field(10, 1)) + field(2, 1),
}
TRACES = {
    "markers without a sequence": packet(field(1, marked("a", 1, 2, 5)), sequence=None),
    "only a heap profile": packet(field(37, field(1, b"")), field(3, 9999)),
    "compressed": packet(field(50, zlib.compress(TRACE)), sequence=None),
    "a long table of names": packet(field(12, field(2, field(1, 1), field(2, LONG))), sequence=None),
    "a long bundle": packet(field(1, marked(LONG, 1, 2, 5)), sequence=None),
    "a long packet of any sort": packet(field(37, LONG)),
    "a field of the future": packet(field(500, 1)) + TRACE,
    "damage after the first packet": thread(1, 10, 11) + b"junk",
}


@pytest.mark.parametrize("name", [*OTHER_MESSAGES, *TRACES])
def test_only_a_trace_passes_for_one(tmp_path, name):
    (tmp_path / "file").write_bytes((OTHER_MESSAGES | TRACES)[name])
    assert perfetto.sniff(Source(tmp_path / "file")) == (name in TRACES)


def export(trace=TRACE, **options):
    screen = {"flutterFrames": [{"number": 1}], "traceBinary": trace and list(trace)}
    return json.dumps({"devToolsSnapshot": True, "performance": screen}, **options).encode()


@pytest.mark.parametrize("piece_bytes", [16, HEAD_BYTES])
@pytest.mark.parametrize(
    "content",
    [
        export(separators=(",", ":")),
        b"\n" + export(indent=2).replace(b"\n", b"\r\n"),
        gzip.compress(b"\xef\xbb\xbf" + export()),
    ],
    ids=["compact", "indented", "compressed"],
)
def test_an_export_of_devtools_reads_as_its_trace(read, content, piece_bytes):
    with mock.patch.object(devtools, "HEAD_BYTES", piece_bytes):
        trace = read(content, strict=True)
    assert rows(trace, "name", "track", "duration_ns") == [("build", "ui", 5), ("paint", "ui", 3)]


def test_a_cut_export_gives_its_whole_zones(read):
    trace = read(export()[:-12])
    assert (trace.stats()["count"].sum(), warnings_of(trace)) == (1, {"truncated": 1})


@pytest.mark.parametrize("wrong", [b"256", b"-1", b"1.5", b'"a"', b"", b"\xff"])
def test_an_export_with_other_values_than_bytes_is_refused(read, wrong):
    with pytest.raises(zonestore.InputError, match="not a list of bytes"):
        read(export().replace(b"[10,", b"[10," + wrong + b","))


def test_an_export_without_a_trace_is_left_to_other_readers(tmp_path):
    (tmp_path / "file").write_bytes(export(None))
    assert not perfetto.sniff(Source(tmp_path / "file"))


@pytest.mark.parametrize("lookalike", [field(10, 1), field(60, field(1, 3))])
def test_records_with_a_text_where_a_packet_has_a_message_are_no_trace(tmp_path, lookalike):
    (tmp_path / "t").write_bytes(5 * field(1, field(1, "name"), lookalike))
    assert not perfetto.sniff(Source(tmp_path / "t"))
