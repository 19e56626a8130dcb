"""Show the distribution of the selected zones' durations."""

import argparse
from functools import partial

from zonestore.analysis.histogram import DEFAULT_BINS, histogram
from zonestore.cli import options, output
from zonestore.render.views import histogram_lines

USAGE = "TRACE..."
EXAMPLE = "zonestore histogram run.zones --match blur --bins 30"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--bins",
        type=options.whole_number,
        default=DEFAULT_BINS,
        metavar="N",
        help="the number of bins; default %(default)s",
    )
    parser.add_argument(
        "--scale", choices=("log", "linear"), default="log", help="the spacing of the bins; default %(default)s"
    )
    parser.add_argument(
        "-o", "--output", type=options.plot_file, metavar="FILE", help="draw it to an .svg or .html file"
    )
    options.add_measure(parser)
    options.add_query_options(parser)


def run(arguments: argparse.Namespace) -> None:
    selection = options.selection(arguments)
    dataset = options.opened(arguments)
    if arguments.output:
        from zonestore.picture import of_histogram

        of_histogram(dataset, selection, arguments.bins, arguments.scale, arguments.measure).save(arguments.output)
        if arguments.format == "table":
            return
    table = histogram(dataset, selection, arguments.bins, arguments.scale, arguments.measure)
    output.print_table(table, arguments, partial(histogram_lines, measure=arguments.measure), default_limit=None)
    output.note_misses(dataset, selection, table, arguments.measure)
    output.note_own_measure(selection, arguments)
