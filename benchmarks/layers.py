"""100M rows of the further layers, beside as many zones that come the same way: unsorted, on four threads."""

import sys
from collections.abc import Iterator

from benchmarks.measuring import measure, zonestore
from benchmarks.rows import size, timing
from benchmarks.traces import FOLDER, megabytes

_ROWS = 100_000_000


def layers() -> Iterator[str]:
    FOLDER.mkdir(parents=True, exist_ok=True)
    files = {layer: FOLDER / f"100m-{layer}.zones" for layer in ("zones", "counters", "states", "allocations")}
    program = sys.executable, "-m", "benchmarks.programs.ingest_layer"
    costs = {layer: measure(*program, layer, str(_ROWS), file, runs=1) for layer, file in files.items()}
    for layer in [*files][1:]:
        yield timing(f"Sort and store 100M {layer}", costs[layer], "zones", costs["zones"], within=2, under_mb=500)
        yield size("Their file", megabytes(files[layer]), "zones", megabytes(files["zones"]), most=2)
    yield timing(
        "`stats --of counters --measure value`",
        zonestore("stats", files["counters"], "--of", "counters", "--measure", "value"),
    )
    yield timing("`memory`", zonestore("memory", files["allocations"], runs=1), under_mb=500)


BENCHMARKS = (layers,)
