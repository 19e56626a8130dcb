"""What a notebook shows."""

from markupsafe import escape

from zonestore.analysis.overview import overview
from zonestore.analysis.stats import stats
from zonestore.model.zone_event import KINDS
from zonestore.query.dataset import Dataset
from zonestore.query.disclosure import disclosure
from zonestore.query.selection import Selection
from zonestore.render.filters import describe
from zonestore.render.names import shorten
from zonestore.render.templating import fill

_ROWS = 10
_NAME_CELLS = 70


def summary_html(dataset: Dataset, selection: Selection) -> str:
    """Plain tables, which take the notebook's own style and need no script."""
    seen, names = overview(dataset, selection), stats(dataset, selection)
    told = disclosure(dataset, selection)
    rows = names.first(_ROWS).to_pylist()
    return fill(
        "pages/templates/summary.html",
        title=told.name,
        format=told.format,
        filters=describe(selection),
        zones={kind: seen.zones(kind) for kind in KINDS},
        warnings=told.warnings,
        contexts=seen.contexts,
        rows=rows,
        more_names=len(names.order) - len(rows),
        labels=shorten((row["name"] for row in rows), _NAME_CELLS),
        most=_ROWS,
    )


def framed(page: str, height: int) -> str:
    """A whole page within another, kept apart from its styles and scripts."""
    return fill("pages/templates/frame.html", page=escape(page), height=height)
