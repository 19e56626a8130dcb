"""Show the transfer time, waiting time and bandwidth of each collective, by group and size."""

import argparse

from zonestore.analysis.ranks.collectives import collectives
from zonestore.cli import options, output
from zonestore.render.collectives import collective_lines
from zonestore.runtime.notes import note

USAGE = "TRACE..."
EXAMPLE = "zonestore collectives job/ --frame 5"


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_query_options(parser)


def run(arguments: argparse.Namespace) -> None:
    selection = options.selection(arguments)
    dataset = options.opened(arguments)
    table = collectives(dataset, selection)
    output.print_table(table, arguments, collective_lines)
    if not table.num_rows:
        what = "passes the filters" if selection else "was found; --communication REGEX names further kernels or zones"
        note(f"{dataset.name}: no collective, send or receive {what}")
