"""`Picture`: a plot or a page, to be saved as a file or shown in a notebook."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePath
from typing import Protocol

from zonestore.analysis.compare import Result, Run
from zonestore.analysis.flame import Layout, Shape, call_tree
from zonestore.analysis.histogram import Scale, histogram
from zonestore.analysis.history import History
from zonestore.analysis.report.pruning import PrunedTree, pruned, pruned_difference
from zonestore.analysis.suggestions import why_nothing
from zonestore.inputs.files import PathLike
from zonestore.inputs.finding import shown
from zonestore.model.errors import OutputError, QueryError
from zonestore.model.layers import ZONES
from zonestore.model.warnings import TraceWarning
from zonestore.outputs.saving import protect_inputs
from zonestore.query.dataset import Dataset, Inputs
from zonestore.query.disclosure import Disclosure, disclosure
from zonestore.query.selection import Selection
from zonestore.render.filters import describe
from zonestore.render.pages import notebook, single
from zonestore.render.pages.difference import difference_page
from zonestore.render.pages.history import history_page
from zonestore.render.pages.report import report_page
from zonestore.render.plots.flame import flame_svg
from zonestore.render.plots.histogram import histogram_svg
from zonestore.runtime.atomic import replacing
from zonestore.runtime.notes import note

_MOST_NODES = 50_000
_PAGE_HEIGHT = 900


class Shown(Protocol):
    """What a picture was made from."""

    @property
    def name(self) -> str: ...

    @property
    def inputs(self) -> Inputs: ...


class Picture:
    """A plot or a page. A notebook displays it inline, and it stays usable after its trace is closed."""

    def __init__(self, forms: Mapping[str, Callable[[], str]], inputs: Sequence[Shown], height: int | None) -> None:
        self._forms = forms
        self._inputs = inputs
        # Of the frame in which a notebook shows the page. Without one, it shows the SVG.
        self._height = height

    def __repr__(self) -> str:
        return f"<zonestore.Picture of {self._inputs[0].name!r}>"

    def html(self) -> str:
        """One page that needs no other file and no network."""
        return self._forms["html"]()

    def svg(self) -> str:
        """A plot as an image without scripts. A report cannot be an SVG."""
        if "svg" not in self._forms:
            raise OutputError("this is a page of several pictures, which can only be HTML")
        return self._forms["svg"]()

    def save(self, path: PathLike) -> None:
        """Writes `.html` or `.svg`, as the suffix says. The file appears whole or not at all."""
        draw = self._forms[form_of(path, self._forms)]
        for dataset in self._inputs:
            protect_inputs(dataset.inputs.files, path)
        with replacing(path) as file:
            file.write(draw().encode())

    def _repr_html_(self) -> str | None:
        return None if self._height is None else notebook.framed(self.html(), self._height)

    def _repr_svg_(self) -> str | None:
        return self.svg() if "svg" in self._forms else None


def form_of(path: PathLike, forms: Collection[str]) -> str:
    """Which of the forms the suffix asks for."""
    suffix = PurePath(shown(path)).suffix.lower().removeprefix(".")
    if (form := "html" if suffix == "htm" else suffix) not in forms:
        raise OutputError(f"{shown(path)}: the name must end in {' or '.join(f'.{form}' for form in forms)}")
    return form


def of_report(dataset: Dataset, selection: Selection, *, group_names: bool) -> Picture:
    page = report_page(dataset, selection, group_names=group_names)
    return Picture({"html": lambda: page}, [dataset], _PAGE_HEIGHT)


def of_comparison(base: Sequence[Run], candidate: Sequence[Run], result: Result, *, group_names: bool) -> Picture:
    page = difference_page(base, candidate, result, group_names=group_names)
    return Picture({"html": lambda: page}, [run.dataset for run in (*candidate, *base)], _PAGE_HEIGHT)


def of_history(found: History) -> Picture:
    page = history_page(found)
    return Picture({"html": lambda: page}, found.runs, _PAGE_HEIGHT)


def of_flame(dataset: Dataset, selection: Selection, shape: Shape, layout: Layout, base: Run | None = None) -> Picture:
    """With a base, of the difference from it."""
    if layout.max_depth < 1:
        raise QueryError(f"the maximum depth must be at least 1, not {layout.max_depth}")
    told = disclosure(dataset, selection)
    title = _title("Inverted flame graph" if layout.inverted else "Flame graph", told, selection)
    tree, unit = call_tree(dataset, selection, shape, is_inverted=layout.inverted), shape.unit(selection.layer)
    if base is not None:
        before, of_base = call_tree(*base, shape, is_inverted=layout.inverted), disclosure(*base)
        differences = {
            kind: pruned_difference(before.of_kind(kind), tree.of_kind(kind), _MOST_NODES, layout)
            for kind in sorted({*before.kinds, *tree.kinds})
        }
        return _of_trees(
            differences,
            unit,
            f"{title} against {of_base.name}",
            told.warnings + of_base.warnings,
            [dataset, base.dataset],
        )
    if not len(tree.parents):
        note(why_nothing(dataset, selection, shape.measure))
    trees = {kind: pruned(tree.of_kind(kind), _MOST_NODES, layout) for kind in tree.kinds}
    return _of_trees(trees, unit, title, told.warnings, [dataset])


def of_histogram(dataset: Dataset, selection: Selection, bins: int, scale: Scale, measure: str | None) -> Picture:
    table, told = histogram(dataset, selection, bins, scale, measure), disclosure(dataset, selection)
    title = _title("Durations" if measure is None else f"Values of {measure}", told, selection)
    if not table.num_rows:
        note(why_nothing(dataset, selection, measure))
    about = table, selection.layer, measure, title, told.warnings
    page = partial(single.histogram_page, *about, linear=scale == "linear")
    return Picture({"svg": partial(histogram_svg, *about), "html": page}, [dataset], None)


def _of_trees(
    trees: Mapping[str, PrunedTree],
    unit: str | None,
    title: str,
    warnings: Sequence[TraceWarning],
    inputs: Sequence[Dataset],
) -> Picture:
    trees = {kind: replace(tree, unit=unit) for kind, tree in trees.items()}
    forms = {
        "svg": partial(flame_svg, trees, title, warnings),
        "html": partial(single.flame_page, trees, title, warnings),
    }
    levels = sum(int(tree.tree.depths.max(initial=0)) + 3 for tree in trees.values())
    return Picture(forms, inputs, min(220 + 20 * levels, _PAGE_HEIGHT))


def _title(subject: str, told: Disclosure, selection: Selection) -> str:
    subject += "" if selection.layer == ZONES else f" of the {selection.layer}"
    return f"{subject} of {told.name}" + (f" ({filters})" if (filters := describe(selection)) else "")
