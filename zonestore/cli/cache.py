"""List the cached imports, most recently used first, or clear the cache.

Set ZONESTORE_CACHE to another folder to move the cache, or to `off` to disable it.
"""

import argparse
from datetime import datetime

import pyarrow as pa

from zonestore.cli import options, output
from zonestore.inputs.cache.entries import Entry
from zonestore.inputs.cache.folder import CACHE_VARIABLE, Folder
from zonestore.model.errors import OutputError
from zonestore.model.zone_event import TEXT
from zonestore.render import units
from zonestore.render.terminal import Column, layout
from zonestore.runtime.notes import note

USAGE = ""
EXAMPLE = "zonestore cache --clear"

_SCHEMA = pa.schema({"source": TEXT, "bytes": pa.int64(), "last_used": TEXT, "file": TEXT})


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--clear", action="store_true", help="remove every entry")
    options.add_output_options(parser)


def run(arguments: argparse.Namespace) -> None:
    folder = Folder.of_user()
    if folder:
        folder.tidy(thoroughly=True)
    table = _listed(folder) if folder else _SCHEMA.empty_table()
    count, size = table.num_rows, units.size(sum(table["bytes"].to_pylist()))
    held = f"{count:,} {'import' if count == 1 else 'imports'}, {size}"
    if folder and arguments.clear:
        try:
            folder.clear()
        except OSError as error:
            raise OutputError(f"{folder.path}: cannot be emptied: {error.strerror}") from error
        table, held = table.slice(0, 0), f"removed {held}"
    output.print_table(table, arguments, _lines)
    note(f"{folder.path}: {held}" if folder else f"the cache is off; set {CACHE_VARIABLE} to a folder to use it")


def _listed(folder: Folder) -> pa.Table:
    rows = []
    for zones, size, used_ns in folder.usages():
        if entry := Entry.read(zones):
            used = datetime.fromtimestamp(used_ns // 10**9).astimezone().isoformat()
            source = _text(next(iter(entry.sources)))
            rows.append({"source": source, "bytes": size, "last_used": used, "file": _text(zones)})
    return pa.Table.from_pylist(rows, _SCHEMA)


def _text(path: object) -> str:
    """A file's name may be any bytes."""
    return str(path).encode(errors="replace").decode()


def _lines(table: pa.Table) -> list[str]:
    return layout(
        [
            Column("last used", [used[:16].replace("T", " ") for used in table["last_used"].to_pylist()]),
            Column("size", list(map(units.size, table["bytes"].to_pylist()))),
            Column("source", table["source"].to_pylist(), text=True),
        ]
    )
