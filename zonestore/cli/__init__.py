"""The `zonestore` command.

Each command is a module of its name with `configure(parser)`, `run(arguments)`, `USAGE` and `EXAMPLE`. Only the one
that is asked for is imported.
"""

import argparse
import logging
import os
import signal
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from itertools import pairwise
from typing import Any, NoReturn

import zonestore
from zonestore.model.errors import ZonestoreError
from zonestore.model.secrets import without_secrets
from zonestore.runtime.process import collect_seldom, exit_quickly, refuse_unused_imports, share_freed_memory
from zonestore.runtime.text import is_unicode, printable

COMMANDS = {
    "summary": "start here: show the bottleneck, and the problems that cost the most time",
    "convert": "write traces as one .zones file, or in another tool's format",
    "info": "show a trace's contexts, tracks, frames and warnings",
    "view": "open the timeline in a browser",
    "stats": "count and time zones by name or by any other column",
    "search": "list individual zones",
    "histogram": "show the distribution of durations",
    "flame": "show the call tree",
    "frames": "list frames or steps, and say what made the slow ones slow",
    "sql": "run a SQL query on a trace",
    "compare": "say what got slower between two traces, and gate a pull request",
    "history": "show each name's time over many runs, and find the run at which it changed",
    "gpu": "show how busy each GPU was, who launched its work, and why it waited",
    "ops": "show GPU time, TFLOP/s and GB/s by operator and shape",
    "critical-path": "show the chain of work and waits that decides a frame's length",
    "memory": "show each memory pool's peak, its growth, and who holds it",
    "stragglers": "find the ranks that the others wait for, and why",
    "collectives": "show each collective's transfer, waiting and bandwidth",
    "calls": "print API calls in order, with their arguments and results",
    "kinds": "list the families of API calls, with a count for each operation",
    "report": "write one HTML page with every view of a trace",
    "verify": "check every byte of a .zones file",
    "cache": "list or clear the cache of imported traces",
}

EXIT_ERROR = 2
EXIT_INTERRUPTED = 130
_PATHS = ("traces", "runs", "files", "output", "base", "candidate", "also_base", "also_candidate")


class _OneValue(argparse.Action):
    """Refuses a second value for an option, where argparse would silently keep the last."""

    def __call__(self, parser: Any, arguments: argparse.Namespace, value: object, option: str | None = None) -> None:
        if option and (earlier := parser.given.setdefault(self.dest, value)) != value:
            raise argparse.ArgumentError(self, f"it takes one value, and was given {earlier!r} and {value!r}")
        setattr(arguments, self.dest, value)


class _Parser(argparse.ArgumentParser):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.given: dict[str, object] = {}
        self.register("action", None, _OneValue)

    def parse_command(self, words: Sequence[str]) -> argparse.Namespace:
        """An option whose value may be left out takes the next word only if that is one of its choices."""
        words, optional = list(words), (action for action in self._actions if action.nargs == "?" and action.choices)
        for action in optional:
            for at, (word, following) in enumerate(pairwise(words)):
                if word in action.option_strings and following.lower() not in (action.choices or ()):
                    words[at] = f"{word}={action.const}"
        return self.parse_intermixed_args(words)

    def error(self, message: str) -> NoReturn:
        raise ZonestoreError(f"{message}; see '{self.prog} --help'")


def _check_texts(arguments: argparse.Namespace) -> None:
    """A file's name may be any bytes, but what is looked for in a trace is Unicode."""
    for name, value in vars(arguments).items():
        if name not in _PATHS:
            for text in value if isinstance(value, list) else [value]:
                if isinstance(text, str) and not is_unicode(text):
                    raise ZonestoreError(f"--{name.replace('_', '-')}: {text!r} is not UTF-8")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        from zonestore.store.versions import FORMAT_VERSION

        print(f"zonestore {zonestore.__version__} (file format {FORMAT_VERSION})")
        parser.exit()


def run_as_process() -> NoReturn:
    """`main`, with the settings that only the owner of a process may make."""
    # Nothing here multiplies matrices, and numpy's BLAS would start a thread for each core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A wrong number of threads is reported by the command that uses them.
    with suppress(ZonestoreError):
        share_freed_memory()
    collect_seldom()
    # Python has None for a stream that the caller closed.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: SIM115, PTH123
    for number in _endings():
        # `nohup` has SIGHUP ignored.
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _end_tidily)
    # Dask would warn that its workers have a package which the caller lacks.
    if not any(word.startswith("--scheduler") for word in sys.argv):
        refuse_unused_imports(runs_sql=sys.argv[1:2] == ["sql"])
    exit_quickly(main())


def _endings() -> list[signal.Signals]:
    """The signals with which a terminal, a batch system or a user ends a process."""
    names = ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGXCPU")
    return [getattr(signal, name) for name in names if hasattr(signal, name)]


def _end_tidily(number: int, _: object) -> NoReturn:
    # A closing terminal sends its signal twice, and the second would cut the clean-up short.
    for ending in _endings():
        signal.signal(ending, signal.SIG_IGN)
    sys.exit(128 + number)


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
    except SystemExit:
        raise
    # Left to Python, any other would exit with 1, which is a gate's word for a regression.
    except BaseException as error:
        if sys.flags.dev_mode:
            traceback.print_exc()
        with suppress(OSError):
            print(f"zonestore: error: {printable(without_secrets(_explained(error)))}", file=sys.stderr)
        return EXIT_ERROR
    finally:
        logging.getLogger("zonestore").removeHandler(notes)
    return status or 0


def _explained(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return str(error) or "out of memory"
    if isinstance(error, ZonestoreError | OSError):
        return str(error)
    return f"unexpected {type(error).__name__}: {error}; this is a bug, and PYTHONDEVMODE=1 shows where"


@contextmanager
def until_the_pipe_closes() -> Iterator[None]:
    """Ends the block quietly once the reader of standard output has all that it wants."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        # Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def command_parser(name: str) -> _Parser:
    command = import_module(f"{__name__}.{name.replace('-', '_')}")
    parser = _Parser(
        f"zonestore {name}",
        usage=" ".join(filter(None, ("%(prog)s", command.USAGE, "[options]"))),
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
        arguments = command_parser(argv[0]).parse_command(argv[1:])
        _check_texts(arguments)
        # Workers and temporary files last as long as the command.
        with ExitStack() as arguments.resources:
            return arguments.run(arguments)
    commands = "\n".join(f"  {name:<15}{summary}" for name, summary in COMMANDS.items())
    parser = _Parser(
        "zonestore",
        usage="%(prog)s COMMAND ...",
        description="Search, summarise and compare the traces of CPU and GPU profilers.\n"
        "A zone is a named interval of time, such as a function call or a kernel.\n"
        f"Run `zonestore COMMAND --help` for a command's options.\n\ncommands:\n{commands}",
        epilog="example:\n  zonestore summary run.tracy",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", metavar="COMMAND", choices=COMMANDS, help=argparse.SUPPRESS)
    parser.add_argument("--version", action=_Version, nargs=0, help="show the package and file format versions")
    if not argv or not argv[0].startswith("-"):
        from difflib import get_close_matches

        near = get_close_matches(argv[0].lower(), COMMANDS, 1) if argv else []
        problem = f"there is no command {argv[0]!r}" if argv else "no command was given"
        parser.error(
            f"{problem}; the nearest is {near[0]}" if near else f"{problem}; start with 'zonestore summary TRACE'"
        )
    parser.parse_args(argv[:1])
    return None
