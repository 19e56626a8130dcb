"""Show each name's time over many runs, and find the run in which it became slower or faster.

Runs are sorted by their paths, with numbers in numeric order: run-9 comes before run-10.
"""

import argparse
from contextlib import closing

import pyarrow as pa
import pyarrow.compute as pc

from zonestore.analysis.compare import Run
from zonestore.analysis.history import DEFAULT_THRESHOLD, history
from zonestore.cli import options, output
from zonestore.inputs.opening import each_run
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import group_rows, positions_in, to_arrow
from zonestore.render.history import history_lines

USAGE = "RUN..."
EXAMPLE = "zonestore history nightly/*/run.zones -o history.html"

_ROWS = 20


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", help="a file or a folder for each run, or one folder of runs")
    options.add_threshold(parser, DEFAULT_THRESHOLD)
    options.add_grouped_names(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=options.page_file,
        metavar="FILE",
        help="also write an .html page with a plot for each name",
    )
    options.add_output_options(parser)
    options.add_filters(parser)
    options.add_input_options(parser)


def run(arguments: argparse.Namespace) -> None:
    selection = options.selection(arguments)
    opened = each_run(
        arguments.runs, lambda name: options.open_with_warnings(arguments, [name]), skip_bad=arguments.skip_bad
    )
    runs = ((name, Run(dataset, selection)) for name, dataset in arguments.resources.enter_context(closing(opened)))
    found = history(runs, arguments.threshold, group_names=arguments.group_names)
    if arguments.output:
        from zonestore.picture import of_history

        of_history(found).save(arguments.output)
    if arguments.format == "table":
        limit = _ROWS if arguments.limit is None else arguments.limit
        output.print_lines(history_lines(found, limit))
        output.note_more(arguments, len(found.series) - limit)
    else:
        output.print_tables(found.tables() if arguments.format == "json" else map(_flat, found.tables()), arguments)


def _flat(table: pa.Table) -> pa.Table:
    """For a spreadsheet: a row for each name and run, with the `ratio` of a change that begins there."""
    runs, changes = (table[column].combine_chunks() for column in ("runs", "changes"))
    rows = table.drop_columns(["runs", "changes"]).take(pc.list_parent_indices(runs))
    places = [
        pa.table([pc.list_parent_indices(own), own.flatten().field("source").cast(TEXT)], ["row", "source"])
        for own in (changes, runs)
    ]
    distinct = group_rows(places[0])[1]
    found = positions_in(places[0].take(distinct), places[1])
    ratios = changes.flatten().field("ratio").take(distinct).take(to_arrow(found, found >= 0))
    columns = [*rows.columns, *runs.flatten().flatten(), ratios]
    return pa.table(columns, [*rows.column_names, "source", "count", "self_ns", "ratio"])
