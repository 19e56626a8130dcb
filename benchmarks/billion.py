"""A billion zones. It needs 25 GB of disk, and takes about 20 minutes the first time."""

from collections.abc import Iterator

from benchmarks import peers
from benchmarks.measuring import zonestore
from benchmarks.programs.questions import COMMANDS
from benchmarks.rows import same, timing
from benchmarks.traces import capture, converted, generated
from benchmarks.view import viewing

ZONES = 1_000_000_000


def billion() -> Iterator[str]:
    small, small_import = converted(capture())
    large, large_import = converted(generated("1b.tracy", "tracy", ZONES))
    same("a billion zones", sum(count for count, _ in peers.our_totals(large).values()), ZONES)
    yield timing("`convert`, 1 billion zones", large_import, "at 20M", small_import, under_mb=1000)
    for work, (command, *options) in {
        "`stats`": ["stats"],
        "`flame`": ["flame"],
        "A 1 ms window": COMMANDS["window"],
        "`critical-path` of a frame": ["critical-path", "--frame", "5000"],
    }.items():
        ours, at_20m = (zonestore(command, zones, *options) for zones in (large, small))
        yield timing(work, ours, "at 20M", at_20m, within=5, under_mb=1000)
    yield timing("`summary`", zonestore("summary", large, runs=1), "at 20M", zonestore("summary", small), under_mb=1000)
    yield from viewing(large, "`view`")


BENCHMARKS = (billion,)
