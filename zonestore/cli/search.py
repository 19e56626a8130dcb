"""List individual zones, including those that never ended. With --of, list the rows of another layer."""

import argparse
from functools import partial

import pyarrow as pa

from zonestore.analysis.search import SORTS, search
from zonestore.cli import options, output
from zonestore.model.layers import ZONES
from zonestore.render.views import layer_lines, search_lines
from zonestore.runtime.notes import note

USAGE = "TRACE..."
EXAMPLE = "zonestore search run.zones --kind gpu --match blur --longer-than 50us --sort duration --limit 10"

_HELD_ROWS = 1000


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--sort", choices=SORTS, default="start", help="duration and self put the longest first")
    parser.add_argument(
        "--stack",
        action="store_true",
        help="show each zone's call stack; for GPU work, it includes the CPU code that launched it",
    )
    options.add_columns(parser)
    options.add_query_options(parser, (*options.FORMATS, options.TRACY_CSV))


def run(arguments: argparse.Namespace) -> None:
    selection = options.selection(arguments)
    dataset = options.opened(arguments)
    limit = output.row_limit(arguments)
    if arguments.format == options.TRACY_CSV:
        from zonestore.analysis import tracy_csv

        options.refuse_with_format(arguments, "stack", "columns")
        output.print_tables(tracy_csv.zones(dataset, selection, arguments.sort, limit), arguments)
        return
    wanted = {"stack": arguments.stack, "columns": arguments.columns}
    if limit is None or (limit > _HELD_ROWS and arguments.format != "table"):
        from zonestore.analysis.listing import listing

        count = output.print_tables(listing(dataset, selection, arguments.sort, limit, **wanted), arguments)
        output.note_misses(dataset, selection, pa.table({"zones": [count][:count]}))
        return
    # One more than is shown tells whether there are more.
    table = search(dataset, selection, arguments.sort, limit + 1, **wanted, late_args=arguments.format == "table")
    added = dataset.columns_named(arguments.columns, "columns")
    lines = search_lines if selection.layer == ZONES else partial(layer_lines, layer=selection.layer)
    output.print_table(table.slice(0, limit), arguments, partial(lines, added=added))
    output.note_misses(dataset, selection, table)
    if arguments.limit is None and table.num_rows > limit:
        note(f"there are more {selection.layer}; --limit N shows them")
