"""Check every byte of a .zones file against its checksums, and say where it is damaged."""

import argparse

import pyarrow as pa

from zonestore.cli import output
from zonestore.files.inputs import blaming, shown, url_of
from zonestore.model.text import printable
from zonestore.store.reader import Store

USAGE = "FILE"
EXAMPLE = "zonestore verify run.zones"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")


def run(arguments: argparse.Namespace) -> None:
    name, url = shown(arguments.file), url_of(arguments.file)
    with blaming(name), url.open() if url else pa.OSFile(arguments.file) as file:
        store = Store(file, name)
        store.verify()
        output.print_lines([f"{printable(store.name)}: intact, {store.first_ids[-1]:,} zones, format {store.version}"])
