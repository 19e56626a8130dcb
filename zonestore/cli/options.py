"""The options that commands share, and what they stand for."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from zonestore.cli.progress import watching
from zonestore.execution import Execution
from zonestore.inputs.opening import MERGE_STREAMS_VARIABLE, OpenOptions, open_dataset
from zonestore.model.errors import QueryError
from zonestore.model.layers import LAYERS
from zonestore.model.warnings import Problem
from zonestore.model.zone_event import ROLES
from zonestore.query.dataset import Dataset
from zonestore.query.filters import Filters, select
from zonestore.query.selection import Selection
from zonestore.runtime.text import printable

if TYPE_CHECKING:
    from zonestore.runtime.atomic import Draft

FORMATS, TRACY_CSV = ("table", "json", "csv"), "tracy-csv"

_MOST_WARNINGS_SHOWN = 20


def add_query_options(parser: argparse.ArgumentParser, formats: Sequence[str] = FORMATS, traces: str = "+") -> None:
    """All that a command takes which asks one question of one trace."""
    parser.add_argument("traces", nargs=traces, metavar="TRACE", help="files, folders or patterns; - is standard input")
    add_output_options(parser, formats)
    add_filters(parser)
    add_input_options(parser)


def add_output_options(parser: argparse.ArgumentParser, formats: Sequence[str] = FORMATS) -> None:
    parser.add_argument("--format", choices=formats, default=formats[0], type=str.lower, help="how to print the result")
    parser.add_argument(
        "--limit", type=whole_number, metavar="N", help="print at most N rows; by default, JSON and CSV have all"
    )


def add_group_names(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--group-names", action="store_true", help="merge names that differ only in a counter or an address"
    )


def add_grouped_names(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--group-names",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="match names that differ only in a counter or an address; on by default",
    )


def add_threshold(parser: argparse.ArgumentParser, default: float) -> None:
    meaning = f"the smallest change in a name's self time to report; default {default:.0%}%"
    parser.add_argument("--threshold", type=percentage, default=default, metavar="P%", help=meaning)


def add_measure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--measure",
        metavar="COLUMN",
        help="add up this numeric column in place of time, such as bytes, value or args.KEY",
    )


def add_columns(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--columns", action="append", metavar="NAME,NAME", help="add these columns, such as op,shape,phase"
    )


def add_filters(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "filters",
        "A zone must pass every filter. Repeat a name or a pattern to allow several.\n"
        "Write a TIME with a unit, as in 250us.",
    )
    group.add_argument("--of", metavar="LAYER", help=f"the sort of record to read: {', '.join(LAYERS)}")
    group.add_argument("--kind", action="append", metavar="cpu|gpu", help="CPU zones or GPU zones")
    group.add_argument(
        "--context", action="append", metavar="NAME", help="zones of this process or GPU, as `info` names it"
    )
    group.add_argument("--track", action="append", metavar="NAME", help="zones of this thread or stream")
    group.add_argument("--name", action="append", help="zones of exactly this name")
    group.add_argument(
        "--match",
        action="append",
        metavar="REGEX",
        help="zones with this pattern anywhere in their name; (?i) ignores case",
    )
    group.add_argument(
        "--category", action="append", metavar="NAME", help="zones that the profiler put in this category"
    )
    group.add_argument("--role", action="append", metavar="|".join(ROLES), help="zones with this role")
    group.add_argument("--rank", action="append", type=whole_number, metavar="N", help="zones of this rank of a job")
    group.add_argument("--host", action="append", metavar="NAME", help="zones of this machine")
    group.add_argument(
        "--under",
        action="append",
        metavar="NAME",
        help="zones inside a zone of this name, with or without its counter, and GPU work launched there",
    )
    group.add_argument("--under-match", action="append", metavar="REGEX", help="like --under, but with a pattern")
    group.add_argument("--not-under", action="append", metavar="NAME", help="the zones that --under would not select")
    group.add_argument("--longer-than", metavar="TIME", help="zones that last longer than this")
    group.add_argument("--shorter-than", metavar="TIME", help="zones that are shorter than this")
    group.add_argument("--since", metavar="TIME", help="only the time from here on, counted from the trace's start")
    group.add_argument("--until", metavar="TIME", help="only the time up to here, counted from the trace's start")
    group.add_argument(
        "--during", action="append", metavar="NAME", help="only the time in which a zone of this name runs"
    )
    group.add_argument(
        "--frame", action="append", metavar="N,N..M", help="these frames or steps, with the GPU work that they launched"
    )
    group.add_argument(
        "--frame-set", metavar="NAME", help="use this set of frames, or treat each zone of this name as a frame"
    )
    group.add_argument(
        "--where",
        action="append",
        metavar="'COLUMN>VALUE'",
        help="zones that pass this test, such as 'args.bytes>=1024'; use = != < <= > >=, or ~ !~ for a pattern",
    )


def add_input_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("input")
    group.add_argument(
        "--merge-streams",
        action=argparse.BooleanOptionalAction,
        help=f"put all streams of a GPU on one track; {MERGE_STREAMS_VARIABLE}=1 makes it the default",
    )
    group.add_argument(
        "--communication",
        action="append",
        metavar="REGEX",
        help="also count the kernels or zones that match as communication",
    )
    group.add_argument(
        "--time-unit", metavar="ns|us|ms|s", help="the unit of a table's time columns, if they state none"
    )
    group.add_argument("--strict", action="store_true", help="fail if the import drops or repairs anything")
    group.add_argument("--skip-bad", action="store_true", help="go on without the files that cannot be read")
    group.add_argument(
        "--align-on",
        metavar="NAME",
        help="align the ranks' clocks by this zone, which must end at the same time on all of them",
    )
    group.add_argument(
        "--offset",
        action="append",
        type=_offset,
        metavar="RANK=TIME",
        help="shift the times of a rank, file or host, as in 3=-250us",
    )
    group.add_argument(
        "--jobs",
        type=whole_number,
        metavar="N",
        help="the number of processes that read many files; default: one for each core",
    )
    group.add_argument("--scheduler", metavar="ADDRESS", help="run on the Dask cluster with this scheduler")


def refuse_with_format(arguments: argparse.Namespace, *names: str) -> None:
    """For options that would change the columns of a format that has fixed ones."""
    for name in (name for name in names if getattr(arguments, name)):
        raise QueryError(f"--format {arguments.format} has fixed columns, so it takes no --{name.replace('_', '-')}")


def _offset(text: str) -> tuple[str, str]:
    whose, _, time = text.rpartition("=")
    if not whose.strip():
        raise argparse.ArgumentTypeError(f"{text!r} does not say whose clock to move: write RANK=TIME, as in 3=-250us")
    return whose.strip(), time


def whole_number(text: str) -> int:
    if not text.strip().isdecimal() or len(text) > 18:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


def percentage(text: str) -> float:
    # A bare 0.5 could mean a half or half a percent.
    number, sign, rest = text.partition("%")
    try:
        if not rest and (sign or float(number) == 0) and 0 <= float(number) < float("inf"):
            return float(number) / 100
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a percentage: write it with a percent sign, as in 5%")


def page_file(path: str) -> str:
    return _picture_file(path, "html")


def plot_file(path: str) -> str:
    return _picture_file(path, "svg", "html")


def _picture_file(path: str, *forms: str) -> str:
    """Refuses a wrong suffix before a long import."""
    from zonestore.picture import form_of

    form_of(path, forms)
    return path


def selection(arguments: argparse.Namespace) -> Selection:
    return select(**{name: getattr(arguments, name) for name in Filters.__annotations__})


def opened(
    arguments: argparse.Namespace,
    traces: Sequence[str] | None = None,
    *,
    converting: bool = False,
    draft: "Draft | None" = None,
    keeps_imports: bool = True,
) -> Dataset:
    """Opens the command's traces, or these, for as long as the command lasts."""
    dataset = open_with_warnings(arguments, traces, converting=converting, draft=draft, keeps_imports=keeps_imports)
    arguments.resources.callback(dataset.close)
    return dataset


