"""Runs of a made-up program, for the tests of `compare`."""

import json
from contextlib import contextmanager, nullcontext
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


STAGES = {"input": 100, "physics": 400, "agents": 300, "cull": 200, "draw": 500, "audio": 150}


class Recording:
    """A PyTorch trace, written a zone after another. Times are microseconds, with 1% of jitter."""

    def __init__(self, seed=0):
        self.events, self.now, self._rng = [], 0.0, np.random.default_rng(seed)

    def cpu(self, name, time, category="cpu_op", **args):
        with self.around(name, category, **args):
            self.now += time * self._rng.uniform(0.99, 1.01)

    @contextmanager
    def around(self, name, category="cpu_op", **args):
        start = self.now
        yield
        self.events.append(self._event(name, category, 1, start, self.now - start, args))
        self.now += 0.01

    def step(self, number):
        return self.around(f"ProfilerStep#{number}", "user_annotation")

    def kernel(self, name, time, op=None, shape=None, grid=None):
        """The CPU does not wait for it."""
        with self.around(op, **({"Input Dims": shape} if shape else {})) if op else nullcontext():
            link = {"correlation": len(self.events) + 1}
            self.cpu("cudaLaunchKernel", 4, "cuda_runtime", **link)
            args = link | {"stream": 7, "device": 0} | ({"grid": [grid, 1, 1]} if grid else {})
            self.events.append(self._event(name, "kernel", 0, self.now, time * self._rng.uniform(0.99, 1.01), args))
            self.now += 1

    def save(self, folder, rank=None):
        path = folder / (f"run{next(_numbers)}.json" if rank is None else f"rank-{rank}.json")
        path.parent.mkdir(parents=True, exist_ok=True)
        header = {} if rank is None else {"distributedInfo": {"rank": rank}}
        path.write_text(json.dumps({"schemaVersion": 1, **header, "traceEvents": self.events}))
        return path

    @staticmethod
    def _event(name, category, pid, start, time, args):
        times = {"ts": round(start, 3), "dur": round(start + time, 3) - round(start, 3)}
        return {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": 1 if pid else 7, **times, "args": args}


def loop(steps=40, stages=(), *, level=1, each=None, before=None, seed=0):
    """`stages` replace or join `STAGES`, and a time may depend on the step. `each` adds to a step."""
    recording = Recording(seed)
    if before:
        before(recording)
    for number in range(steps):
        with recording.step(number):
            for name, time in (STAGES | dict(stages)).items():
                if own := time(number) if callable(time) else time:
                    recording.cpu(name, level * own)
            recording.kernel("gemm", 300)
            if each:
                each(recording, number)
    return recording
