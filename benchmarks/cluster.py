"""A job of 256 ranks with 100,000 zones each, as compressed PyTorch traces."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import Cost, program, zonestore
from benchmarks.rows import same, timing
from benchmarks.traces import FOLDER, generated

RANKS = 256
QUERY = ("--percentiles", "50,99", "--format", "json")


def processes() -> Iterator[str]:
    one, two = (zonestore("stats", _job(RANKS), *QUERY, "--jobs", jobs, runs=1) for jobs in (1, 2))
    same("two processes", two.answer, one.answer)
    yield timing(f"`stats --percentiles` of {RANKS} ranks, `--jobs 2`", two, "`--jobs 1`", one, faster=1.7)
    quarter = zonestore("stats", _job(RANKS // 4), *QUERY, "--jobs", 2, runs=1)
    yield timing("The same", two, f"{RANKS // 4} ranks", quarter, within=4.4)


def dask() -> Iterator[str]:
    zones = f"{FOLDER / 'ranks-zones'}/"
    zonestore("convert", _job(RANKS), zones, runs=1)
    local = zonestore("stats", zones, *QUERY, runs=1).answer
    for form, job in ((".json.gz", _job(RANKS)), (".zones", zones)):
        one, two = (program("on_dask", workers, "stats", job, *QUERY, runs=1).answer for workers in (1, 2))
        same("Dask", two["answer"], local)
        alone, shared = (Cost(run["wall_s"], run["cpu_s"], run["peak_mb"]) for run in (one, two))
        work = f"As `{form}`, on two Dask workers: the caller"
        yield timing(work, shared, "on one", alone, faster=1.7 if form != ".zones" else 1, under_mb=500)
        yield timing("For each rank: one worker's time", Cost(one["wall_s"] / RANKS))
        coordination = Cost((two["cpu_s"] + two["scheduler_cpu_s"]) / RANKS)
        yield timing("For each rank: CPU time of the caller and the scheduler", coordination)


def _job(ranks: int) -> Path:
    return generated(f"ranks-{ranks}", "ranks", ranks)


BENCHMARKS = (processes, dask)
