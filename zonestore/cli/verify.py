"""Check every byte of a .zones file against its checksums, and say where it is damaged."""

import argparse
from contextlib import ExitStack

from zonestore.cli import output
from zonestore.inputs.files import blaming
from zonestore.inputs.finding import files_of, shown
from zonestore.inputs.loading import load_open
from zonestore.inputs.recordings import own_recording
from zonestore.model.errors import InputError
from zonestore.runtime.text import printable

USAGE = "FILE..."
EXAMPLE = "zonestore verify run.zones"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="files, folders or patterns; - is standard input")


def run(arguments: argparse.Namespace) -> None:
    for given in arguments.files:
        if not (files := files_of(given, arguments.resources)):
            raise InputError(f"{shown(given)}: holds no file")
        for file in files:
            with ExitStack() as resources, blaming(file.name):
                store = load_open(own_recording(file), resources).handle.open()
                store.verify()
                zones = store.first_ids[-1]
            output.print_lines([f"{printable(file.name)}: intact, {zones:,} zones, format {store.version}"])
