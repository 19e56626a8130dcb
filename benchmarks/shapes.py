"""Shapes that break stores, each beside itself at a tenth of the size."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import Cost, zonestore
from benchmarks.programs.questions import COMMANDS
from benchmarks.rows import timing
from benchmarks.traces import FOLDER, generated

SHAPES = {
    "1M distinct names": ("names", 1_000_000),
    "1M distinct call paths": ("paths", 1_000_000),
    "50,000 tracks": ("tracks", 500_000),
    "100,000 levels of nesting": ("nesting", 100_000),
    "100,000 zones that all overlap": ("overlapping", 100_000),
    "5M events in reverse order": ("reverse", 5_000_000),
    "4 kB of arguments on 250,000 zones": ("arguments", 250_000),
}
QUERIES = (
    ("info",),
    ("stats", "--percentiles", "50,99"),
    ("flame",),
    ("search", "--sort", "self", "--stack"),
    ("search", "--since", "1ms", "--until", "2ms"),
    ("histogram",),
)


def shapes() -> Iterator[str]:
    for title, (shape, size) in SHAPES.items():
        small, large = (_session(generated(f"{shape}-{n}.json", "shapes", shape, n)) for n in (size // 10, size))
        yield _grown(title, large, small)


def outer_zone() -> Iterator[str]:
    sizes = {"2m": 2_000_000, "20m": 20_000_000}
    traces = [generated(f"{name}-outer.tracy", "tracy", size, outer_zone=True) for name, size in sizes.items()]
    small, large = map(_session, traces)
    yield _grown("One zone over 20M others", large, small)
    command, *options = COMMANDS["window"]
    yield timing("A 1 ms window in it", zonestore(command, FOLDER / "shape.zones", *options))


def _session(trace: Path) -> Cost:
    """`convert` and each of the queries: their times added up, and the highest peak."""
    zones = FOLDER / "shape.zones"
    costs = [zonestore("convert", trace, zones, runs=1, writes=zones)]
    costs += [zonestore(command, zones, *options, runs=1) for command, *options in QUERIES]
    return Cost(sum(c.wall_s for c in costs), sum(c.cpu_s or 0 for c in costs), max(c.peak_mb or 0 for c in costs))


def _grown(title: str, large: Cost, small: Cost) -> str:
    return timing(title, large, "a tenth", small, within=10, under_mb=10 * (small.peak_mb or 0))


BENCHMARKS = (shapes, outer_zone)
