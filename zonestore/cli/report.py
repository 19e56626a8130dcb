"""Write one HTML page with the summary, a timeline, statistics, histograms and flame graphs. It works offline."""

import argparse

from zonestore.cli import options
from zonestore.picture import of_report

USAGE = "TRACE... -o FILE"
EXAMPLE = "zonestore report run.zones -o report.html"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("traces", nargs="+", metavar="TRACE", help="files, folders or patterns; - is standard input")
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        type=options.page_file,
        metavar="FILE",
        help="the page to write; it must end in .html",
    )
    parser.add_argument(
        "--group-names",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="merge names that differ only in a counter or an address; on by default",
    )
    options.add_filters(parser)
    options.add_input_options(parser)


def run(arguments: argparse.Namespace) -> None:
    selection = options.selection(arguments)
    of_report(options.opened(arguments), selection, group_names=arguments.group_names).save(arguments.output)
