"""Each parser by itself and in memory, which is quick enough for millions of executions.

An input's first byte chooses options, such as where the rest is cut in two. Besides crashes, the targets look for
output that is malformed or that depends on such a cut.
"""

import io
import json
import struct
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest import mock

import lz4.block
import numpy as np
import pyarrow as pa

from fuzz import seeds
from zonestore.formats.chrome import _rows as chrome_rows
from zonestore.formats.chrome import _scanner as chrome_scanner
from zonestore.formats.chrome._members import members_of
from zonestore.formats.csv import reader as csv_reader
from zonestore.formats.csv.header import possible_headers
from zonestore.formats.csv.numbers import integers, plain_numbers
from zonestore.formats.csv.reader import CsvReader
from zonestore.formats.ftrace import _events as ftrace_events
from zonestore.formats.ftrace import _lines as ftrace_lines
from zonestore.formats.perfetto import _packets, _recognition
from zonestore.formats.perfetto.messages import Message
from zonestore.formats.perfetto.typed_values import EXTENSION_DESCRIPTOR, TypedValues
from zonestore.formats.perfetto.writer import _encoder as perfetto_encoder
from zonestore.formats.rocm.csv_quotes import QuoteRepair
from zonestore.formats.rocm.json_stream import JsonStream
from zonestore.formats.source import MAGIC_BYTES, Source
from zonestore.formats.sycl import _calls as sycl_calls
from zonestore.formats.sycl import _scanner as sycl_scanner
from zonestore.formats.tracy import _args as tracy_args
from zonestore.formats.tracy import layout
from zonestore.formats.tracy._body import Body
from zonestore.formats.tracy._locks import LockWalker
from zonestore.formats.tracy._timeline import Walker
from zonestore.formats.tracy.container import Blocks, write_blocks
from zonestore.formats.xspace import _events as xspace_events
from zonestore.formats.xspace import _stats as xspace_stats
from zonestore.ingest import Ingest
from zonestore.ingest.report import Report
from zonestore.model.errors import InputError
from zonestore.native._json import are_objects
from zonestore.native._protobuf import encoded, end_of_run, field_at, fields
from zonestore.native.arrays import Runs
from zonestore.native.ipc import inflated_bytes
from zonestore.runtime.pool import submit
from zonestore.store import _indexer, _tree
from zonestore.store.args import pack_args, unpack_args
from zonestore.store.directory import PARQUET_MAGIC, Directory, Extent, Facts, Segment, read_tail
from zonestore.store.parquet import _encodings, columns
from zonestore.store.parquet.decoding import decoded


class Parser(NamedTuple):
    parse: Callable[[int, bytes], None]
    samples: Callable[[], list[bytes]]
    # One that is all Python and libraries runs without the sanitizers, which could not see into it.
    compiled: bool = True

    def seeds(self) -> list[bytes]:
        return [bytes([number * 37 % 256]) + sample for number, sample in enumerate(self.samples() * 3)]

    def run(self, data: bytes) -> None:
        self.parse(data[0] if data else 0, data[1:])


def _halves(options: int, data: bytes) -> list[bytes]:
    cut = len(data) * options // 256
    return [half for half in (data[:cut], data[cut:]) if half]


def _column(data: bytes, type: pa.DataType = pa.large_string()) -> pa.Array:  # noqa: B008
    """One value, in a buffer of exactly its size. It need not be UTF-8."""
    return pa.Array.from_buffers(type, 1, [None, pa.py_buffer(struct.pack("<qq", 0, len(data))), pa.py_buffer(data)])


def _require_objects(texts: pa.Array) -> None:
    for text in filter(None, texts.to_pylist()):
        with suppress(RecursionError):
            assert isinstance(json.loads(text.decode(errors="replace"), parse_int=str), dict), text


