"""Runs of a made-up program, for the tests of `compare`."""

from itertools import count

import numpy as np
import pyarrow as pa

import zonestore

US = 1000
# For each name its calls and the time of one. Kernels start with `k`, and copies with `Mem`.
PROGRAM = {f"{letter}{n}": (50, (20 + n) * US) for letter in "ck" for n in range(8)}
_numbers = count()


def run(folder, changes=(), *, program=PROGRAM, cpu=1.0, gpu=1.0, seed=None):
    """Writes a run. A change is a name's new calls and time, or None to drop it. A seed adds 2% of jitter."""
    rng, path = np.random.default_rng(seed), folder / f"run{next(_numbers)}.zones"
    with zonestore.Writer(path) as out:
        tracks = {kind: out.context(kind.upper(), kind=kind).track("main") for kind in ("cpu", "gpu")}
        now = 0
        for name, (calls, time) in ((name, new) for name, new in (program | dict(changes)).items() if new):
            kind, level = ("gpu", gpu) if name.startswith(("k", "Mem")) else ("cpu", cpu)
            jitter = 1 if seed is None else rng.normal(1, 0.02, calls)
            durations = np.rint(np.resize(time, calls) * level * jitter).astype(np.int64)
            ends = now + np.cumsum(durations)
            columns = {"name": [name] * calls, "start_ns": ends - durations, "duration_ns": durations}
            tracks[kind].add_table(pa.table(columns))
            now = ends[-1]
    return path


def changed(comparison):
    return {row["name"]: row["verdict"] for row in comparison.rows.to_dicts() if row["verdict"] != "same"}
