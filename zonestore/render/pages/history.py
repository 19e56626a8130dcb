"""The page of a history."""

from dataclasses import replace

import numpy as np

from zonestore.analysis.history import History, Series
from zonestore.render import units
from zonestore.render.filters import describe
from zonestore.render.history import change_text, headline, run_labels
from zonestore.render.pages.document import NameTable, document
from zonestore.render.pages.encoding import Json

_SECTIONS = {"changes": "Changes", "names": "All names"}
_MOST_VALUES = 1_000_000


def history_page(found: History) -> str:
    labels, names = run_labels(found.sources), NameTable()

    def record(row: Json, own: Series) -> Json:
        """Times are for each of the name's usual calls, so that more calls show as more time."""
        calls = float(np.median(own.counts * own.factors))
        largest = max(own.changes, key=lambda change: abs(change.after_ns - change.before_ns), default=None)
        return row | {
            "name": names(row["name"]),
            "runs": own.runs.tolist(),
            "counts": own.counts.tolist(),
            "times_ns": np.rint(own.self_ns * own.factors / calls).astype(int).tolist() if own.is_timed else None,
            "levels": [
                [[int(own.runs[at]), round(np.exp(level) / calls)] for at, level in ((first, start), (last, end))]
                for first, last, start, end in own.levels
            ],
            "changes": [{"run": change.run, "text": names(change_text(change, labels))} for change in own.changes],
            "ratio": largest and largest.ratio,
            "change": "" if largest is None else units.change(largest.ratio) if largest.calls_before else "new",
        }

    most = max(_MOST_VALUES // len(labels), 1)
    rows = list(map(record, found.names.slice(0, most).to_pylist(), found.series))
    data = {"rows": rows, "runs": list(map(names, labels)), "left_out": len(found.series) - len(rows)}
    remarks = [f"Only zones with {describe(found.selection)}."] if found.selection else []
    remarks.append("A plot shows a name's self time for each of its usual calls, so more calls show as more time.")
    return document(
        "history.html",
        "history_page",
        f"History from {labels[0]} to {labels[-1]}",
        data,
        names,
        sections=_SECTIONS,
        warnings=[
            replace(one, source=f"{label}: {one.source}")
            for label, run in zip(labels, found.runs, strict=True)
            for one in run.warnings
        ],
        remarks=remarks,
        headline=headline(found),
    )
