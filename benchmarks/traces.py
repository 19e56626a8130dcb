"""The generated traces. They are seeded, and kept between runs in the folder that `ZONESTORE_BENCH_DATA` names."""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

from benchmarks.measuring import Cost, Job, in_turns, our_job

FOLDER = Path(os.environ.get("ZONESTORE_BENCH_DATA", "build/benchmarks"))


def generated(name: str, generator: str, *arguments: object, **keywords: object) -> Path:
    """The file that a module of `generate/` writes, in a process of its own."""
    path = FOLDER / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f"draft-{path.name}")
        call = f"generate(Path({str(draft)!r}), *{arguments!r}, **{keywords!r})"
        code = f"from pathlib import Path; from benchmarks.generate.{generator} import generate; {call}"
        subprocess.run([sys.executable, "-c", code], check=True)
        draft.rename(path)
    return path


@cache
def converted(trace: Path) -> tuple[Path, Cost]:
    """A trace as a `.zones` file, written afresh in each run, and what that cost."""
    zones, job = conversion(trace)
    return zones, in_turns(job)[0]


def conversion(trace: Path) -> tuple[Path, Job]:
    zones = FOLDER / f"{trace.relative_to(FOLDER).as_posix().replace('/', '-')}.zones"
    return zones, our_job("convert", trace, zones, writes=zones)


def capture() -> Path:
    """The trace that most rows use."""
    return generated("20m.tracy", "tracy", 20_000_000)


def many_paths() -> Path:
    return generated("2m-paths.pftrace", "perfetto", 2_000_000, callees=4)


def megabytes(path: Path) -> float:
    return path.stat().st_size / 1e6
