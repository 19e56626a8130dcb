"""Open the timeline in a browser. It prints the URL, and serves it to this machine only, until you press Ctrl-C."""

import argparse
import threading
import time
import webbrowser
from contextlib import suppress

from zonestore.cli import options
from zonestore.viewer.server import Server

USAGE = "TRACE..."
EXAMPLE = "zonestore view branch.zones --base main.zones"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("traces", nargs="+", metavar="TRACE", help="files, folders or patterns; - is standard input")
    parser.add_argument(
        "--base", metavar="TRACE", help="also show this run, below the first, and colour zones by how they changed"
    )
    parser.add_argument(
        "--port", type=options.whole_number, default=0, metavar="N", help="the port to listen on; default: any free one"
    )
    parser.add_argument("--no-open", action="store_true", help="print the URL, and do not open a browser")
    options.add_filters(parser)
    options.add_input_options(parser)


def run(arguments: argparse.Namespace) -> None:
    selection = options.selection(arguments)
    dataset = options.opened(arguments)
    base = None if arguments.base is None else (options.opened(arguments, [arguments.base]), selection)
    server = Server(dataset, selection, base, arguments.port)
    arguments.resources.callback(server.close)
    print(server.url, flush=True)
    if not arguments.no_open:
        # A browser in the terminal returns only when it is closed.
        threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
    with suppress(KeyboardInterrupt):
        while True:
            time.sleep(3600)
