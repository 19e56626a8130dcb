"""Writing zones: to other tools' formats, and through `Writer`."""

import csv
from collections.abc import Iterator
from pathlib import Path

from benchmarks import peers
from benchmarks.measuring import Cost, Job, in_turns, our_job, program, zonestore
from benchmarks.rows import same, timing
from benchmarks.traces import FOLDER, capture, converted


def gpu_csv() -> Iterator[str]:
    zones, _ = converted(capture())
    tables, theirs = (FOLDER / "gpu.csv", FOLDER / "gpu-by-tracy.csv"), None
    job = our_job("convert", zones, tables[0], "--kind", "gpu", writes=tables[0])
    if tool := peers.find("tracy-csvexport"):
        ours, theirs = in_turns(job, Job((tool, "-g", capture()), into=tables[1]), runs=7)
        same("tracy-csvexport -g", _totals(tables[0], "duration_ns"), _totals(tables[1], "GPU execution time"))
    else:
        (ours,) = in_turns(job)
    for table in tables:
        table.unlink(missing_ok=True)
    yield timing("Every GPU zone (2M) as CSV", ours, "`tracy-csvexport -g`", theirs, faster=5)


def viewers() -> Iterator[str]:
    zones, importing = converted(capture())
    for viewer, suffix in (("Perfetto", ".pftrace"), ("Tracy", ".tracy")):
        out = FOLDER / f"exported{suffix}"
        ours = zonestore("convert", zones, out, runs=3, writes=out)
        same(f"back from {viewer}", peers.our_totals(out), peers.our_totals(zones))
        out.unlink()
        yield timing(f"20M zones to {viewer}", ours, "their import", importing, within=3, under_mb=500)


def writer() -> Iterator[str]:
    zones, importing = converted(capture())
    out = FOLDER / "written.zones"
    ours = Cost(program("write_batches", zones, out, runs=3).answer)
    same("Writer", peers.our_totals(out), peers.our_totals(zones))
    out.unlink()
    yield timing("20M zones in ordered batches to `Writer`", ours, "their import", importing, within=1)


def _totals(table: Path, duration: str) -> peers.Totals:
    with table.open(newline="") as file:
        return peers.totals((row["name"], 1, row[duration]) for row in csv.DictReader(file) if int(row[duration]))


BENCHMARKS = (gpu_csv, viewers, writer)
