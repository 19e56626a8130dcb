"""Show GPU time by operator and shape, the TFLOP/s and GB/s that each reached, and unusually slow shapes."""

import argparse
import re

from zonestore.analysis.operators import ops
from zonestore.cli import options, output
from zonestore.render.ops import lack_notes, op_lines, slow_shape_lines
from zonestore.runtime.notes import note

USAGE = "TRACE..."
EXAMPLE = "zonestore ops train.pt.trace.json.gz --frame 3"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--peak-tflops",
        type=_number,
        metavar="N",
        help="the GPU's peak TFLOP/s for matrix products; default: that of a known GPU",
    )
    parser.add_argument(
        "--peak-gb-per-s",
        type=_number,
        metavar="N",
        help="the GPU's peak memory bandwidth in GB/s; default: that of a known GPU",
    )
    options.add_query_options(parser)


def _number(text: str) -> float:
    if not re.fullmatch(r"[0-9]+(?:\.[0-9]+)?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number, such as 989.4")
    return float(text)


def run(arguments: argparse.Namespace) -> None:
    selection = options.selection(arguments)
    dataset = options.opened(arguments)
    table = ops(dataset, selection, arguments.peak_tflops, arguments.peak_gb_per_s)
    output.print_table(table, arguments, lambda shown: [*op_lines(shown), *slow_shape_lines(table)])
    for text in lack_notes(table):
        note(text)
    if not table.num_rows:
        note(f"{dataset.name}: {'no GPU work passes the filters' if selection else 'the trace has no GPU work'}")
