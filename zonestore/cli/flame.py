"""Show the call tree: the zones merged by the names on their paths."""

import argparse

from zonestore.analysis.flame import DEFAULT_MAX_DEPTH, flame
from zonestore.cli import options, output
from zonestore.render.views import flame_lines

USAGE = "TRACE..."
EXAMPLE = "zonestore flame run.zones --kind gpu"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--inverted", action="store_true", help="start from self time, and lead to the callers")
    parser.add_argument("--under-launch", action="store_true", help="hang GPU work under the stack that launched it")
    parser.add_argument(
        "--max-depth",
        type=options.whole_number,
        default=DEFAULT_MAX_DEPTH,
        metavar="N",
        help="fold deeper levels; default %(default)s",
    )
    parser.add_argument("-o", "--output", type=options.plot_file, metavar="FILE", help="draw it, as .svg or .html")
    options.add_query_options(parser)


def run(arguments: argparse.Namespace) -> None:
    selection = options.selection(arguments)
    dataset = options.opened(arguments)
    shape = {name: getattr(arguments, name) for name in ("inverted", "under_launch", "max_depth")}
    if arguments.output:
        from zonestore.picture import of_flame

        of_flame(dataset, selection, **shape).save(arguments.output)
        if arguments.format == "table":
            return
    tree = flame(dataset, selection, **shape)
    nodes = len(tree.parents)
    if arguments.format != "table":
        output.print_table(tree.table(), arguments, list)
    elif nodes:
        output.print_lines(flame_lines(tree, output.row_limit(arguments)))
        output.note_more(arguments, nodes - output.TABLE_ROWS)
    if not nodes:
        output.note_nothing(dataset, selection)
