"""Prints a result in the format that was asked for."""

import argparse
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain

import pyarrow as pa

from zonestore.model.layers import LAYERS
from zonestore.native.arrays import in_pieces
from zonestore.query.dataset import Dataset
from zonestore.query.selection import Selection
from zonestore.runtime.notes import note
from zonestore.runtime.text import printable

TABLE_ROWS = 40


def row_limit(arguments: argparse.Namespace, default: int | None = TABLE_ROWS) -> int | None:
    return default if arguments.limit is None and arguments.format == "table" else arguments.limit


def print_table(
    table: pa.Table,
    arguments: argparse.Namespace,
    lines: Callable[[pa.Table], list[str]],
    default_limit: int | None = TABLE_ROWS,
) -> None:
    """Prints the first rows as JSON, as CSV, or as the `lines` that a terminal shows."""
    shown = table.slice(0, row_limit(arguments, default_limit))
    if arguments.format == "table":
        print_lines(lines(shown) if shown.num_rows else [])
        note_more(arguments, table.num_rows - shown.num_rows)
        return
    _print_batches(shown.column_names, shown.to_batches(), arguments.format)


def print_tables(tables: Iterator[pa.Table], arguments: argparse.Namespace, *, holds_json: bool = True) -> int:
    """Prints the first rows of one or more tables as JSON or as CSV while they come, and returns how many.

    With `holds_json`, a column `args` is known to hold JSON objects.
    """
    head, counts = next(tables), list[int]()
    names, tables = head.column_names, chain(iter([head]), tables)
    del head
    _print_batches(names, _first_rows(tables, arguments.limit, counts), arguments.format, holds_json=holds_json)
    return sum(counts)


def print_object(values: Mapping[str, object], lists: Mapping[str, Iterable[pa.Table]], limit: int | None) -> None:
    """Prints a JSON object, whose lists get the first rows of their tables while those come."""
    from zonestore.render.records import json_pieces

    sys.stdout.buffer.write(json.dumps(values).removesuffix("}").encode())
    for key, tables in lists.items():
        sys.stdout.buffer.write(f',"{key}": '.encode())
        sys.stdout.buffer.writelines(json_pieces(_first_rows(tables, limit, [])))
    sys.stdout.buffer.write(b"}\n")


def _first_rows(tables: Iterable[pa.Table], limit: int | None, counts: list[int]) -> Iterator[pa.RecordBatch]:
    """Adds the size of each piece to `counts`."""
    for table in tables:
        table = table.slice(0, limit)
        counts.append(len(table))
        yield from table.to_batches()
        if limit is not None and not (limit := limit - len(table)):
            return


def _print_batches(
    names: list[str], batches: Iterable[pa.RecordBatch], format: str, *, holds_json: bool = True
) -> None:
    from zonestore.render import records

    batches = (piece for batch in batches for piece in in_pieces(batch))
    if format == "json":
        sys.stdout.buffer.writelines(records.json_pieces(batches, ["args"] * holds_json))
        return
    from zonestore.formats.csv import writer

    plain = (records.csv_values(batch, for_terminal=sys.stdout.isatty()) for batch in batches if len(batch))
    sys.stdout.buffer.writelines(writer.pieces(list(map(printable, names)), map(writer.fields_of_batch, plain)))


def print_lines(lines: Iterable[str]) -> None:
    text = "".join(f"{line}\n" for line in lines)
    sys.stdout.buffer.write(text.encode(sys.stdout.encoding, "replace"))
    sys.stdout.buffer.flush()


def print_json(value: object) -> None:
    print_lines([json.dumps(value, indent=2)])


def note_more(arguments: argparse.Namespace, rows: int) -> None:
    """Says that the default limit hid rows."""
    if rows > 0 and arguments.limit is None:
        note(f"{rows:,} more {'row' if rows == 1 else 'rows'}; --limit N shows them")


def note_misses(dataset: Dataset, selection: Selection, answer: pa.Table, measure: str | None = None) -> None:
    """Says why an answer is empty, or which of the names that were asked for the trace lacks."""
    if not answer.num_rows:
        note_nothing(dataset, selection, measure)
    elif selection or any(name.startswith("args.") for name in answer.column_names):
        from zonestore.analysis.suggestions import hints

        for hint in hints(dataset, selection, answer):
            note(hint)


def note_nothing(dataset: Dataset, selection: Selection, measure: str | None = None) -> None:
    from zonestore.analysis.suggestions import why_nothing

    note(why_nothing(dataset, selection, measure))


def note_own_measure(selection: Selection, arguments: argparse.Namespace) -> None:
    if (measure := LAYERS[selection.layer].measure) and arguments.measure is None and arguments.format == "table":
        note(f"these figures are times; --measure {measure} gives the {measure.removesuffix('s')}s")
