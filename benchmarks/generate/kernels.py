"""A `.zones` file of kernels on four streams, each with its launch, and with a gap after most."""

from pathlib import Path

import numpy as np
import pyarrow as pa

import zonestore

_BATCH = 1 << 18
_STEP_NS = 10_000


def generate(path: Path, size: int) -> None:
    chance = np.random.default_rng(0)

    def zones(stem: str, numbers: np.ndarray, since_ns: int, longest_ns: int) -> pa.Table:
        names = pa.DictionaryArray.from_arrays(numbers % 40, [f"{stem}_{n}" for n in range(40)])
        starts = numbers * _STEP_NS + chance.integers(since_ns, since_ns + 2000, len(numbers))
        durations = chance.integers(2000, longest_ns, len(numbers))
        return pa.table({"name": names, "start_ns": starts, "duration_ns": durations, "correlation_id": numbers})

    with zonestore.Writer(path) as out:
        host, gpu = out.context("host").track("main"), out.context("GPU 0", "gpu")
        streams = [gpu.track(f"stream {n}") for n in range(4)]
        for first in range(0, size, _BATCH):
            numbers = np.arange(first, min(first + _BATCH, size))
            host.add_table(zones("launch", numbers, 0, 3000))
            for n, stream in enumerate(streams):
                stream.add_table(zones("kernel", numbers[n::4], 5000, 12_000))
