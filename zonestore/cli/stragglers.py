"""Find the ranks that the others wait for, the steps in which they do, and the zones that take longer there."""

import argparse

from zonestore.analysis.ranks.stragglers import stragglers
from zonestore.cli import options, output
from zonestore.render.stragglers import straggler_lines

USAGE = "TRACE..."
EXAMPLE = "zonestore stragglers job/ --on MPI_Allreduce"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--on", metavar="NAME", help="the zones in which ranks wait; default: --align-on, or collectives and barriers"
    )
    options.add_query_options(parser)


def run(arguments: argparse.Namespace) -> None:
    selection = options.selection(arguments)
    table = stragglers(options.opened(arguments), selection, arguments.on)
    output.print_table(table, arguments, straggler_lines)