def _chrome(options: int, data: bytes) -> None:
    def new(type: Any) -> Any:
        return type(chrome_rows.EventTables(whole_is_ns=options & 1, bound=options & 2), unescaped_names=options & 1)

    def scanned(pieces: list[bytes], *, scouted: bool) -> tuple[list[bytes], list[Any], list[object]]:
        scanner, scout, found = new(chrome_scanner.Scanner), new(chrome_scanner.Scout), []
        for piece in (*pieces, b""):
            scout.read_from(io.BytesIO(piece), len(piece))
            if scouted:
                scout.scan()
            found += filter(None, [scanner.follow(scout)])
        texts = [text for some in found for text in some.batch.zones.texts.to_pylist()]
        times = [time for some in found for time in some.batch.zones.rows["time_ns"].tolist()]
        problems = [(count, offset) for _, count, _, offset in scanner.problems()]
        return scanner.take_headers(), texts, [sum(some.events for some in found), times, problems]

    headers, texts, _ = whole = scanned([data], scouted=False)
    assert whole == scanned(_halves(options, data), scouted=True)
    _require_objects(pa.array([*(b"{%b}" % header for header in headers), *texts], pa.binary()))
    for text in filter(None, texts):
        with suppress(RecursionError):
            members = json.loads(text.decode(errors="replace"), parse_int=str, object_pairs_hook=list)
            assert len(members_of(pa.array([text], pa.large_binary()))[0]) == len(members)
    members_of(pa.array([data], pa.large_binary()))


def _json_objects(_: int, data: bytes) -> None:
    """The lexer and Python agree on what is a JSON object."""
    text = data.decode("latin-1")
    try:
        members = json.loads(text, parse_int=str, parse_constant=int)
    except ValueError:
        members = None
    except RecursionError:
        return
    assert are_objects(_column(data))[0] == bool(isinstance(members, dict) and members and text == text.strip())


