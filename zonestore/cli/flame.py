"""Show the call tree: the zones merged by the names on their paths."""

import argparse
from functools import partial

from zonestore.analysis.flame import DEFAULT_MAX_DEPTH, Shape, flame
from zonestore.cli import options, output
from zonestore.render.views import flame_lines

USAGE = "TRACE..."
EXAMPLE = "zonestore flame run.zones --kind gpu"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--inverted", action="store_true", help="start from self time, and lead to the callers")
    parser.add_argument("--under-launch", action="store_true", help="hang GPU work under the stack that launched it")
    parser.add_argument("--under-forward", action="store_true", help="the same, with backward under its forward code")
    parser.add_argument(
        "--max-depth",
        type=options.whole_number,
        default=DEFAULT_MAX_DEPTH,
        metavar="N",
        help="fold deeper levels; default %(default)s",
    )
    parser.add_argument("--base", metavar="TRACE", help="show the difference from this trace")
    parser.add_argument(
        "--group-names",
        action=argparse.BooleanOptionalAction,
        help="merge names that differ in a counter or an address; the default with --base",
    )
    parser.add_argument("-o", "--output", type=options.plot_file, metavar="FILE", help="draw it, as .svg or .html")
    options.add_query_options(parser)


def run(arguments: argparse.Namespace) -> None:
    selection = options.selection(arguments)
    dataset = options.opened(arguments)
    grouped = arguments.base is not None if arguments.group_names is None else arguments.group_names
    shape = Shape(arguments.under_launch, arguments.under_forward, grouped)
    layout = {"inverted": arguments.inverted, "max_depth": arguments.max_depth}
    base = None if arguments.base is None else options.opened(arguments, [arguments.base])
    if arguments.output:
        from zonestore.analysis.compare import Run
        from zonestore.picture import of_flame

        of_flame(dataset, selection, shape, Run(base, selection) if base else None, **layout).save(arguments.output)
        if arguments.format == "table":
            return
    if base is None:
        tree = flame(dataset, selection, shape, **layout)
        nodes, table, lines = len(tree.parents), tree.table, partial(flame_lines, tree)
    else:
        from zonestore.analysis.flame.difference import difference
        from zonestore.render.flame_difference import difference_lines

        trees = difference(flame(base, selection, shape, **layout), flame(dataset, selection, shape, **layout))
        nodes, table, lines = len(trees.base.parents), trees.table, partial(difference_lines, trees)
    if arguments.format != "table":
        output.print_table(table(), arguments, list)
    elif nodes:
        output.print_lines(lines(output.row_limit(arguments)))
        output.note_more(arguments, nodes - output.TABLE_ROWS)
    if not nodes:
        output.note_nothing(dataset, selection)
