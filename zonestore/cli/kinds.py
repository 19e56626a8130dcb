"""List the tracing kinds and operations that a trace holds, with their numbers and counts.

A tracing kind is a family of API calls, such as HIP_RUNTIME_API. An operation is one member, such as hipMalloc.
"""

import argparse
from itertools import groupby
from operator import itemgetter

import pyarrow as pa

from zonestore.analysis.kinds import operation_counts
from zonestore.cli import options, output
from zonestore.render import units
from zonestore.render.terminal import Column, layout
from zonestore.runtime.notes import note

USAGE = "TRACE..."
EXAMPLE = "zonestore kinds results.json --all"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="also list the kinds and operations that were never called")
    options.add_query_options(parser)


def run(arguments: argparse.Namespace) -> None:
    selection = options.selection(arguments)
    table = operation_counts(options.opened(arguments), selection, unused=arguments.all)
    output.print_table(table, arguments, lambda shown: _lines(table, shown.num_rows), default_limit=None)
    if not table.num_rows:
        note(
            "the trace has no tracing kinds"
            if arguments.all
            else "no zone has a tracing kind; --all lists those declared"
        )


def _lines(table: pa.Table, limit: int) -> list[str]:
    """Each kind with the count of all its zones, and its operations under it."""
    lines = []
    for (numbering, number, kind), group in groupby(
        table.to_pylist(), itemgetter("numbering", "kind_number", "api_kind")
    ):
        rows = list(group)
        if limit > 0:
            lines.append((numbering or "", number, None, sum(row["count"] for row in rows), kind, ""))
            named = [row for row in rows[:limit] if row["operation"] is not None]
            lines += [("", None, row["operation_number"], row["count"], row["operation"], "  ") for row in named]
        limit -= len(rows)
    numberings, kinds, operations, counts, names, indents = map(list, zip(*lines, strict=True))
    return layout(
        [
            Column("numbering", numberings, text=True),
            Column("kind", ["" if number is None else str(number) for number in kinds]),
            Column("operation", ["" if number is None else str(number) for number in operations]),
            Column("count", [units.count(count) for count in counts]),
            Column("name", names, text=True, prefixes=indents),
        ]
    )
