"""Shapes that break stores, each beside itself at a tenth of the size."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from benchmarks.measuring import Cost, program, zonestore
from benchmarks.programs.questions import COMMANDS
from benchmarks.rows import timing
from benchmarks.traces import FOLDER, generated

ZONES, PAGE = FOLDER / "shape.zones", FOLDER / "shape.html"
LONGEST_AS_CSV = "search --sort duration --limit 20000 --format csv"
QUERIES = (
    *("info", "stats --limit 1", "stats --percentiles 50,99", "histogram", "flame", "flame --inverted"),
    *("search --sort self --stack", "search --since 1ms --until 2ms", LONGEST_AS_CSV, "search --format csv"),
    *("calls --format json", "kinds", "gpu", "ops", "critical-path", "summary", "compare", "report"),
)
_FURTHER = {"compare": [ZONES], "report": ["-o", PAGE]}


class Shape(NamedTuple):
    generator: str
    size: int
    # By command, the goal that `rows.timing` takes.
    goals: Mapping[str, Mapping[str, float]] = {}


def _under(megabytes: int, *commands: str) -> dict[str, dict[str, float]]:
    return {command: {"under_mb": megabytes} for command in commands}


_QUICK_REPORT = {"report": {"under_s": 2}}
SHAPES = {
    "1M distinct names": Shape("names", 1_000_000, _under(800, "report", "compare")),
    "150 MB of names": Shape("long_names", 30_000, _under(500, "convert", "stats --limit 1")),
    "1M distinct call paths": Shape("paths", 1_000_000),
    "200,000 distinct deep stacks": Shape("walk", 200_000, _under(500, "report", "flame --inverted")),
    "50,000 threads": Shape("threads", 50_000, _under(500, "report")),
    "250,000 threads": Shape("threads", 250_000, _under(500, "report")),
    "200,000 levels of nesting": Shape("nesting", 200_000, _QUICK_REPORT),
    "50,000 zones of no length at one time": Shape("instantaneous", 50_000, _QUICK_REPORT),
    "100,000 zones that all overlap": Shape("overlapping", 100_000),
    "5M events in reverse order": Shape("reverse", 5_000_000),
    "20 kB of arguments on 20,000 zones": Shape("long_arguments", 20_000, _under(500, LONGEST_AS_CSV)),
    "1M launches": Shape("launches", 1_000_000, _under(400, "calls --format json", "search --format csv")),
}


def json_shapes() -> Iterator[str]:
    for title, (shape, size, goals) in SHAPES.items():
        small, large = (generated(f"{shape}-{n}.json", "shapes", shape, n) for n in (size // 10, size))
        yield from _rows(title, large, small, goals)


def kernels() -> Iterator[str]:
    small, large = (generated(f"kernels-{n}.zones", "kernels", n) for n in (2_000_000, 20_000_000))
    yield from _rows("20M GPU zones and their launches", large, small, _under(500, "gpu", "ops"))


def outer_zone() -> Iterator[str]:
    sizes = {"2m": 2_000_000, "20m": 20_000_000}
    small, large = (generated(f"{name}-outer.tracy", "tracy", size, outer_zone=True) for name, size in sizes.items())
    yield from _rows("One zone over 20M others", large, small, {})
    command, *options = COMMANDS["window"]
    yield timing("... a 1 ms window", zonestore(command, ZONES, *options))


def wide_table() -> Iterator[str]:
    small, large = (generated(f"columns-{n}.csv", "wide_table", n) for n in (200, 2000))
    yield from _rows("A CSV table of 2,000 columns", large, small, {"convert": {"within": 10}})


def writer() -> Iterator[str]:
    def written(shape: str, size: int) -> Cost:
        return program("write_shapes", shape, size, ZONES, runs=3, writes=ZONES)

    few = written("tracks", 10)
    for tracks in (1000, 10_000):
        yield timing(f"`Writer`, 200,000 zones on {tracks:,} tracks", written("tracks", tracks), "on 10", few, within=3)
    for title, shape, size, goal in (
        ("30,000 zones with 20 kB of arguments", "arguments", 30_000, {"under_mb": 500}),
        ("200,000 zones of 1,000 contexts with an extension each", "contexts", 1000, {"under_mb": 500}),
        ("200,000 zones that each set one of 1,000 extensions", "extensions", 1000, {"under_mb": 500}),
        ("20,000 tables of two rows", "tables", 20_000, {"under_s": 3}),
    ):
        yield timing(f"`Writer`, {title}", written(shape, size), "a tenth", written(shape, size // 10), **goal)


def _rows(title: str, large: Path, small: Path, goals: Mapping[str, Mapping[str, float]]) -> Iterator[str]:
    """All commands together, and then each that has a goal of its own or the highest peak."""
    before, costs = _session(small), _session(large)
    yield timing(title, _together(costs), "a tenth", _together(before), within=10)
    highest = max(costs, key=lambda command: costs[command].peak_mb or 0)
    for command in dict.fromkeys([*goals, highest]):
        yield timing(f"... `{command}`", costs[command], "a tenth", before[command], **goals.get(command, {}))


def _session(trace: Path) -> dict[str, Cost]:
    costs = {"convert": zonestore("convert", trace, ZONES, runs=1, writes=ZONES)}
    for query in QUERIES:
        command, *options = query.split()
        costs[query] = zonestore(command, ZONES, *options, *_FURTHER.get(command, ()), runs=1, quiet=True)
    return costs


def _together(costs: Mapping[str, Cost]) -> Cost:
    """Their times added up, and the highest peak."""
    each = costs.values()
    return Cost(sum(c.wall_s for c in each), sum(c.cpu_s or 0 for c in each), max(c.peak_mb or 0 for c in each))


BENCHMARKS = (json_shapes, kernels, outer_zone, wide_table, writer)
