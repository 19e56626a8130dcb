"""Show the count and the times of each CPU and GPU zone name, largest total first."""

import argparse
from functools import partial

from zonestore.analysis.stats import stats
from zonestore.cli import options, output
from zonestore.render.views import stats_lines

USAGE = "TRACE..."
EXAMPLE = "zonestore stats run.zones --kind gpu --percentiles 50,99"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--by",
        action="append",
        metavar="KEY,KEY",
        help="group by these columns in place of name, such as track, frame, parent, phase, op, shape or args.KEY",
    )
    parser.add_argument("--percentiles", metavar="P,P", help="add exact nearest-rank percentiles, such as 50,99")
    parser.add_argument(
        "--sort",
        default="total",
        metavar="COLUMN",
        help="sort by total (the default), self, count, mean, max, std, a percentile such as p99, or a --by column",
    )
    options.add_measure(parser)
    options.add_group_names(parser)
    options.add_query_options(parser, (*options.FORMATS, options.TRACY_CSV))


def run(arguments: argparse.Namespace) -> None:
    selection = options.selection(arguments)
    dataset = options.opened(arguments)
    if arguments.format == options.TRACY_CSV:
        from zonestore.analysis import tracy_csv

        options.refuse_with_format(arguments, "by", "percentiles", "group_names", "measure")
        output.print_tables(iter([tracy_csv.statistics(dataset, selection, arguments.sort)]), arguments)
        return
    percentiles = arguments.percentiles.split(",") if arguments.percentiles else ()
    how = {name: getattr(arguments, name) for name in ("group_names", "sort", "measure")}
    found = stats(dataset, selection, arguments.by or "name", percentiles, **how)
    if arguments.format == "table":
        lines = partial(stats_lines, measure=arguments.measure, layer=selection.layer)
        output.print_table(found.first(output.row_limit(arguments)), arguments, lines)
        output.note_more(arguments, len(found.order) - output.TABLE_ROWS)
    else:
        output.print_tables(found.tables(), arguments)
    output.note_misses(dataset, selection, found.rows, arguments.measure)
    output.note_own_measure(selection, arguments)
