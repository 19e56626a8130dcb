"""Whole imports and queries as fuzzing targets. They are slow, and reach the Python around the parsers."""

import random
import struct
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import lz4.block
import pyarrow as pa

import zonestore
from fuzz.edits import EDIT, edited
from fuzz.seeds import (
    chrome_seeds,
    files,
    ftrace_seeds,
    heads,
    packed_args_seeds,
    perfetto_seeds,
    rocm_json_seeds,
    stores,
    table_seeds,
    tracy_seeds,
    xspace_seeds,
)
from zonestore.formats.tracy import layout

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
    lambda trace, _: (trace.search(of="marks", stack=True), trace.stats(of="marks", by="phase")),
    lambda trace, _: zonestore.compare(trace, trace),
    lambda trace, folder: trace.report().save(folder / "out.html"),
    lambda trace, folder: trace.filter(longer_than=10).save(folder / "out.zones"),
    lambda trace, folder: trace.save(folder / "out.speedscope"),
    lambda trace, folder: trace.save(folder / "out.csv"),
)


@dataclass(frozen=True)
class Import:
    seeds: Callable[[], list[bytes]]
    as_file: Callable[[bytes], bytes] = bytes
    queries: tuple[Query, ...] = _AFTER_IMPORT

    def run(self, data: bytes) -> None:
        """Returns after results and after refusals. Whatever else happens is a finding."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "input")
            path.write_bytes(self.as_file(data))
            with self._allowing_refusal(), zonestore.open(path, time_unit="ns") as trace:
                for query in self.queries:
                    with self._allowing_refusal():
                        query(trace, Path(folder))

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


def _tracy_file(body: bytes) -> bytes:
    """A mutated body, compressed again."""
    blocks = (body[at : at + layout.BLOCK_BYTES] for at in range(0, len(body), layout.BLOCK_BYTES))
    packed = (lz4.block.compress(block, store_size=False) for block in blocks)
    return layout.MAGIC + bytes([layout.Codec.LZ4, 1]) + b"".join(struct.pack("<I", len(b)) + b for b in packed)


def _zones_seeds() -> list[bytes]:
    """A byte that chooses the file, and one edit."""
    return [bytes([number]) + random.Random(number).randbytes(EDIT.size) for number in range(48)]


def _zones_file(data: bytes) -> bytes:
    return edited(stores()[sum(data[:1]) % len(stores())], data[1:])


def _packed_args_file(data: bytes) -> bytes:
    contents = stores()[1]
    zones = contents.tables["zones"]
    args = pa.array(islice(cycle(data.split(b"\n")), zones.num_rows), pa.binary())
    at = zones.column_names.index("packed_args")
    return contents.with_table("zones", zones.set_column(at, "packed_args", args)).sealed()


IMPORTS = {
    "open-chrome": Import(chrome_seeds),
    "open-rocm-json": Import(rocm_json_seeds),
    "open-rocm-csv": Import(lambda: heads("rocm/pipeline_csv/*_trace.csv")),
    "open-tracy": Import(tracy_seeds, _tracy_file),
    "open-tracy-blocks": Import(lambda: [path.read_bytes() for path in files("tracy/*.tracy")]),
    "open-perfetto": Import(perfetto_seeds),
    "open-xspace": Import(xspace_seeds),
    "open-ftrace": Import(ftrace_seeds),
    "open-sycl": Import(lambda: heads("sycl/*")),
    "open-table": Import(table_seeds),
    "open-zones": Import(_zones_seeds, _zones_file, _ALL_QUERIES),
    "open-packed-args": Import(packed_args_seeds, _packed_args_file, _OF_ARGS),
}
