"""A year of nightly runs, each a `.zones` file with a thousand names. One name gets slower in December."""

from pathlib import Path

import numpy as np
import pyarrow as pa

import zonestore

NAMES = 1000
CALLS = 50


def generate(path: Path, nights: int) -> None:
    rng = np.random.default_rng(0)
    names, usual_ns = [f"kernel_{number}" for number in range(NAMES)], rng.uniform(5_000, 200_000, NAMES)
    path.mkdir()
    for night in range(nights):
        times_ns = usual_ns * np.exp(rng.normal(0, np.linspace(0.005, 0.1, NAMES)))
        times_ns[0] *= 1.3 if night >= nights - 28 else 1
        durations = np.tile(times_ns, CALLS).astype(np.int64)
        with zonestore.Writer(path / f"night-{night}.zones") as out:
            columns = {"name": names * CALLS, "start_ns": np.cumsum(durations) - durations, "duration_ns": durations}
            out.context("GPU", kind="gpu").track("stream").add_table(pa.table(columns))
