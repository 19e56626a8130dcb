"""A job of many ranks, each of which recorded next to nothing: twenty steps with one collective each."""

import json
import random
from collections.abc import Iterator
from pathlib import Path

STEPS = 20
STEP_US = 1000


def generate(path: Path, ranks: int, *, together: bool = False) -> None:
    """A folder with a PyTorch trace for each rank or, with `together`, one file with a process for each."""
    rng = random.Random(0)
    events = [list(_events(rng, rank)) for rank in range(ranks)]
    if together:
        path.write_text(json.dumps({"schemaVersion": 1, "traceEvents": [event for own in events for event in own]}))
        return
    path.mkdir()
    for rank, own in enumerate(events):
        trace = {"schemaVersion": 1, "distributedInfo": {"rank": rank}, "traceEvents": own}
        (path / f"rank-{rank}.json").write_text(json.dumps(trace))


def _events(rng: random.Random, rank: int) -> Iterator[dict[str, object]]:
    def zone(category: str, name: str, tid: int, start_us: int, duration_us: float, **args: int) -> dict[str, object]:
        times = {"ts": start_us, "dur": round(duration_us, 3)}
        return {"ph": "X", "cat": category, "name": name, "pid": rank, "tid": tid, **times, "args": args}

    for step in range(STEPS):
        start_us, launch = step * STEP_US, rank * STEPS + step + 1
        yield zone("user_annotation", f"ProfilerStep#{step}", 1, start_us, STEP_US - 10)
        yield zone("cuda_runtime", "cudaLaunchKernel", 1, start_us + 20, 3, correlation=launch)
        yield zone("kernel", "ncclDevKernel_AllReduce_Sum_f32", 7, start_us + 30, rng.uniform(2, 7), correlation=launch)
