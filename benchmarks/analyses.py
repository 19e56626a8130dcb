"""The analyses on 20M zones or on a PyTorch trace, and `history` on a year of runs."""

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


def critical_path() -> Iterator[str]:
    """So many of these steps have 100,000 zones together."""
    short, long = (
        converted(generated(name, "pytorch", size))[0]
        for name, size in (("pytorch/250mb.json", 250), ("2500mb.json", 2500))
    )
    steps = "--frame", "10..56"
    assert sum(zonestore("info", short, *steps, "--format", "json", runs=1).answer["zones"].values()) >= 100_000
    ours, in_longer = (zonestore("critical-path", zones, *steps, "--format", "json") for zones in (short, long))
    yield timing("`critical-path` through 100,000 zones, as JSON", ours, under_s=1)
    yield timing("The same in a trace ten times as long", in_longer, "in the shorter", ours, within=1.5)
    yield timing("`critical-path` through all of 20M zones", zonestore("critical-path", converted(capture())[0]))


def summary() -> Iterator[str]:
    for what, trace in (
        ("20M zones", capture()),
        ("a PyTorch trace of 250 MB", generated("pytorch/250mb.json", "pytorch", 250)),
    ):
        zones, importing = converted(trace)
        yield timing(f"`summary` of {what}", zonestore("summary", zones), "the import", importing)


def report() -> Iterator[str]:
    zones, importing = converted(capture())
    page = FOLDER / "report.html"
    yield timing("`report`", zonestore("report", zones, "-o", page), "their import", importing, within=1)
    yield size("Its page", megabytes(page), "the limit", 6, most=1)
    opening = measure(sys.executable, "-m", "benchmarks.page_load", page, runs=3)
    yield timing("Opening it in Chromium", Cost(float(opening.output.split()[0])), "the limit", Cost(2), within=1)


BENCHMARKS = (compare, history, gpu, ops, critical_path, summary, report)
