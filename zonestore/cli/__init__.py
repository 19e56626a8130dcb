"""The `zonestore` command.

Each command is a module of its name with `configure(parser)`, `run(arguments)`, `USAGE` and `EXAMPLE`. Only the one
that is asked for is imported.
"""

import argparse
import gc
import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import NoReturn

import zonestore
from zonestore.model.errors import ZonestoreError

COMMANDS = {
    "convert": "write traces as one .zones file, or in another tool's format",
    "info": "show a trace's contexts, tracks, frames and warnings",
    "stats": "count and time zones by name or by any other column",
    "search": "list single zones",
    "histogram": "show how durations are spread",
    "flame": "show the call tree",
    "compare": "say what got slower between two traces, and gate a pull request",
    "gpu": "show how busy each GPU was, who launched its work, and why it waited",
    "stragglers": "find the ranks that the others wait for, and why",
    "calls": "print API calls in order, with their arguments and results",
    "kinds": "list tracing kinds and operations with their counts",
    "report": "write one HTML page with every view of a trace",
    "verify": "check every byte of a .zones file",
}

EXIT_ERROR = 2
EXIT_INTERRUPTED = 130
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ZonestoreError(f"{message}; see '{self.prog} --help'")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        from zonestore.store.versions import FORMAT_VERSION

        print(f"zonestore {zonestore.__version__} (file format {FORMAT_VERSION})")
        parser.exit()


class _PandasRefuser:
    """pyarrow looks for pandas when it makes an array. Where it finds it, a command takes twice as long."""

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def run_as_process() -> NoReturn:
    """`main`, with the settings that only the owner of a process may make."""
    # Nothing here multiplies matrices, and numpy's BLAS would start a thread for each core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Most objects that a command makes are modules, which a collection would only walk through again and again.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # Python has None for a stream that the caller closed.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: SIM115, PTH123
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Dask would warn that its workers have a package which the caller lacks.
    if not any(word.startswith("--scheduler") for word in sys.argv):
        sys.meta_path.insert(0, _PandasRefuser())
    status = main()
    gc.freeze()
    sys.exit(status)


def main(argv: Sequence[str] | None = None) -> int:
    notes = logging.StreamHandler(sys.stderr)
    notes.setFormatter(logging.Formatter("note: %(message)s"))
    logging.getLogger("zonestore").addHandler(notes)
    status = None
    try:
        with until_the_pipe_closes():
            status = _run(sys.argv[1:] if argv is None else list(argv))
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except (ZonestoreError, OSError, MemoryError) as error:
        from zonestore.model.text import printable

        print(f"zonestore: error: {printable(str(error) or 'out of memory')}", file=sys.stderr)
        return EXIT_ERROR
    finally:
        logging.getLogger("zonestore").removeHandler(notes)
    return status or 0


@contextmanager
def until_the_pipe_closes() -> Iterator[None]:
    """Ends the block quietly once the reader of standard output has all that it wants."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        # Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def command_parser(name: str) -> argparse.ArgumentParser:
    command = import_module(f"{__name__}.{name}")
    parser = _Parser(
        f"zonestore {name}",
        usage=f"%(prog)s {command.USAGE} [options]",
        description=command.__doc__,
        epilog=f"example:\n  {command.EXAMPLE}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    command.configure(parser)
    parser.set_defaults(run=command.run)
    return parser


def _run(argv: list[str]) -> int | None:
    if argv and argv[0] in COMMANDS:
        arguments = command_parser(argv[0]).parse_intermixed_args(argv[1:])
        # Workers and temporary files last as long as the command.
        with ExitStack() as arguments.resources:
            return arguments.run(arguments)
    commands = "\n".join(f"  {name:<12}{summary}" for name, summary in COMMANDS.items())
    parser = _Parser(
        "zonestore",
        usage="%(prog)s COMMAND ...",
        description=f"Search, summarise and compare the CPU and GPU zones of any profiler.\n\ncommands:\n{commands}",
        epilog="example:\n  zonestore stats run.tracy --kind gpu",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", metavar="COMMAND", choices=COMMANDS, help=argparse.SUPPRESS)
    parser.add_argument("--version", action=_Version, nargs=0, help="show the package and file format versions")
    parser.parse_args(argv[:1])
    return None
