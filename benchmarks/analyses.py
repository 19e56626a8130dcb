"""`compare`, `gpu` and `report` on 20M zones."""

from collections.abc import Iterator

from benchmarks.measuring import Cost, program, zonestore
from benchmarks.rows import size, timing
from benchmarks.traces import FOLDER, capture, converted, generated, megabytes


def compare() -> Iterator[str]:
    base, _ = converted(capture())
    candidate, _ = converted(generated("20m-outer.tracy", "tracy", 20_000_000, outer_zone=True))
    ours, stats = zonestore("compare", base, candidate, runs=11), zonestore("stats", base, runs=11)
    yield timing("`compare` of two files", ours, "`stats` of one", stats, within=2)


def gpu() -> Iterator[str]:
    zones, importing = converted(capture())
    yield timing("`gpu`", zonestore("gpu", zones), "their import", importing, within=1, under_mb=1000)


def report() -> Iterator[str]:
    zones, importing = converted(capture())
    page = FOLDER / "report.html"
    yield timing("`report`", zonestore("report", zones, "-o", page), "their import", importing, within=1)
    yield size("Its page", megabytes(page), "the limit", 6, most=1)
    yield timing(
        "Opening it in Chromium", Cost(program("page_load", page, runs=1).answer), "the limit", Cost(2), within=1
    )


BENCHMARKS = (compare, gpu, report)
