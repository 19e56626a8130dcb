"""`compare`, `gpu` and `report` on 20M zones, and `history` on a year of runs."""

import sys
from collections.abc import Iterator

from benchmarks.measuring import Cost, measure, zonestore
from benchmarks.rows import size, timing
from benchmarks.traces import FOLDER, capture, converted, generated, megabytes


def compare() -> Iterator[str]:
    base, _ = converted(capture())
    candidate, _ = converted(generated("20m-outer.tracy", "tracy", 20_000_000, outer_zone=True))
    ours, stats = zonestore("compare", base, candidate, runs=11), zonestore("stats", base, runs=11)
    yield timing("`compare` of two files", ours, "`stats` of one", stats, within=2)
    zones, importing = converted(generated("pytorch/250mb.json", "pytorch", 250))
    yield timing(
        "`compare` of two PyTorch traces of 250 MB", zonestore("compare", zones, zones), "one import", importing
    )


def history() -> Iterator[str]:
    cost = zonestore("history", generated("nights", "nights", 365), "--format", "json", "--limit", "2")
    assert [len(row["changes"]) for row in cost.answer] == [1, 0]
    yield timing("`history` of 365 runs with 1,000 names", cost, under_s=5)


def gpu() -> Iterator[str]:
    zones, importing = converted(capture())
    yield timing("`gpu`", zonestore("gpu", zones), "their import", importing, within=1, under_mb=1000)


def ops() -> Iterator[str]:
    zones, importing = converted(generated("pytorch/250mb.json", "pytorch", 250))
    yield timing("`ops` of a PyTorch trace of 250 MB", zonestore("ops", zones), "its import", importing)


def report() -> Iterator[str]:
    zones, importing = converted(capture())
    page = FOLDER / "report.html"
    yield timing("`report`", zonestore("report", zones, "-o", page), "their import", importing, within=1)
    yield size("Its page", megabytes(page), "the limit", 6, most=1)
    opening = measure(sys.executable, "-m", "benchmarks.page_load", page, runs=3)
    yield timing("Opening it in Chromium", Cost(float(opening.output.split()[0])), "the limit", Cost(2), within=1)


BENCHMARKS = (compare, history, gpu, ops, report)
