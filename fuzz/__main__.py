"""Fuzzes the targets, one on each core, and exits with 1 if there is any finding."""

import argparse
import logging
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import atheris

from fuzz.edits import EDIT, MOST_EDITS
from fuzz.parsers import PARSERS
from fuzz.seeds import ROOT
from fuzz.targets import TARGETS

_BUILD = ROOT / "build" / "fuzzing" / "lib"
_RESULTS = ROOT / "build" / "fuzz"
_HANG_S = 120
_MOST_BYTES = {"open-zones": 1 + MOST_EDITS * EDIT.size, "open-tracy": 1 << 17, "open-tracy-blocks": 1 << 15}
_MOST_ALLOCATED_MB = 512
_MOST_RESIDENT_MB = 3072


def main() -> int:
    logging.disable()
    parser = argparse.ArgumentParser("python -m fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"default: all of {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=int, default=60, help="for each target that opens a file")
    parser.add_argument("--runs", type=int, default=1_000_000, help="executions of each parser")
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - set(TARGETS):
        parser.error(f"no such target: {', '.join(sorted(unknown))}")
    if not _BUILD.is_dir():
        parser.error("the sanitized build is missing; run `make fuzz`")
    fuzz = partial(_fuzz, runs=arguments.runs, seconds=arguments.seconds)
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        outcomes = list(threads.map(fuzz, arguments.targets or TARGETS))
    return 0 if all(outcomes) else 1


def _fuzz(name: str, runs: int, seconds: int) -> bool:
    folder = _RESULTS / name
    for part in ("corpus", "findings", "scratch"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(TARGETS[name].seeds()):
        (folder / "corpus" / f"seed-{number}").write_bytes(seed)
    options = [
        f"-runs={runs}" if name in PARSERS else f"-max_total_time={seconds}",
        f"-timeout={_HANG_S}",
        f"-malloc_limit_mb={_MOST_ALLOCATED_MB}",
        f"-rss_limit_mb={_MOST_RESIDENT_MB}",
        f"-artifact_prefix={folder / 'findings'}/",
        f"-report_slow_units={_HANG_S}",
        f"-max_len={_MOST_BYTES.get(name, 1 << 11 if name in PARSERS else 1 << 14)}",
        "-len_control=0",
        f"-mutate_depth={5 if name in PARSERS else 2}",
        "-print_final_stats=1",
    ]
    began = time.monotonic()
    with (folder / "log").open("wb") as log:
        command = [sys.executable, "-P", "-m", "fuzz.worker", name, str(folder), *options]
        status = subprocess.run(command, env=_environment(name, folder), stdout=log, stderr=log).returncode
    executed = re.findall(rb"number_of_executed_units: (\d+)", (folder / "log").read_bytes()) or [0]
    findings = [path for path in sorted((folder / "findings").iterdir()) if not path.suffix]
    print(
        f"{name}: {int(executed[-1]):,} executions, {time.monotonic() - began:.0f} s, {len(findings)} findings",
        flush=True,
    )
    for path in [*findings, *([folder / "log"] if status else [])]:
        print(f"  {path.relative_to(ROOT)}", flush=True)
    return not findings and not status


def _environment(name: str, folder: Path) -> dict[str, str]:
    if name in PARSERS and not PARSERS[name].compiled:
        return os.environ | {"PYTHONPATH": str(ROOT)}
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, (_BUILD, ROOT))),
        "LD_PRELOAD": str(Path(atheris.path(), "asan_with_fuzzer.so")),
        # Python frees little at exit, and the history of each allocation is most of the sanitizer's cost.
        "ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=0:quarantine_size_mb=8",
        # The sanitizer sees only what comes from malloc.
        "ARROW_DEFAULT_MEMORY_POOL": "system",
        "PYTHONMALLOC": "malloc",
        "TMPDIR": str(folder / "scratch"),
    }


if __name__ == "__main__":
    sys.exit(main())
