"""Questions to a `.zones` file of 20M zones."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks import peers
from benchmarks.measuring import Cost, Job, in_turns, measure, our_job, program, zonestore
from benchmarks.programs import questions
from benchmarks.rows import same, timing
from benchmarks.traces import FOLDER, capture, converted, generated

ENGINES = {"DuckDB": "duckdb", "polars": "polars"}
TITLES = {
    "rare_name": "A rare name",
    "longest": "The 100 longest zones",
    "window": "A 1 ms window",
    "percentiles": "Exact percentiles",
    "window_flame": "Flame graph of a 100 ms window",
}


def summary() -> Iterator[str]:
    zones, _ = converted(capture())
    theirs, (stats,) = peers.csvexport(capture(), zones, our_job("stats", zones))
    yield timing("`stats`", stats, "`tracy-csvexport`", theirs, faster=6)
    yield timing("`stats`, trace open", _when_open("zonestore", "stats", zones), "the same", theirs, faster=300)
    start = measure(sys.executable, "-c", "import pyarrow.parquet", runs=11)
    yield timing("`stats`", stats, "`import pyarrow.parquet`", start, within=2)
    yield timing("`flame`", zonestore("flame", zones, runs=11), "the same", start, within=2)


def engines() -> Iterator[str]:
    zones, _ = converted(generated("20m-outer.tracy", "tracy", 20_000_000, outer_zone=True))
    plain = FOLDER / "plain.parquet"
    program("plain_parquet", zones, plain, runs=1)
    for question, title in TITLES.items():
        command, *options = questions.COMMANDS[question]
        ours = zonestore(command, zones, *options, "--format", "json", runs=11)
        ours_open = _when_open("zonestore", question, zones)
        for name, engine in ENGINES.items():
            theirs = program("questions", engine, question, plain, runs=11)
            same(f"{name}, {question}", questions.digest(question, ours.answer), theirs.answer)
            yield timing(title, ours, name, theirs, faster=1)
            yield timing(f"{title}, file open", ours_open, name, _when_open(engine, question, plain), faster=1)
    for column in ("duration_ns", "self_ns"):
        query = f"SELECT name, sum({column}) AS ns FROM zones GROUP BY name ORDER BY name"
        ours, theirs = in_turns(our_job("sql", zones, query, "--format", "json"), _sql_job(plain, query), runs=11)
        same(f"DuckDB, sum of {column}", [list(row.values()) for row in ours.answer], theirs.answer)
        yield timing(f"`sql`: `sum({column})` by name", ours, "DuckDB", theirs, within=2)
        ours, theirs = (
            Cost(measure(*_sql_job(file, query, "--repeat").command, runs=1).answer) for file in (zones, plain)
        )
        yield timing(f"`sql`: `sum({column})` by name, file open", ours, "DuckDB", theirs, within=2)
    plain.unlink()


def _sql_job(file: Path, *arguments: str) -> Job:
    return Job((sys.executable, Path(__file__).with_name("programs") / "one_query.py", file, *arguments))


def _when_open(engine: str, question: str, file: Path) -> Cost:
    return Cost(program("questions", engine, question, file, "--repeat", runs=1).answer)


BENCHMARKS = (summary, engines)
