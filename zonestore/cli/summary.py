"""Show on one screen what a trace is, where its bottleneck is, and which problems cost the most time.

Each finding comes with the command that shows its evidence.
"""

import argparse

import pyarrow as pa

from zonestore.analysis.diagnosis import diagnose
from zonestore.cli import options, output
from zonestore.render.summary import FINDINGS, summary_data, summary_lines
from zonestore.runtime.notes import note

USAGE = "TRACE..."
EXAMPLE = "zonestore summary train.pt.trace.json.gz"


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_query_options(parser)


def run(arguments: argparse.Namespace) -> None:
    selection, dataset = options.selection(arguments), options.opened(arguments)
    found = diagnose(dataset, selection)
    data = summary_data(dataset, found, dataset.inputs)
    data["findings"] = data["findings"][: arguments.limit]
    if arguments.format == "json":
        output.print_json(data)
    elif arguments.format == "csv":
        output.print_tables(iter([pa.Table.from_pylist(data["findings"], FINDINGS)]), arguments)
    else:
        output.print_lines(summary_lines(data))
    if not found.overview.rows:
        output.note_nothing(dataset, selection)
    elif found.span_ns and not found.frames and not selection:
        note("the trace marks no frames or steps; --frame-set NAME treats each zone of that name as a frame")
