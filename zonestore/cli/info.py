"""Show what a trace holds: its contexts and tracks, its frames, and what the import repaired or skipped."""

import argparse

import pyarrow as pa

from zonestore.analysis.overview import info
from zonestore.cli import options, output
from zonestore.render.views import info_lines

USAGE = "TRACE..."
EXAMPLE = "zonestore info run.tracy"

_TRACKS = pa.schema({"kind": pa.string(), "context": pa.string(), "name": pa.string(), "zones": pa.int64()})


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_query_options(parser)


def run(arguments: argparse.Namespace) -> None:
    selection = options.selection(arguments)
    dataset = options.opened(arguments)
    facts = info(dataset, selection)
    tracks = [track for context in facts["contexts"] for track in context["tracks"]]
    if arguments.format == "json":
        output.print_json(facts)
    elif arguments.format == "csv":
        table = pa.Table.from_pylist(tracks, _TRACKS).rename_columns({"name": "track"})
        output.print_table(table, arguments, list)
    else:
        output.print_lines(info_lines(facts, output.row_limit(arguments)))
        output.note_more(arguments, len(tracks) - output.TABLE_ROWS)
    if selection and not tracks:
        output.note_nothing(dataset, selection)
