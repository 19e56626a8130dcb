"""What is fuzzed: for each parser its seeds, and how a mutated seed becomes a file."""

import gzip
import json
import random
import struct
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import cycle, islice
from pathlib import Path
from unittest import mock

import lz4.block
import pyarrow as pa

import zonestore
from fuzz.edits import EDIT, edited
from fuzz.forging import Contents
from tests.rocm_outputs import TO_HOST, Call, Process, Work, as_json
from zonestore.formats.source import Source
from zonestore.formats.tracy import container, layout
from zonestore.ingest import limits

ROOT = Path(__file__).parents[1]
SAMPLES, EXAMPLES = ROOT / "tests" / "samples", ROOT / "examples"
_SEED_BYTES = 6000

Query = Callable[[zonestore.Trace, Path], object]
_AFTER_IMPORT: tuple[Query, ...] = (lambda trace, folder: (trace.search(), trace.save(folder / "out.zones")),)
_OF_ARGS: tuple[Query, ...] = (
    lambda trace, _: trace.stats(by="args.value", percentiles=50),
    lambda trace, folder: trace.save(folder / "out.json"),
    lambda trace, folder: trace.save(folder / "out.tracy"),
    lambda trace, folder: trace.save(folder / "out.pftrace"),
)
_ALL_QUERIES: tuple[Query, ...] = (
    *_AFTER_IMPORT,
    *_OF_ARGS,
    lambda trace, _: trace.search(stack=True),
    lambda trace, _: (trace.info(), trace.frames, trace.kinds, trace.clocks, trace.stats()),
    lambda trace, _: trace.stats(percentiles=50),
    lambda trace, _: trace.stats(since=1000, until=10**6, by="frame"),
    lambda trace, _: (trace.histogram(), trace.flame(inverted=True), trace.flame(under_launch=True)),
    lambda trace, _: (trace.children([0, 3]), trace.ancestors(5), trace.search(sort="self", limit=3)),
    lambda trace, _: (trace.gpu(), trace.calls()),
    lambda trace, _: zonestore.compare(trace, trace),
    lambda trace, folder: trace.report().save(folder / "out.html"),
    lambda trace, folder: trace.filter(longer_than=10).save(folder / "out.zones"),
    lambda trace, folder: trace.save(folder / "out.speedscope"),
    lambda trace, folder: trace.save(folder / "out.csv"),
)


@dataclass(frozen=True)
class Target:
    seeds: Callable[[], list[bytes]]
    as_file: Callable[[bytes], bytes] = bytes
    queries: tuple[Query, ...] = _AFTER_IMPORT

    def run(self, data: bytes, folder: Path) -> None:
        """Returns after results and after refusals. Whatever else happens is a finding."""
        path = folder / "input"
        path.write_bytes(self.as_file(data))
        with self._allowing_refusal(), zonestore.open(path, time_unit="ns") as trace:
            for query in self.queries:
                with self._allowing_refusal():
                    query(trace, folder)

    @contextmanager
    def _allowing_refusal(self) -> Iterator[None]:
        try:
            yield
        except zonestore.ZonestoreError as error:
            # What an import writes must pass the checks of a `.zones` file.
            if (
                self.queries is _AFTER_IMPORT
                and isinstance(error, zonestore.DamagedFileError)
                and "not valid" in str(error)
            ):
                raise


def _files(pattern: str) -> list[Path]:
    return [path for path in sorted(SAMPLES.glob(pattern)) if not path.name.endswith(".expected.json")]


def _heads(pattern: str) -> list[bytes]:
    """A short seed lets more mutations hit what matters."""
    return [path.read_bytes()[:_SEED_BYTES] for path in _files(pattern)]


