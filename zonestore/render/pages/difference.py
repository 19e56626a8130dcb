"""The page of a comparison."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from zonestore.analysis.compare import Result, Run
from zonestore.analysis.report.difference import MOST_ROWS, difference
from zonestore.model.zone_event import TEXT
from zonestore.query.disclosure import Disclosure, disclosure
from zonestore.query.naming import stems
from zonestore.render import units
from zonestore.render.compare import findings, headline, label_of, ranks_of
from zonestore.render.filters import describe
from zonestore.render.pages.document import NameTable, document
from zonestore.render.pages.encoding import Json, tree_columns

_SECTIONS = {"verdicts": "Verdicts", "flame": "Differential flame graph"}


def difference_page(base: Sequence[Run], candidate: Sequence[Run], result: Result, *, group_names: bool) -> str:
    found, names = difference(base, candidate, result, group_names=group_names), NameTable()

    rows = result.rows.slice(0, MOST_ROWS).to_pylist()
    texts = [text for row in rows for text in (label_of(row, result.keys), row["base_name"]) if text is not None]
    # The graph groups some names that the verdicts keep apart.
    in_tree = dict(zip(texts, stems(pa.array(texts, TEXT)).to_pylist() if group_names else texts, strict=True))

    def record(row: Json) -> Json:
        label = label_of(row, result.keys)
        histograms = found.histograms.get((row["kind"], label))
        bins = histograms and {key: values.tolist() for key, values in histograms._asdict().items()}
        figures = {title: value for title, value in row.items() if title not in result.keys}
        return figures | {
            "name": names(label),
            "base_name": names(row["base_name"]),
            "in_tree": [names(in_tree[text]) for text in (label, row["base_name"]) if text is not None],
            "ranks": ranks_of(row),
            "change": units.change(row["ratio"]),
            "like_for_like": result.compared and units.change(row["compared_ratio"]),
            "histograms": bins,
        }

    data = {
        "rows": list(map(record, rows)),
        "by_name": result.keys == ["name"],
        "left_out": max(result.rows.num_rows - MOST_ROWS, 0),
        "trees": [
            tree_columns(kind, tree, names) | {"inverted": inverted} for (kind, inverted), tree in found.trees.items()
        ],
    }
    sides = {side: [disclosure(*run) for run in runs] for side, runs in (("Base", base), ("Candidate", candidate))}
    return document(
        "difference.html",
        "difference_page",
        f"{sides['Candidate'][0].name} against {sides['Base'][0].name}",
        data,
        names,
        sections=_SECTIONS,
        warnings=list(dict.fromkeys(warning for runs in sides.values() for told in runs for warning in told.warnings)),
        remarks=_remarks(base, candidate, sides, result),
        headline=headline(result, names_inputs=False),
        passed=not (result.regressed or result.inconclusive),
        findings=findings(result),
    )


def _remarks(
    base: Sequence[Run], candidate: Sequence[Run], sides: dict[str, list[Disclosure]], result: Result
) -> Iterator[str]:
    for side, runs in (("Base", base), ("Candidate", candidate)):
        only = f"; only zones with {describe(runs[0].selection)}" if runs[0].selection else ""
        yield f"{side}: {'the mean of ' * (len(runs) > 1)}{', '.join(told.name for told in sides[side])}{only}."
    if result.per:
        yield f"Figures are for each {result.per}."
    if len(base) + len(candidate) > 2 or result.per:
        yield "Histograms count all zones of a side's runs."
