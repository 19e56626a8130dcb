"""`convert` to `.zones` from each format, and the size of the result."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import peers
from benchmarks.measuring import ZONESTORE, Cost, Job, in_turns, measure, our_job, program, zonestore
from benchmarks.rows import same, size, timing
from benchmarks.traces import capture, conversion, converted, generated, many_paths, megabytes


def tracy() -> Iterator[str]:
    work = "Tracy 0.14, 20M zones"
    zones, job = conversion(capture())
    theirs, (ours, straight) = peers.csvexport(capture(), zones, job, our_job("stats", capture()))
    yield timing(work, ours, "`tracy-csvexport`", theirs, faster=1.25, under_mb=300)
    yield timing("`stats` straight on that capture", straight, "the same", theirs, faster=1.25)
    yield _floor(work, capture(), ours)
    yield size("Its file", megabytes(zones), "the `.tracy` file", megabytes(capture()), most=0.75)
    old, from_old = converted(generated("20m-0.10.tracy", "tracy", 20_000_000, version="0.10"))
    same("Tracy 0.10", peers.our_totals(old), peers.our_totals(zones))
    yield timing("Tracy 0.10 (LZ4), the same zones", from_old, "from 0.14", ours, within=1)


def pytorch() -> Iterator[str]:
    work = "PyTorch JSON, 250 MB"
    trace = generated("pytorch/250mb.json", "pytorch", 250)
    zones, job = conversion(trace)
    theirs, ours = peers.perfetto(trace, zones, job)
    yield timing(work, ours, "Perfetto", theirs, faster=6, under_mb=300)
    packed = generated("250mb.json.gz", "pytorch", 250)
    theirs, from_packed = peers.perfetto(packed, *conversion(packed))
    yield timing("The same as `.json.gz`", from_packed, "Perfetto", theirs, faster=5)
    theirs = None
    if python := peers.find("hta-python"):
        theirs = program("hta_load", trace.parent, python=python)
        same("HolisticTraceAnalysis", _count(zones, "--category", "kernel"), int(theirs.output.split()[-1]))
    yield timing(work, ours, "HolisticTraceAnalysis", theirs, faster=15)
    theirs = program("orjson_load", trace)
    same("orjson", _count(zones), theirs.answer)
    yield timing(work, ours, "`orjson.loads`", theirs, faster=4)
    yield _floor(work, trace, ours)
    yield size("Its file", megabytes(zones), "the `.json.gz` file", megabytes(packed), most=1 / 3)
    yield timing("PyTorch JSON, 2.5 GB", converted(generated("2500mb.json", "pytorch", 2500))[1], under_mb=400)


def perfetto() -> Iterator[str]:
    few = generated("2m.pftrace", "perfetto", 2_000_000)
    for work, trace in (("Perfetto, 2M zones on 1.1M call paths", many_paths()), ("The same on few paths", few)):
        theirs, ours = peers.perfetto(trace, *conversion(trace))
        yield timing(work, ours, "Perfetto", theirs, faster=4, under_mb=300)


def small_files() -> Iterator[str]:
    folder, together = (
        generated(name, "small_ranks", 512, together=one) for name, one in (("small", False), ("small.json", True))
    )
    same("512 files", peers.our_totals(folder), peers.our_totals(together))
    ours, one_file = in_turns(our_job("stats", folder), our_job("stats", together))
    yield timing("`stats` on 512 files of 60 zones", ours, "the same events in one file", one_file, within=5)


def second_question() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as cache:
        for work, trace in (
            ("the Tracy capture", capture()),
            ("the `.json.gz`", generated("250mb.json.gz", "pytorch", 250)),
        ):
            command = "env", f"ZONESTORE_CACHE={cache}", ZONESTORE, "stats", trace
            first = measure(*command, runs=1)
            again, plain = in_turns(Job(command), our_job("stats", converted(trace)[0]), runs=11)
            same("The cache", (first.output, again.output), (plain.output, plain.output))
            yield timing(f"`stats` on {work}, a second time", again, "on its `.zones` file", plain, within=1.2)


def databases() -> Iterator[str]:
    for work, name, generator in (("rocpd", "2m.db", "rocm"), ("Nsight SQLite", "2m.sqlite", "nsight")):
        trace = generated(name, generator, 2_000_000)
        zones, ours = converted(trace)
        theirs = program("sqlite_fetchall", trace, generator)
        same("sqlite3", _count(zones), theirs.answer)
        yield timing(f"{work}, 2M events", ours, "`sqlite3` `fetchall`", theirs, within=1.5, under_mb=500)
    trace = generated("2m-rocprofv3.json", "rocm", 2_000_000)
    yield timing(f"rocprofv3 JSON, {megabytes(trace):.0f} MB", converted(trace)[1], under_mb=500)


def sycl() -> Iterator[str]:
    small, large = (converted(generated(f"{size}mb.log", "sycl", size))[1] for size in (20, 200))
    yield timing("SYCL log, 200 MB", large, "at 20 MB", small, within=10, under_mb=500)


def xspace() -> Iterator[str]:
    for device, size_mb in (("GPU", 500), ("TPU", 100)):
        trace = generated(f"{size_mb}mb-{device}.xplane.pb", "xspace", size_mb, tpu=device == "TPU")
        yield timing(f"XSpace of a {device}, {size_mb} MB", converted(trace)[1], under_mb=400, under_s=size_mb / 100)


def _floor(work: str, trace: Path, ours: Cost) -> str:
    return timing(work, ours, "floor: read and decompress", program("floor", trace))


def _count(zones: Path, *filters: str) -> int:
    return sum(zonestore("info", zones, "--format", "json", *filters, runs=1).answer["zones"].values())


BENCHMARKS = (tracy, pytorch, perfetto, small_files, second_question, databases, sycl, xspace)
