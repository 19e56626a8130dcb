"""Where an import's CPU time goes, and how much of it further cores cannot share."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import program
from benchmarks.traces import FOLDER, capture, generated, many_paths

HEADER = "| Import | CPU seconds by stage | Largest that cannot be split | Goal | Met |\n|---|---|---|---|---|"

# By the function that the pool runs.
STAGES = {
    "_decoded": "decompress",
    "Scanning._read": "read",
    "callable_iterator": "read",
    "_scan": "scan",
    "Scanning._join": "join pieces",
    "the driving thread": "drive",
    "Zones._disordered.spans": "pair",
    "Zones._resolved": "pair",
    "Spill._write": "sort and spill",
    "Sorter._run_of": "sort and spill",
    "Sorter._cuts": "merge",
    "Sorter._merge": "merge",
    "Assembly._prepare": "link",
    "SegmentWriter._index": "index",
    "SegmentWriter._encode": "encode",
    "SegmentWriter._append": "write",
    "_as_parquet.group_from": "side tables",
    "_as_stream.frame": "side tables",
}


def imports() -> Iterator[str]:
    yield _row("Tracy", capture(), 1 / 5)
    yield _row("PyTorch JSON", generated("pytorch/250mb.json", "pytorch", 250), 1 / 5)
    yield _row("The same as `.json.gz`", generated("250mb.json.gz", "pytorch", 250), 1 / 5)
    yield _row("Perfetto", many_paths(), 1 / 3)


def _row(title: str, trace: Path, most: float) -> str:
    out = FOLDER / "stages.zones"
    measured = program("stages", "convert", trace, out, "--force").answer
    out.unlink()
    seconds: dict[str, float] = {}
    for function, spent, _ in measured:
        seconds[STAGES.get(function, function)] = seconds.get(STAGES.get(function, function), 0) + spent
    function, _, longest = max(measured, key=lambda stage: stage[2])
    share = longest / sum(seconds.values())
    listed = ", ".join(f"{stage} {spent:.2f}" for stage, spent in sorted(seconds.items(), key=lambda pair: -pair[1]))
    verdict = (
        f"{STAGES.get(function, function)}, {share:.0%} | at most {most:.0%} | {'yes' if share <= most else '**no**'}"
    )
    return f"| {title} | {listed} | {verdict} |"


BENCHMARKS = (imports,)
