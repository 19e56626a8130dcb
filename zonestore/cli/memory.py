"""Show each memory pool's peak and growth, who holds it at the peak, and what is never freed."""

import argparse

from zonestore.analysis.memory import memory
from zonestore.cli import options, output
from zonestore.model.layers import ALLOCATIONS
from zonestore.render.memory import memory_lines, table_lines
from zonestore.runtime.notes import note

USAGE = "TRACE..."
EXAMPLE = "zonestore memory train.pt.trace.json.gz"

_TABLE_ROWS = 12
_HOW_TO_RECORD = "PyTorch records them with profile_memory=True, and Nsight with --cuda-memory-usage=true"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--table",
        choices=("pools", "owners", "leaks", "frames"),
        help="print only this table; the default for --format csv is pools",
    )
    options.add_query_options(parser)


def run(arguments: argparse.Namespace) -> None:
    selection = options.selection(arguments)
    dataset = options.opened(arguments)
    found, limit = memory(dataset, selection), output.row_limit(arguments, _TABLE_ROWS)
    if arguments.table or arguments.format == "csv":
        output.print_table(getattr(found, arguments.table or "pools"), arguments, table_lines)
    elif arguments.format == "json":
        output.print_json({name: table.slice(0, limit).to_pylist() for name, table in vars(found).items()})
    elif found.pools.num_rows:
        lines, hidden = memory_lines(found, limit)
        output.print_lines(lines)
        output.note_more(arguments, hidden)
    if found.pools.num_rows:
        if arguments.table and not getattr(found, arguments.table).num_rows:
            note(f"there are no {arguments.table}")
    elif ALLOCATIONS in (*dataset.layers, *dataset.never_kept):
        output.note_nothing(dataset, selection.on_layer(ALLOCATIONS))
    else:
        note(f"the trace has no allocations; {_HOW_TO_RECORD}")
