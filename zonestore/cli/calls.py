"""Print API calls in order, as a tree with their arguments and results."""

import argparse
from collections.abc import Iterator

import pyarrow as pa

from zonestore.analysis.calls import calls, has_statuses, layers_of
from zonestore.analysis.listing import whole
from zonestore.cli import options, output
from zonestore.render.calls import call_lines
from zonestore.runtime.notes import note

USAGE = "TRACE..."
EXAMPLE = "zonestore calls run.log --failed --verbose"

_TABLE_ROWS = 1000
# The margins of up to so many lines have one width.
_ALIGNED_ROWS = 20_000


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-v", "--verbose", action="store_true", help="add each call's tracing kind, thread and source location"
    )
    parser.add_argument("--failed", action="store_true", help="only calls that did not succeed, under their callers")
    parser.add_argument(
        "--layer", action="append", default=[], metavar="KIND", help="only this tracing kind, such as UR; repeatable"
    )
    options.add_query_options(parser)


def run(arguments: argparse.Namespace) -> None:
    selection = options.selection(arguments)
    dataset = options.opened(arguments)
    layers = [layer.strip() for listed in arguments.layer for layer in listed.split(",")]
    limit = output.row_limit(arguments, _TABLE_ROWS)
    # One more than is shown tells whether there are more.
    found = calls(dataset, selection, layers, failed=arguments.failed, limit=None if limit is None else limit + 1)
    if arguments.format == "table":
        count = _print_lines(found, limit or 0, verbose=arguments.verbose)
    else:
        count = output.print_tables(found, arguments)
    present = layers_of(dataset)
    if not present:
        note(f"{dataset.name} has no API calls; `zonestore search` lists its zones")
    elif arguments.failed and not has_statuses(dataset):
        note(f"{dataset.name} does not record what calls return, so only those that never returned count as failed")
    elif layers and {layer.lower() for layer in layers}.isdisjoint(map(str.lower, present)):
        note(f"no call is of that layer; {dataset.name} has {', '.join(present)}")
    elif not count and limit != 0:
        note("no call failed" if arguments.failed and not (selection or layers) else "no call passes the filters")
    elif arguments.limit is None and limit is not None and count > limit:
        note("there are more calls; --limit N shows them")


def _print_lines(tables: Iterator[pa.Table], limit: int, *, verbose: bool) -> int:
    """Prints the first calls, and returns how many there were."""
    count = 0
    for table in [whole(tables)] if limit < _ALIGNED_ROWS else tables:
        for batch in table.to_batches(_ALIGNED_ROWS):
            output.print_lines(call_lines(whole([pa.table(batch[: max(limit - count, 0)])]), verbose=verbose))
            count += len(batch)
    return count
