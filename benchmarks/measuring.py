"""Times whole processes.

A child's peak memory starts at its parent's, so the harness stays small: it imports neither numpy nor zonestore.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

RUNS = 5
# Repeating stops once the runs have taken this long.
ENOUGH_S = 25
ZONESTORE = Path(sys.executable).with_name("zonestore")

# Installed programs start from compiled bytecode.
_ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
_MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Cost:
    wall_s: float
    cpu_s: float | None = None
    peak_mb: float | None = None
    output: str = ""

    @property
    def answer(self) -> Any:
        return json.loads(self.output)


class Job(NamedTuple):
    """Standard output goes to a file: `into`, or one that is read back.

    That file, and the one that the command `writes`, are removed before each run, which is not timed.
    """

    command: Sequence[object]
    into: Path | None = None
    writes: Path | None = None


def in_turns(*jobs: Job, runs: int = RUNS) -> list[Cost]:
    """For each, the run with the median wall time. They take turns, so that a busy spell of the machine hits all."""
    rounds: list[list[Cost]] = []
    while len(rounds) < runs and sum(cost.wall_s for costs in rounds for cost in costs) < ENOUGH_S * len(jobs):
        rounds.append(list(map(_run, jobs)))
    return [sorted(own, key=lambda cost: cost.wall_s)[(len(own) - 1) // 2] for own in zip(*rounds, strict=True)]


def measure(*command: object, runs: int = RUNS, into: Path | None = None, writes: Path | None = None) -> Cost:
    return in_turns(Job(command, into, writes), runs=runs)[0]


def our_job(*arguments: object, writes: Path | None = None) -> Job:
    return Job((ZONESTORE, *arguments), writes=writes)


def zonestore(*arguments: object, runs: int = RUNS, writes: Path | None = None, quiet: bool = False) -> Cost:
    """With `quiet`, what it prints is thrown away."""
    return measure(ZONESTORE, *arguments, runs=runs, writes=writes, into=Path(os.devnull) if quiet else None)


def program(
    name: str, *arguments: object, runs: int = RUNS, writes: Path | None = None, python: str = sys.executable
) -> Cost:
    """Measures a script of `programs/`."""
    return measure(python, Path(__file__).with_name("programs") / f"{name}.py", *arguments, runs=runs, writes=writes)


def _run(job: Job) -> Cost:
    command, into = list(map(str, job.command)), job.into
    for path in (path for path in (into, job.writes) if path and path.is_file()):
        path.unlink()
    with into.open("w+") if into else tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=out, stderr=errors, env=_ENVIRONMENT)
        _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        errors.seek(0)
        if process.returncode:
            raise RuntimeError(f"{' '.join(command)} ended with {process.returncode}:\n{errors.read()}")
        peak_mb = usage.ru_maxrss * _MAXRSS_BYTES / 1e6
        return Cost(wall_s, usage.ru_utime + usage.ru_stime, peak_mb, "" if into else out.read())
