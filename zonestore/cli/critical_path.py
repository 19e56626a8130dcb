"""Show the chain of CPU work, launches, GPU work and waits that decides how long a frame or a window lasts.

Choose the time with --frame, --during, or --since and --until. The default is the whole trace.
"""

import argparse
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial

import pyarrow as pa

from zonestore.analysis.critical import HELD_BYTES, critical_path
from zonestore.analysis.critical.segments import SEGMENTS
from zonestore.cli import options, output
from zonestore.render.critical import path_lines, segment_lines, sum_lines
from zonestore.runtime.notes import note
from zonestore.runtime.spill import Spill

USAGE = "TRACE..."
EXAMPLE = "zonestore critical-path train.pt.trace.json.gz --frame 4"

_TABLE_ROWS = 15


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--table",
        choices=("segments", "by_name", "by_reason", "by_track"),
        help="print only this table; the default for --format csv is segments",
    )
    parser.add_argument(
        "--group-names",
        action=argparse.BooleanOptionalAction,
        help="merge names that differ only in a counter or an address; the default in a table of sums",
    )
    options.add_query_options(parser)


def run(arguments: argparse.Namespace) -> None:
    selection, dataset = options.selection(arguments), options.opened(arguments)
    table = arguments.table or {"csv": "segments"}.get(arguments.format)
    has_segments = table == "segments" or (table is None and arguments.format == "json")
    spill = arguments.resources.enter_context(closing(Spill(HELD_BYTES))) if has_segments else None
    is_grouped = arguments.format == "table" and not has_segments
    group_names = is_grouped if arguments.group_names is None else arguments.group_names
    sums, segments = critical_path(dataset, selection, spill, group_names=group_names)
    if table == "segments":
        _print_segments(segments, arguments)
    elif table:
        output.print_table(sums.tables[table], arguments, partial(sum_lines, sums.length_ns))
    elif arguments.format == "json":
        tables = {name: [rows] for name, rows in sums.tables.items()}
        output.print_object({"length_ns": sums.length_ns}, {"segments": segments, **tables}, arguments.limit)
    elif sums.length_ns:
        limit = output.row_limit(arguments, _TABLE_ROWS)
        output.print_lines(path_lines(sums, limit))
        output.note_more(arguments, len(sums.tables["by_name"][limit:]))
    if not sums.length_ns:
        output.note_nothing(dataset, selection)
    elif selection != selection.only_window and not sums.tables["by_name"]["kind"].drop_null():
        note("no zone on the path passes the filters")


def _print_segments(segments: Iterable[pa.Table], arguments: argparse.Namespace) -> None:
    tables: Iterator[pa.Table] = iter(segments)
    if arguments.format != "table":
        output.print_tables(tables, arguments)
        return
    limit, count = output.row_limit(arguments), 0
    shown = SEGMENTS.empty_table()
    for table in tables:
        shown, count = pa.concat_tables([shown, table])[:limit], count + len(table)
    output.print_lines(segment_lines(shown) if len(shown) else [])
    output.note_more(arguments, count - len(shown))
