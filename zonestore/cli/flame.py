"""Show the call tree, in which zones with the same call path are merged. With -o, draw it as a flame graph."""

import argparse

from zonestore.analysis.flame import DEFAULT_MAX_DEPTH, Layout, Shape, arranged, flame, widest, with_unit
from zonestore.analysis.flame.difference import differences
from zonestore.analysis.flame.inversion import Shown
from zonestore.cli import options, output
from zonestore.query.trees import CallTree
from zonestore.render.flame_difference import difference_lines
from zonestore.render.views import flame_lines
from zonestore.runtime.notes import note

USAGE = "TRACE..."
EXAMPLE = "zonestore flame run.zones --kind gpu"

# More are taken from the pieces of the whole tree.
_FEW_ROWS = 50_000


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--inverted", action="store_true", help="bottom-up: start at each name's self time, and show its callers below"
    )
    parser.add_argument(
        "--under-launch", action="store_true", help="show GPU work under the CPU stack that launched it"
    )
    parser.add_argument(
        "--under-forward",
        action="store_true",
        help="like --under-launch, but show PyTorch's backward operators under their forward code",
    )
    parser.add_argument(
        "--max-depth",
        type=options.whole_number,
        default=DEFAULT_MAX_DEPTH,
        metavar="N",
        help="fold deeper levels into level N; default %(default)s",
    )
    parser.add_argument("--base", metavar="TRACE", help="show the difference from this trace")
    parser.add_argument(
        "--group-names",
        action=argparse.BooleanOptionalAction,
        help="merge names that differ only in a counter or an address; on by default with --base",
    )
    parser.add_argument(
        "-o", "--output", type=options.plot_file, metavar="FILE", help="draw it to an .svg or .html file"
    )
    options.add_measure(parser)
    options.add_query_options(parser)


def run(arguments: argparse.Namespace) -> None:
    selection = options.selection(arguments)
    dataset = options.opened(arguments)
    grouped = arguments.base is not None if arguments.group_names is None else arguments.group_names
    shape = Shape(arguments.under_launch, arguments.under_forward, grouped, arguments.measure)
    layout = Layout(arguments.inverted, arguments.max_depth)
    base = None if arguments.base is None else options.opened(arguments, [arguments.base])
    if arguments.output:
        from zonestore.analysis.compare import Run
        from zonestore.picture import of_flame

        of_flame(dataset, selection, shape, layout, Run(base, selection) if base else None).save(arguments.output)
        if arguments.format == "table":
            return
    sides = [flame(side, selection, shape, layout) for side in (base, dataset) if side]
    if arguments.format != "table":
        _print_rows(sides, layout, shape.unit(selection.layer), arguments)
    if not any(len(side.parents) for side in sides):
        output.note_nothing(dataset, selection, arguments.measure)
    elif arguments.format == "table":
        _print_tree(sides, layout, shape.unit(selection.layer), arguments)
    output.note_own_measure(selection, arguments)


def _print_rows(sides: list[CallTree], layout: Layout, unit: str | None, arguments: argparse.Namespace) -> None:
    shown = None if arguments.limit is None or arguments.limit > _FEW_ROWS else Shown(arguments.limit)
    pieces = differences(sides[0], sides[1], layout, shown) if sides[1:] else arranged(sides[0], layout, shown)
    output.print_tables((with_unit(table, unit) for piece in pieces for table in piece.tables()), arguments)


def _print_tree(sides: list[CallTree], layout: Layout, unit: str | None, arguments: argparse.Namespace) -> None:
    """The widest nodes, or those in and below which most has changed."""
    limit = output.TABLE_ROWS if arguments.limit is None else arguments.limit
    if sides[1:]:
        (trees,) = differences(sides[0], sides[1], layout, Shown(limit, lambda tree: tree.widths))
        tree = trees.base
        output.print_lines(difference_lines(trees, Shown(limit, lambda _: trees.movements).of(tree), unit))
    else:
        (tree,) = arranged(sides[0], layout, widest(limit))
        output.print_lines(flame_lines(tree, widest(limit).of(tree), unit))
    if tree.is_whole:
        output.note_more(arguments, len(tree.parents) - limit)
    elif arguments.limit is None:
        note("there are more rows; --limit N shows them")
