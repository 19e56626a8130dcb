"""Show how busy each GPU was, which CPU zones launched its work, and what the host did while it was idle."""

import argparse

from zonestore.analysis.gpu import gpu_usage, has_shared_device
from zonestore.analysis.overview import overview
from zonestore.cli import options, output
from zonestore.query.filters import select
from zonestore.render.gpu import gpu_lines
from zonestore.render.terminal import columns_of, layout
from zonestore.runtime.notes import note

USAGE = "TRACE..."
EXAMPLE = "zonestore gpu train.pt.trace.json.gz --frame 5"

_TABLE_ROWS = 12


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--table",
        choices=("devices", "contexts", "tracks", "launchers", "gaps", "suspects"),
        help="print only this table; the default for --format csv is tracks",
    )
    options.add_group_names(parser)
    options.add_query_options(parser)


def run(arguments: argparse.Namespace) -> None:
    selection = options.selection(arguments)
    dataset = options.opened(arguments)
    usage = gpu_usage(dataset, selection, group_names=arguments.group_names)
    limit = output.row_limit(arguments, _TABLE_ROWS)
    if arguments.table or arguments.format == "csv":
        output.print_table(
            getattr(usage, arguments.table or "tracks"), arguments, lambda rows: layout(columns_of(rows))
        )
    elif arguments.format == "json":
        contexts = {row["name"]: row | {"tracks": []} for row in usage.contexts.to_pylist()}
        for track in usage.tracks.to_pylist():
            contexts[track.pop("context")]["tracks"].append(track)
        lists = {name: getattr(usage, name).slice(0, limit).to_pylist() for name in ("launchers", "gaps", "suspects")}
        output.print_json({"devices": usage.devices.to_pylist(), "contexts": list(contexts.values())} | lists)
    elif usage.devices.num_rows:
        output.print_lines(gpu_lines(usage, limit))
        shown = (table for table in vars(usage).values() if table is not usage.devices or has_shared_device(usage))
        output.note_more(arguments, sum(max(table.num_rows - _TABLE_ROWS, 0) for table in shown))
    if not usage.devices.num_rows:
        if not overview(dataset, select(kind="gpu")).contexts:
            note(f"{dataset.name}: the trace has no GPU zones")
        elif not overview(dataset, selection).contexts:
            output.note_nothing(dataset, selection)
        else:
            note("no finished GPU work passes the filters")
