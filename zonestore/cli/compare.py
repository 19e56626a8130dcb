"""Show what got slower between two traces, allowing for noise, with the worst regression first.

With one trace, the --base-... and --candidate-... filters choose two parts of it.
"""

import argparse
import json
import sys
from dataclasses import asdict
from functools import cache

from zonestore.analysis.compare import Result, Run, Thresholds, compare
from zonestore.analysis.compare.policy import DEFAULT_MIN_SHARE, DEFAULT_THRESHOLD, GATES, gates_of
from zonestore.cli import options, output, until_the_pipe_closes
from zonestore.model.errors import QueryError, ZonestoreError
from zonestore.query.dataset import Dataset
from zonestore.query.filters import select
from zonestore.query.selection import Selection
from zonestore.runtime.notes import note

USAGE = "BASE [CANDIDATE]"
EXAMPLE = "zonestore compare main.zones branch.zones --gate --format markdown"

EXIT_REGRESSED = 1
_ROWS = 20
_SIDES = ("base", "candidate")
_SIDE_FILTERS = {"context": "NAME", "track": "NAME", "rank": "N", "since": "TIME", "until": "TIME", "frame": "N[..M]"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("base", metavar="BASE", help="a run of the old program: a file, a folder or a pattern")
    parser.add_argument(
        "candidate",
        metavar="CANDIDATE",
        nargs="?",
        help="a run of the new program; without it, two parts of BASE are compared",
    )
    for side in _SIDES:
        parser.add_argument(
            f"--also-{side}",
            action="append",
            default=[],
            metavar="TRACE",
            help=f"another run of the {side}, to measure noise; repeatable",
        )
    parser.add_argument(
        "--gate", action="store_true", help="exit 1 on a regression, and 2 if the traces cannot be compared"
    )
    parser.add_argument(
        "--gate-on", action="append", metavar=",".join(GATES), help="make only these checks; implies --gate"
    )
    parser.add_argument(
        "--by", action="append", metavar="KEY,KEY", help="group by these columns, such as op, in place of names"
    )
    parser.add_argument(
        "--same-inputs",
        action="store_true",
        help="both sides had the same inputs, so count different tensor sizes as a change in the code",
    )
    parser.add_argument(
        "--per",
        metavar="NAME",
        help="divide each run's figures by how often this zone ran, in place of its number of steps",
    )
    options.add_threshold(parser, DEFAULT_THRESHOLD)
    parser.add_argument(
        "--min-share",
        type=options.percentage,
        default=DEFAULT_MIN_SHARE,
        metavar="P%",
        help=f"the smallest change to report, as a share of all CPU or GPU work; default {DEFAULT_MIN_SHARE:.1%}%",
    )
    options.add_grouped_names(parser)
    parser.add_argument(
        "-o", "--output", type=options.page_file, metavar="FILE", help="also write the comparison as an .html page"
    )
    options.add_output_options(parser, ("table", "json", "csv", "markdown"))
    options.add_filters(parser)
    group = parser.add_argument_group("filters of one side")
    for side in _SIDES:
        for name, metavar in _SIDE_FILTERS.items():
            group.add_argument(
                f"--{side}-{name}", metavar=metavar, type=options.whole_number if name == "rank" else str
            )
    options.add_input_options(parser)


def run(arguments: argparse.Namespace) -> int:
    gates, is_gate = gates_of(arguments.gate_on or GATES), arguments.gate or arguments.gate_on
    base, candidate = _runs(arguments)
    thresholds = Thresholds(arguments.threshold, arguments.min_share)
    result = compare(
        base,
        candidate,
        thresholds,
        by=arguments.by or "name",
        per=arguments.per,
        group_names=arguments.group_names,
        same_inputs=arguments.same_inputs,
        gate_on=gates,
    )
    if arguments.output:
        from zonestore.picture import of_comparison

        of_comparison(base, candidate, result, group_names=arguments.group_names).save(arguments.output)
    # A gate must fail under `| head` too.
    with until_the_pipe_closes():
        _print(result, arguments)
    if not result.rows.num_rows:
        output.note_nothing(*base[0])
    if result.inconclusive and is_gate:
        raise ZonestoreError(str(result.inconclusive))
    if result.inconclusive and arguments.format != "table":
        note(str(result.inconclusive))
    return EXIT_REGRESSED if is_gate and result.regressed else 0


def _runs(arguments: argparse.Namespace) -> tuple[list[Run], list[Run]]:
    shared = options.selection(arguments)
    base, candidate = (
        select(**{name: getattr(arguments, f"{side}_{name}") for name in _SIDE_FILTERS}) for side in _SIDES
    )
    if arguments.candidate is None and base == candidate:
        raise QueryError("give a second trace, or two parts of this one, as in --base-frame 10 --candidate-frame 20")

    @cache
    def opened(trace: str) -> Dataset:
        return options.opened(arguments, [trace])

    def runs(traces: list[str], own: Selection) -> list[Run]:
        return [Run(opened(trace), shared & own) for trace in traces]

    first_candidate = arguments.base if arguments.candidate is None else arguments.candidate
    return runs([arguments.base, *arguments.also_base], base), runs(
        [first_candidate, *arguments.also_candidate], candidate
    )


def _print(result: Result, arguments: argparse.Namespace) -> None:
    if arguments.format == "csv":
        output.print_table(result.rows, arguments, list)
    elif arguments.format == "json":
        from zonestore.render.records import json_pieces

        facts = {"regressed": result.regressed, "inconclusive": result.inconclusive and str(result.inconclusive)}
        facts |= {name: getattr(result, name) for name in ("base", "candidate", "per", "compared")}
        wholes = {"shifts": list(map(asdict, result.shifts)), "frames": result.frames and asdict(result.frames)}
        wholes["memory"] = list(map(asdict, result.memory))
        opening = json.dumps(facts | wholes).removesuffix("}")
        rows = json_pieces(result.rows.slice(0, arguments.limit))
        sys.stdout.buffer.writelines([f'{opening}, "rows": '.encode(), *rows, b"}\n"])
    else:
        from zonestore.render.compare import compare_lines, markdown_lines

        limit = _ROWS if arguments.limit is None else arguments.limit
        output.print_lines((compare_lines if arguments.format == "table" else markdown_lines)(result, limit))
        if arguments.format == "table":
            output.note_more(arguments, result.rows.num_rows - limit)
