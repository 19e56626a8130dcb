"""Fuzzes one target under libFuzzer, in a process that has the sanitizers' runtime loaded.

An exception is saved, once for each place that raises it, and the run goes on. A crash, a hang or too large an
allocation ends the run, and libFuzzer saves that input.
"""

import logging
import random
import sys
import traceback
from pathlib import Path

import atheris

from fuzz.mutations import mutated


def main(name: str, folder: Path, options: list[str]) -> None:
    # Readers and commands are imported when first used, so the hook has to stay.
    with atheris.instrument_imports(include=["zonestore"], exclude=["zonestore.render"]):
        from fuzz.targets import TARGETS

        logging.disable()
        target, ignored = TARGETS[name], []
        # A compiled function that cannot raise hands its exception to this hook.
        sys.unraisablehook = lambda unraisable: ignored.append(unraisable.exc_value)

        def run(data: bytes) -> None:
            try:
                target.run(data)
                if ignored:
                    raise ignored.pop()
            except BaseException as error:  # A panic in polars is no `Exception`.
                _save(error, data, folder / "findings")

        mutator = _mutate if name.startswith("open-") and name != "open-zones" else None
        atheris.Setup([name, str(folder / "corpus"), *options], run, custom_mutator=mutator)
        atheris.Fuzz()


def _mutate(data: bytes, most_bytes: int, seed: int) -> bytes:
    """An import takes milliseconds and goes on past a bad record, so one input can try many changes."""
    rng = random.Random(seed)
    if rng.random() < 0.4:
        return mutated(data, rng)[:most_bytes]
    for _ in range(rng.choice((1, 1, 4, 16))):
        data = atheris.Mutate(data, most_bytes)
    return data


def _save(error: BaseException, data: bytes, findings: Path) -> None:
    frames = traceback.extract_tb(error.__traceback__)
    last = next((frame for frame in reversed(frames) if "site-packages" not in frame.filename), frames[-1])
    path = findings / f"{type(error).__name__}-{Path(last.filename).stem}-{last.lineno}"
    if not path.exists() or len(data) < path.stat().st_size:
        path.write_bytes(data)
        path.with_suffix(".txt").write_text("".join(traceback.format_exception(error)), errors="backslashreplace")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3:])
