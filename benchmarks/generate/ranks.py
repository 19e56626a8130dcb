"""A data-parallel PyTorch job: a Kineto trace for each rank, with a clock for each host and one slow rank."""

import gzip
import json
from pathlib import Path

import numpy as np
import polars as pl

RANKS_A_HOST = 8
ZONES_A_STEP = 1000
# The slow rank's loader takes this much longer in every other step.
DELAY_NS = 3_000_000
COLLECTIVE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"

_PID, _DEVICE, _STREAM = 4120, 0, 7
_FIRST_NS = 7_367_949_427_845_024
_OPERATORS = ("addmm", "layer_norm", "gelu", "add", "mm", "sum", "copy_", "mul", "softmax", "bmm", "dropout")
# A step has four zones of its own, and launches that each make an operator, an API call and a kernel.
_LAUNCHES = (ZONES_A_STEP - 4) // 3
_LOAD_NS, _LAUNCH_NS, _REDUCE_NS, _UPDATE_NS = 1_000_000, 50_000, 800_000, 200_000


def generate(folder: Path, ranks: int = 256, zones: int = 100_000, seed: int = 0) -> int:
    """Writes `rank-N.json.gz` for each rank, in whole steps, and returns the number of zones in all."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    steps = max(zones // ZONES_A_STEP, 1)
    for rank in range(ranks):
        header = {
            "schemaVersion": 1,
            "distributedInfo": {"backend": "nccl", "rank": rank, "world_size": ranks},
            "host_name": f"node{rank // RANKS_A_HOST:02}",
            "baseTimeNanoseconds": 1_790_857_026_000_000_000,
        }
        events = _events(steps, rank == slow_rank(ranks), clock_error_ns(rank), np.random.default_rng([seed, rank]))
        text = f'{json.dumps(header).removesuffix("}")}, "traceEvents": [\n{events}\n]}}\n'
        Path(folder, f"rank-{rank}.json.gz").write_bytes(gzip.compress(text.encode(), 1, mtime=0))
    return ranks * steps * ZONES_A_STEP


def slow_rank(ranks: int) -> int:
    return 2 * ranks // 3


def clock_error_ns(rank: int) -> int:
    """How far the clock of a rank's host is ahead of the first host's."""
    return rank // RANKS_A_HOST * 1_700_003 % 5_000_000


def _events(steps: int, slow: bool, error_ns: int, rng: np.random.Generator) -> str:
    def up_to(most_ns: int, like: np.ndarray) -> np.ndarray:
        return np.minimum(most_ns / 2 * rng.lognormal(0, 0.2, like.shape), most_ns).astype(np.int64)

    delays = np.arange(steps) % 2 * DELAY_NS
    lengths = _LOAD_NS + delays + _LAUNCHES * _LAUNCH_NS + _REDUCE_NS + _UPDATE_NS
    ends = _FIRST_NS + error_ns + np.cumsum(lengths)
    starts = ends - lengths
    loads = _LOAD_NS - up_to(_LOAD_NS // 10, starts) + delays * slow
    launches = (starts + loads)[:, None] + np.arange(_LAUNCHES) * _LAUNCH_NS
    correlations = 1 + np.arange(launches.size)
    operators = [f"aten::{_OPERATORS[n % len(_OPERATORS)]}" for n in range(_LAUNCHES - 1)]
    kernels = [f"void at::native::{name[6:]}_kernel<{n % 9}>(float*, int)" for n, name in enumerate(operators)]
    # The last launch of a step is the collective, which ends at the same moment on all ranks.
    reduced = ends - _UPDATE_NS
    kernel_starts, kernel_ns = launches + _LAUNCH_NS // 4, up_to(_LAUNCH_NS, launches)
    kernel_ns[:, -1] = reduced - rng.integers(1000, 3000, steps) - kernel_starts[:, -1]
    waits = launches[:, -1] + _LAUNCH_NS
    operator_ns = _LAUNCH_NS // 4 + up_to(_LAUNCH_NS // 2, launches)
    zones = [
        _zones("user_annotation", [f"ProfilerStep#{step}" for step in range(steps)], starts, lengths),
        _zones("user_annotation", "load_batch", starts, loads),
        _zones("cpu_op", [*operators, "c10d::allreduce_"] * steps, launches, operator_ns),
        _zones("cuda_runtime", "cudaLaunchKernel", launches + 900, up_to(_LAUNCH_NS // 5, launches), correlations),
        _zones("kernel", [*kernels, COLLECTIVE] * steps, kernel_starts, kernel_ns, correlations),
        _zones("cuda_runtime", "cudaStreamSynchronize", waits, reduced - waits),
        _zones("user_annotation", "Optimizer.step#AdamW.step", reduced, up_to(_UPDATE_NS, ends)),
    ]
    return pl.concat(zones).str.join(",\n").item()


def _zones(
    category: str, names: str | list[str], starts_ns: np.ndarray, durations_ns: np.ndarray, ids: np.ndarray | int = 0
) -> pl.Series:
    table = pl.DataFrame({"name": names, "ts": starts_ns.ravel(), "dur": durations_ns.ravel(), "id": ids})
    pid, tid = (_DEVICE, _STREAM) if category == "kernel" else (_PID, _PID)
    pieces = [pl.lit(f'{{"ph": "X", "cat": "{category}", "name": "'), "name", pl.lit(f'", "pid": {pid}, "tid": {tid}')]
    for key in ("ts", "dur"):
        nanoseconds = (pl.col(key) % 1000).cast(str).str.zfill(3)
        pieces += [pl.lit(f', "{key}": '), pl.col(key) // 1000, pl.lit("."), nanoseconds]
    if isinstance(ids, np.ndarray):
        pieces += [pl.lit(', "args": {"correlation": '), "id", pl.lit("}")]
    return table.select(pl.concat_str(*pieces, pl.lit("}"))).to_series()
