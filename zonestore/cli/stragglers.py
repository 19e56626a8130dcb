"""Find the ranks that the others wait for, the steps in which they do, and the zones that take longer there."""

import argparse
from functools import partial

from zonestore.analysis.ranks.stragglers import stragglers
from zonestore.cli import options, output
from zonestore.render.stragglers import straggler_lines
from zonestore.runtime.notes import note

USAGE = "TRACE..."
EXAMPLE = "zonestore stragglers job/ --on MPI_Allreduce"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--on",
        metavar="NAME",
        help="the zone in which ranks wait for each other; default: collectives, sends, receives and --align-on's",
    )
    options.add_query_options(parser)


def run(arguments: argparse.Namespace) -> None:
    selection = options.selection(arguments)
    found = stragglers(options.opened(arguments), selection, arguments.on)
    output.print_table(found.table, arguments, partial(straggler_lines, found.table))
    for doubt in found.doubts:
        note(doubt)