def open_with_warnings(
    arguments: argparse.Namespace,
    traces: Sequence[str] | None,
    *,
    converting: bool = False,
    draft: "Draft | None" = None,
    keeps_imports: bool = True,
) -> Dataset:
    offsets = dict(arguments.offset or ())
    for whose, time in arguments.offset or ():
        if offsets[whose] != time:
            raise QueryError(f"--offset gives {whose} both {time} and {offsets[whose]}; give it once")
    options = OpenOptions(
        merge_streams=arguments.merge_streams,
        communication=arguments.communication or (),
        strict=arguments.strict,
        time_unit=arguments.time_unit,
        skip_bad=arguments.skip_bad,
        align_on=arguments.align_on,
        offsets=offsets,
        watch=lambda recordings: watching(recordings, suggest_convert=not converting),
    )
    execution = Execution(arguments.jobs, arguments.scheduler, draft, keeps_imports)
    dataset = open_dataset(arguments.traces if traces is None else traces, options, execution.engine)
    # The skipped files come first, and each of them is named.
    shown = _MOST_WARNINGS_SHOWN + sum(warning.code == Problem.BAD_INPUT.code for warning in dataset.warnings)
    lines = [printable(str(warning)) for warning in dataset.warnings[:shown]]
    if (more := len(dataset.warnings) - shown) > 0:
        lines.append(f"{more} more, which `zonestore info --format json` lists")
    # A closed standard error must not end the command as a closed output does, or a gate would pass.
    with suppress(OSError):
        sys.stderr.writelines(f"warning: {line}\n" for line in lines)
    return dataset