def _xspace(options: int, data: bytes) -> None:
    """The same bytes are taken as both tables of a plane, as its stats and as its events."""
    field_at(data, len(data) * options // 256)
    assert end_of_run(data, 0, len(data), data[0] if data else 0) <= len(data)

    def parsed(most_bytes: int) -> list[object]:
        stats: Any = xspace_stats.Stats()
        events: Any = xspace_events.Events(stats, options & 1, options & 2)  # type: ignore[call-arg]
        events.are_counters = options & 12 == 12
        stats.add_names(data)
        events.add_metadata(data)
        _require_objects(events.shared_args.take())
        _require_objects(pa.array([stats.as_json(data)], pa.binary()))
        rest, rows, numbered = memoryview(data), list[Any](), list[Any]()
        while rest:
            rest = rest[events.add_events(rest, options << 55, most_bytes) :]
            for *numbers, args in (events.zones.take(), events.instants.take(), events.addressed.take()):
                _require_objects(args)
                rows += zip(*(column.tolist() for column in numbers), args.fill_null(b"").to_pylist(), strict=True)
            blocks, points = events.blocks.take(xspace_events.BLOCK), events.points.take(xspace_events.POINT)
            strings = [stats.spelled(number) for number in (*blocks["allocator"], *points["stat"]) if number >= 0]
            numbered += [*blocks.tolist(), *points.tolist(), *strings]
        return [sorted(rows), sorted(map(repr, numbered))]

    assert parsed(1) == parsed(1 << 30)


def _xspace_samples() -> list[bytes]:
    planes = [fields(plane) for seed in seeds.xspace_seeds() for plane in fields(seed)[1]]
    return [
        b"".join(encoded(4, one) for one in (*plane.get(4, ()), *plane.get(5, ()), *fields(line)[4]))
        for plane in planes
        for line in plane.get(3, ())
    ]


def _perfetto(options: int, data: bytes) -> None:
    _recognition.are_packets(data)
    parser = _packets.Parser(ftrace_events.Events(), 1 << 30)
    stop, at = None, 0
    while stop not in (_packets.Stop.NEEDS_DATA, _packets.Stop.DAMAGED):
        stop, at, _ = parser.parse(data, at)
    parser.events.slices.finish()
    parser.events.counters.finish()
    if options & 1:
        descriptors = map(Message, parser.descriptors.values().to_pylist())
        extensions = [one for packet in descriptors for one in packet.messages(EXTENSION_DESCRIPTOR)]
        ingest = Ingest(None, "", "perfetto")
        for rows in (parser.events.slices, parser.events.marks.entries):
            args = TypedValues(extensions).resolve(ingest.text(rows.args.take()))
            _require_objects(args.cast(pa.large_binary()))


def _ftrace(options: int, data: bytes) -> None:
    scanner = ftrace_lines.Scanner(ftrace_events.Events())
    for half in _halves(options, data):
        scanner.scan(half)


def _sycl(options: int, data: bytes) -> None:
    calls = sycl_calls.Calls(Report("log"))
    scanner = sycl_scanner.Scanner(calls)
    for half in _halves(options, data):
        scanner.feed(half)
    scanner.finish()
    if calls.count:
        rows, arguments = calls.take()
        assert len(rows) == calls.count
        _require_objects(arguments)


_NEWEST = layout.layout_of(layout.NEWEST)
_SHAPES = [shape for shape in vars(_NEWEST).values() if isinstance(shape, tuple)]


_LISTS = [(layout.STRING_HEAD, np.dtype("u1")), (layout.FRAMES_HEAD, layout.FRAME)]


def _tracy(options: int, data: bytes) -> None:
    """A timeline of a thread or of a GPU, strings, frames, locks, or a section that is passed over."""
    body = Body([_halves(options, data)], len(data), len(data))
    with suppress(EOFError, InputError):
        if options & 3 == 0:
            list(body.lists(*_LISTS[options >> 2 & 1]))
        elif options & 7 == 5:
            LockWalker(body, lambda thread: thread % 9, lambda *_: None, 16).walk()
        elif options & 3 == 1:
            body.skip(_SHAPES[body.uint(1) % len(_SHAPES)])
        else:
            walker = Walker(body, 16, gpu=options & 1, has_query_ids=options & 4)
            walker.begin(0, body.uint(4))
            while not walker.walk():
                walker.take()


def _tracy_samples() -> list[bytes]:
    thread = struct.pack("<I", 1) + struct.pack("<hqII", 1, 5, 0, 1) * 20 + bytes(18) + struct.pack("<q", 7) * 21
    gpu = struct.pack("<I", 30) + (struct.pack("<qqh3xHQ", 1, 2, 3, 4, 0) + struct.pack("<qqH", 5, 6, 7)) * 30
    events = b"".join(struct.pack("<q2xBB", 3, step % 2, step // 2 % 6) for step in range(24))
    locks = struct.pack("<Q27x4Q", 1, 2, 7, 8, 24) + events
    strings = struct.pack("<QQQ", 1, 8, 4) + b"name"
    return [strings, bytes(400), thread, gpu, locks, struct.pack("<BQ", 9, 1) + bytes(99)]


_RECORD = pa.schema({"id": pa.int64(), "name": pa.large_string()})


def _rocm_json(options: int, data: bytes) -> None:
    stream = JsonStream(io.BytesIO(data))
    with suppress(EOFError, InputError):
        for _ in stream.members():
            for _ in stream.elements():
                for key in stream.members():
                    if key == "agents" and options & 1:
                        list(stream.records(_RECORD))
                    else:
                        stream.skip()


class _InMemory(Source):
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._begin(Path("input"), "input", len(data), data[:MAGIC_BYTES])

    def _open_stored(self) -> io.BytesIO:
        return io.BytesIO(self._data)


class _AnyRows(CsvReader):
    def _is_cut(self, last_row: bytes, lines_above: list[bytes]) -> bool:
        return len(last_row) % 2 == 0


def _csv(options: int, data: bytes) -> None:
    """The first line that could be a header, the rows below it, and one column of them as numbers."""
    source = _InMemory(data)
    for header in islice(possible_headers(data), 1):
        reader = _AnyRows(source, header, SimpleNamespace(report=Report("input")))
        with suppress(InputError), mock.patch.object(csv_reader, "BLOCK_BYTES", 128 + 8 * options):
            for batch in reader._read(io.BufferedReader(io.BytesIO(data)), [options % len(header.titles)]):
                if zlib.crc32(data) % 32 == 0:
                    plain_numbers(batch[0], decimal_comma=header.separator == ";")
                    integers(batch[0], "column")


def _rocm_csv(_: int, data: bytes) -> None:
    """The repair of the quotes that rocprofv3 does not escape."""
    for header in islice(possible_headers(data), 1):
        repair = QuoteRepair(header, lambda *_: None)
        with suppress(InputError):
            repair.repaired(data[header.end :] + b"\n")
            repair.drop_pending()


def _tracy_blocks(_: int, data: bytes) -> None:
    def read() -> None:
        with suppress(EOFError, InputError), Blocks(io.BytesIO(data), _InMemory(data)) as blocks:
            assert sum(len(block) for some in blocks for block in some) <= blocks.most_bytes

    # Few streams, and as one task, within which all others run at once.
    data = data[:5] + bytes(byte % 4 for byte in data[5:6]) + data[6:] if data.startswith(layout.MAGIC) else data
    submit(read).result()


def _tracy_blocks_samples() -> list[bytes]:
    block, written = lz4.block.compress(b"tracy" * 99, store_size=False), io.BytesIO()
    write_blocks(written, [b"tracy" * 15_000])
    return [written.getvalue(), b"tlZ\x04" + struct.pack("<I", len(block)) + block]


def _packed_args(_: int, data: bytes) -> None:
    unpack_args(_column(data, pa.large_binary()))
    assert unpack_args(pack_args(_column(data)).dictionary_decode()).buffers()[2] == data


def _tracy_texts(options: int, data: bytes) -> None:
    """Args become a zone's text, and a text becomes args."""
    tracy_args.texts_and_colours(_column(data))
    one = np.ones(1, np.uint32)
    _require_objects(tracy_args.zone_args(one, one * options, np.array([0, 0, len(data)]), data, options & 1))


@cache
def _one_path_encoder() -> Any:
    """It may keep no interned bytes, so that one input does not affect the next."""
    labels = {**dict.fromkeys(("name", "category", "file", "function"), _column(b"a")), "line": pa.array([1], "i4")}
    lanes = {"uuid": pa.array([1]), "descriptor": _column(b""), "stream": _column(b"7")}
    return perfetto_encoder.Encoder(np.zeros(1, perfetto_encoder.PATH), labels, _column(b"flag"), lanes, 1, 0)


def _perfetto_annotations(_: int, data: bytes) -> None:
    """Whatever the args, the packets that are written for them are sound."""
    zero, time, none = np.zeros(1, np.int32), np.ones(1, np.int64), np.zeros(0, np.int64)
    packets = _one_path_encoder().add(zero, zero, zero, time, time, _column(data), none, none).tobytes()
    parser = _packets.Parser(ftrace_events.Events(), 1 << 30)
    assert parser.parse(packets, 0)[1] == len(packets)
    assert not parser.damaged


def _directory(_: int, data: bytes) -> None:
    sealed = data + struct.pack("<II", len(data), 1)
    file = sealed + struct.pack("<I4sI4s", zlib.crc32(sealed), b"ZONE", 0, PARQUET_MAGIC)
    for content in (file, data):
        with suppress(InputError):
            read_tail(pa.BufferReader(content), "file")


def _directory_samples() -> list[bytes]:
    tables = {"paths": Extent(4, 10, 99)}
    encoded = Directory(Facts("tracy", 5, "0" * 32), tables, 7, {"marks": Segment(tables, Extent(14, 9, 1))}).encode()
    return [encoded[: encoded.rindex(b"}", 0, -16) + 1], encoded + struct.pack("<I4s", 0, PARQUET_MAGIC)]


def _arrow_message(_: int, data: bytes) -> None:
    """Whatever pyarrow takes for a message must be measured without an exception."""
    try:
        message = pa.ipc.read_message(pa.py_buffer(data))
    except (pa.ArrowException, OSError, EOFError):
        return
    inflated_bytes(message)


def _arrow_samples() -> list[bytes]:
    table, out = pa.table({"name": pa.array(["a", "b", "a"]).dictionary_encode()}), io.BytesIO()
    with pa.ipc.new_stream(out, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as stream:
        stream.write_table(table)
    return [message.serialize().to_pybytes() for message in pa.ipc.MessageReader.open_stream(out.getvalue())]


_ZONE = np.dtype([(name, "i1") for name in ("lane", "label", "depth", "start", "duration")])
_FLAGS = np.array([0, 1, 0, 0], np.uint8)


def _call_tree(options: int, data: bytes) -> None:
    """Two row groups are indexed, and walked again with an index that may be wrong."""
    zones = np.frombuffer(data, _ZONE, len(data) // _ZONE.itemsize)
    indexer = _indexer.Indexer()
    for group in filter(len, (zones[: len(zones) // 2], zones[len(zones) // 2 :])):
        lanes, labels, depths = (group[name].astype(np.int32) for name in ("lane", "label", "depth"))
        starts, durations = group["start"].astype(np.int64), np.maximum(group["duration"], -3, dtype=np.int64)
        try:
            index = indexer.index(*Runs.of(lanes), labels, depths, starts, durations, _FLAGS, _FLAGS)
        except _indexer.TreeError:
            return
        with suppress(IndexError):
            holds = np.ones(len(depths), np.int8)
            _tree.derive(
                0,
                index.present["path_id"][index.slots],
                starts,
                durations,
                depths,
                holds,
                options,
                index.carried,
                0,
                99,
                0,
                len(group),
            )
    indexer.finish()


def _args_samples() -> list[bytes]:
    own = b'{"text":"a\\u000ab\\"","value":42,"color":"#ff8000"}'
    return [own, b"12 [0xc]\ntext", *{line for seed in seeds.packed_args_seeds() for line in seed.split(b"\n")[:3]}]


_PAGE_FIELDS = (pa.field("start", pa.int64()), pa.field("path", pa.int32(), nullable=False))
_PAGE_ROWS = 140


def _parquet_pages(options: int, data: bytes) -> None:
    """Any bytes are decoded or declined, and the differences of any numbers come back as those numbers."""
    values = decoded(_PAGE_FIELDS[options & 1], _PAGE_ROWS, memoryview(data), is_compressed=bool(options & 2))
    assert values is None or len(values) == _PAGE_ROWS
    if len(numbers := np.frombuffer(data, np.int64, len(data) // 8) >> (options >> 2)):
        stretch = _encodings.deltas(numbers)
        assert _encodings.read_deltas(stretch.data, back := np.empty(stretch.values, np.int64))
        assert np.array_equal(back, numbers[: stretch.values])


def _page_samples() -> list[bytes]:
    (start, path), numbers = _PAGE_FIELDS, np.arange(_PAGE_ROWS, dtype=np.int32)
    with mock.patch.object(columns, "_LEAST_COMPRESSED_BYTES", 1 << 20):
        chunks = [columns.integers(start, numbers.astype(np.int64) ** 2), columns.nulls(start, _PAGE_ROWS)]
        chunks.append(columns.coded(path, pa.array(numbers[:9]), numbers[:9], numbers % 9))
    return [b"".join(chunk.pieces) for chunk in (*chunks, columns.integers(path, numbers**3))]


PARSERS = {
    "chrome": Parser(_chrome, seeds.chrome_seeds),
    "perfetto": Parser(_perfetto, seeds.perfetto_seeds),
    "xspace": Parser(_xspace, _xspace_samples),
    "ftrace": Parser(_ftrace, seeds.ftrace_seeds),
    "sycl": Parser(_sycl, lambda: seeds.heads("sycl/*")),
    "tracy": Parser(_tracy, _tracy_samples),
    "rocm-json": Parser(_rocm_json, seeds.rocm_json_seeds),
    "csv": Parser(_csv, seeds.table_seeds, compiled=False),
    "rocm-csv": Parser(_rocm_csv, lambda: seeds.heads("rocm/pipeline_csv/*_trace.csv"), compiled=False),
    "tracy-blocks": Parser(_tracy_blocks, _tracy_blocks_samples, compiled=False),
    "json-objects": Parser(_json_objects, _args_samples),
    "packed-args": Parser(_packed_args, _args_samples),
    "tracy-texts": Parser(_tracy_texts, _args_samples),
    "perfetto-annotations": Parser(_perfetto_annotations, _args_samples),
    "directory": Parser(_directory, _directory_samples, compiled=False),
    "arrow-message": Parser(_arrow_message, _arrow_samples, compiled=False),
    "parquet-pages": Parser(_parquet_pages, _page_samples),
    "call-tree": Parser(_call_tree, lambda: [b"".join(bytes([1, 0, n % 3, n, 9 - n % 3]) for n in range(14))]),
}