def _saved(source: Path, suffix: str, most_zones: int) -> bytes:
    with tempfile.TemporaryDirectory() as folder, zonestore.open(source) as trace:
        zones = trace.info()["zones"]
        middle = max(zones["cpu"] - most_zones // 2, 0)
        trace.filter(where=[f"id>={middle}", f"id<{middle + most_zones}"]).save(Path(folder, f"seed{suffix}"))
        return Path(folder, f"seed{suffix}").read_bytes()


def _chrome_seeds() -> list[bytes]:
    trace = json.loads(gzip.decompress((EXAMPLES / "train.pt.trace.json.gz").read_bytes()))
    one_of_each = list({(event["ph"], event.get("cat")): event for event in trace["traceEvents"]}.values())
    begins_and_ends = [
        {"ph": phase, "name": "a\n\u00e9", "cat": "API", "id": "0x1", "pid": 1, "tid": "2", "ts": f"{time}.5"}
        for time, phase in enumerate("BbBSnEFeEiC")
    ]
    return [
        json.dumps(trace | {"traceEvents": one_of_each}).encode(),
        json.dumps(begins_and_ends, indent=1).encode(),
        _saved(EXAMPLES / "cuda-base.tracy", ".json", 10),
        *_heads("chrome/*.json"),
    ]


def _rocm_json_seeds() -> list[bytes]:
    calls = [Call("hipFree", 10, 20, 1, args={"ptr": "0x1"}, status=2), Call("step", 5, 50, 2, is_range=True)]
    run = as_json(Process(9, calls, [Work("scan", 30, 40, 1), Work(TO_HOST, 41, 45, 1)]))
    return [json.dumps(run).encode(), json.dumps(run, sort_keys=True, separators=",:").encode()]


def _tracy_body(path: Path) -> bytes:
    with path.open("rb") as file, container.Blocks(file, Source(path)) as blocks:
        return b"".join(blocks)


def _tracy_seeds() -> list[bytes]:
    with tempfile.TemporaryDirectory() as folder:
        small = Path(folder, "small.tracy")
        small.write_bytes(_saved(EXAMPLES / "cuda-base.tracy", ".tracy", 20))
        return [_tracy_body(path) for path in (small, *_files("tracy/*.tracy"))]


def _tracy_file(body: bytes) -> bytes:
    """A mutated body, compressed again."""
    blocks = (body[at : at + layout.BLOCK_BYTES] for at in range(0, len(body), layout.BLOCK_BYTES))
    packed = (lz4.block.compress(block, store_size=False) for block in blocks)
    return layout.MAGIC + bytes([layout.Codec.LZ4, 1]) + b"".join(struct.pack("<I", len(b)) + b for b in packed)


def _table_seeds() -> list[bytes]:
    typed = '\ufeffName;Thread;Start (ms);Duration (us);load\r\nblur;1;1,5;250;0,5\r\n"a;""b";2;2.000,25;1e3;n/a\r\n'
    return [_saved(EXAMPLES / "cuda-base.tracy", ".csv", 10), typed.encode(), *_heads("table/*.csv")]


@cache
def stores() -> list[Contents]:
    """Small files in several row groups, which between them have rows in every side table."""
    sources = EXAMPLES / "train.pt.trace.json.gz", SAMPLES / "rocm/pipeline_csv", SAMPLES / "sycl/made_pi_l0_crash.log"
    found = []
    with tempfile.TemporaryDirectory() as folder:
        for source in sources:
            small, split = Path(folder, "small.zones"), Path(folder, "split.zones")
            with zonestore.open(source) as trace:
                starts = trace.search(kind="gpu")["offset_ns"]
                busy = {"since": starts[0] - 100_000, "until": starts[2] + 1} if source.suffix == ".gz" else {}
                trace.filter(**busy).save(small)
            with zonestore.open(small) as trace, mock.patch.object(limits, "DEFAULT", limits.Budget(group_rows=24)):
                trace.filter(where="id>=0").save(split)
            found.append(Contents.of(split))
    return found


def _zones_seeds() -> list[bytes]:
    """A byte that chooses the file, and one edit."""
    return [bytes([number]) + random.Random(number).randbytes(EDIT.size) for number in range(48)]


def _zones_file(data: bytes) -> bytes:
    return edited(stores()[sum(data[:1]) % len(stores())], data[1:])


def _packed_args_seeds() -> list[bytes]:
    """A zone's arguments a line."""
    rare = '{"text":"a\\n\\u00e9\\ud83d\\ude00","value":7,"colour":"#ff0000","o":{"l":[1,-2.5e3,true,null,{}]}}'
    columns = [[args or b"" for args in store.tables["zones"]["packed_args"].to_pylist()] for store in stores()]
    return [b"\n".join([rare.encode()] * 20), *(b"\n".join(column)[:_SEED_BYTES] for column in columns)]


def _packed_args_file(data: bytes) -> bytes:
    contents = stores()[1]
    zones = contents.tables["zones"]
    args = pa.array(islice(cycle(data.split(b"\n")), zones.num_rows), pa.binary())
    at = zones.column_names.index("packed_args")
    return contents.with_table("zones", zones.set_column(at, "packed_args", args)).sealed()


TARGETS = {
    "chrome": Target(_chrome_seeds),
    "rocm-json": Target(_rocm_json_seeds),
    "rocm-csv": Target(lambda: _heads("rocm/pipeline_csv/*_trace.csv")),
    "tracy": Target(_tracy_seeds, _tracy_file),
    "tracy-blocks": Target(lambda: [path.read_bytes() for path in _files("tracy/*.tracy")]),
    "perfetto": Target(lambda: _heads("perfetto/*")),
    "ftrace": Target(lambda: _heads("ftrace/*.txt")),
    "sycl": Target(lambda: _heads("sycl/*")),
    "table": Target(_table_seeds),
    "zones": Target(_zones_seeds, _zones_file, _ALL_QUERIES),
    "packed-args": Target(_packed_args_seeds, _packed_args_file, _OF_ARGS),
}
