"""Uses `Writer` in one of the ways below: `write_shapes.py SHAPE SIZE FILE`."""

import random
import sys

import pyarrow as pa

import zonestore

ZONES = 200_000


def tracks(out: zonestore.Writer, size: int) -> None:
    context = out.context("app")
    threads = [context.track(f"thread {n}") for n in range(size)]
    for n in range(ZONES):
        threads[n % size].add(f"job {n % 20}", 10 * n, 5)


def arguments(out: zonestore.Writer, size: int) -> None:
    chance, track = random.Random(0), out.context("app").track("main")
    for n in range(size):
        track.add("query", 10 * n, 5, args={"text": chance.randbytes(10_000).hex()})


def contexts(out: zonestore.Writer, size: int) -> None:
    threads = [out.context(f"app {n}", extensions={f"own_{n}": pa.int64()}).track("main") for n in range(size)]
    for n in range(ZONES):
        threads[n % size].add("job", 10 * n, 5, **{f"own_{n % size}": n})


def extensions(out: zonestore.Writer, size: int) -> None:
    track = out.context("app", extensions={f"own_{n}": pa.int64() for n in range(size)}).track("main")
    for n in range(ZONES):
        track.add("job", 10 * n, 5, **{f"own_{n % size}": n})


def tables(out: zonestore.Writer, size: int) -> None:
    track = out.context("app").track("main")
    rows = pa.table({"name": ["a", "b"] * size, "start_ns": range(0, 20 * size, 10), "duration_ns": [5] * 2 * size})
    for n in range(size):
        track.add_table(rows.slice(2 * n, 2))


shape, size, file = sys.argv[1:]
with zonestore.Writer(file) as writer:
    globals()[shape](writer, int(size))
