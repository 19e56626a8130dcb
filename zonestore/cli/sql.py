"""Run a query in DuckDB's SQL on a trace.

The tables are zones, marks, counters, allocations, locks, states, samples, frames, edges, contexts and tracks.
A query reads the trace and nothing else.
"""

import argparse
import os
from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import IO

import pyarrow as pa

from zonestore.cli import options, output
from zonestore.inputs.importing import temporary_store
from zonestore.model.errors import QueryError
from zonestore.query.dataset import Dataset
from zonestore.query.sql.database import columns, results, with_plain_numbers
from zonestore.render.sql import result_lines, schema_lines
from zonestore.runtime.notes import note
from zonestore.runtime.text import is_unicode

USAGE = "TRACE... QUERY"
EXAMPLE = "zonestore sql run.zones 'SELECT name, sum(self_ns) AS self_ns FROM zones GROUP BY name ORDER BY 2 DESC'"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--schema", action="store_true", help="list the tables and their columns, and run no query")
    options.add_query_options(parser, traces="*")


def run(arguments: argparse.Namespace) -> None:
    selection = options.selection(arguments)
    if arguments.schema:
        table = columns(options.opened(arguments) if arguments.traces else _empty_trace(arguments.resources), selection)
        output.print_table(table, arguments, schema_lines, default_limit=None)
        return
    *traces, query = arguments.traces or [""]
    if not traces or os.path.exists(query):  # noqa: PTH110
        raise QueryError("give a trace and then a query, as in: zonestore sql run.zones 'SELECT count(*) FROM zones'")
    if not is_unicode(query):
        raise QueryError(f"the query {query!r} is not UTF-8")
    with closing(results(options.opened(arguments, traces), selection, query)) as pieces:
        if arguments.format == "table":
            _print_first(pieces, arguments)
        else:
            output.print_tables(map(with_plain_numbers, pieces), arguments, holds_json=False)


def _empty_trace(resources: ExitStack) -> Dataset:
    from zonestore.ingest import Ingest

    def write(file: IO[bytes]) -> None:
        with Ingest(file, "no trace", "none") as ingest:
            ingest.finish()

    return Dataset.of(temporary_store("no trace", write, resources))


def _print_first(pieces: Iterator[pa.Table], arguments: argparse.Namespace) -> None:
    limit, table = output.row_limit(arguments) or 0, next(pieces)
    while len(table) <= limit and (piece := next(pieces, None)) is not None:
        table = pa.concat_tables([table, piece])
    output.print_lines(result_lines(with_plain_numbers(table[:limit])))
    if len(table) > limit and arguments.limit is None:
        note("there are more rows; --limit N shows them")
