"""List the frames or steps: how long each took compared with the median, its GPU time, and what made it slow."""

import argparse
from functools import partial

from zonestore.analysis.frames.times import SORTS, frame_times
from zonestore.cli import options, output
from zonestore.render.frames import frame_lines
from zonestore.runtime.notes import note

USAGE = "TRACE..."
EXAMPLE = "zonestore frames run.tracy --sort duration --limit 5"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--sort",
        choices=SORTS,
        default="frame",
        help="by number, or largest first by length, GPU time or time outside any zone",
    )
    parser.add_argument(
        "--pace",
        action="store_true",
        help="if the CPU runs ahead: time each frame from the end of the previous frame's GPU work to that of its own",
    )
    options.add_query_options(parser)


def run(arguments: argparse.Namespace) -> None:
    selection = options.selection(arguments)
    found = frame_times(
        options.opened(arguments), selection, arguments.sort, output.row_limit(arguments), pace=arguments.pace
    )
    are_long = arguments.longer_than is not None and found.excess_ns > 0
    output.print_table(found.rows, arguments, partial(frame_lines, found, are_long=are_long))
    output.note_more(arguments, found.selected - found.rows.num_rows)
    if found.other_sets and arguments.frame_set is None:
        note("the trace has other frame sets; `zonestore info` lists them, and --frame-set picks one")
    if not found.selected:
        note("no frame passes the filters")
