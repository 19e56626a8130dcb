"""The other tools, with their answers in a form that can be compared. One that is not found gives `None`."""

import csv
import io
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from benchmarks.measuring import Cost, Job, in_turns, zonestore
from benchmarks.rows import same

# For each name, the number of zones and their total.
Totals = dict[str, tuple[int, int]]


def find(name: str) -> str | None:
    """A program on PATH, or where a setting such as `TRACY_CSVEXPORT` names it."""
    return shutil.which(os.environ.get(name.upper().replace("-", "_"), name))


def totals(rows: Iterable[tuple[str, int | str, int | str]]) -> Totals:
    sums: Totals = {}
    for name, count, total_ns in rows:
        before = sums.get(name, (0, 0))
        sums[name] = before[0] + int(count), before[1] + int(total_ns)
    return sums


def our_totals(zones: Path, *filters: str) -> Totals:
    stats = zonestore("stats", zones, "--format", "json", *filters, runs=1).answer
    return totals((row["name"], row["count"], row["sum_ns"]) for row in stats)


def csvexport(capture: Path, zones: Path, *beside: Job) -> tuple[Cost | None, list[Cost]]:
    """Tracy's summary, which has the CPU zones of non-zero length, in turns with some jobs of ours."""
    if not (tool := find("tracy-csvexport")):
        return None, in_turns(*beside)
    cost, *ours = in_turns(Job((tool, "-s", "\t", capture)), *beside, runs=9)
    rows = csv.DictReader(io.StringIO(cost.output), delimiter="\t", quoting=csv.QUOTE_NONE)
    theirs = totals((row["name"], row["counts"], row["total_ns"]) for row in rows)
    same("tracy-csvexport", our_totals(zones, "--kind", "cpu", "--longer-than", "0ns"), theirs)
    return cost, ours


def perfetto(trace: Path, zones: Path, beside: Job) -> tuple[Cost | None, Cost]:
    """Loading a trace into Perfetto's trace processor, and one query. It must be a native build."""
    if not (tool := find("trace_processor_shell")):
        return None, in_turns(beside)[0]
    query = "select name, count(*) as count, sum(dur) as total from slice where dur > 0 group by name"
    cost, ours = in_turns(Job((tool, "query", trace, query)), beside, runs=7)
    theirs = totals(
        (row["name"], row["count"], row["total"]) for row in csv.DictReader(io.StringIO(cost.output.lstrip()))
    )
    same("Perfetto", our_totals(zones, "--longer-than", "0ns"), theirs)
    return cost, ours
