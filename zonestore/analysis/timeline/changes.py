"""How each name's zones changed from one run to another."""

from math import inf

from zonestore.analysis.summaries import summary
from zonestore.analysis.timeline.tiles import Timeline
from zonestore.model.layers import ZONES

# A kind and a stem.
Key = tuple[str, str]


def mean_ratios(base: Timeline, candidate: Timeline) -> dict[Key, float]:
    """The candidate's mean duration over the base's. It is infinite for a new name, and 0 for one that is gone."""
    before, after = _means_ns(base), _means_ns(candidate)
    ratios = dict.fromkeys(before, 0.0) | dict.fromkeys(after, inf)
    return ratios | {key: max(after[key], 1) / max(before[key], 1) for key in before.keys() & after.keys()}


def _means_ns(run: Timeline) -> dict[Key, float]:
    if ZONES not in run.outline.datasets:
        return {}
    query = run.query(ZONES)
    keys, figures = summary(run.outline.datasets[ZONES], query, query.schema_of(["kind", "stem"]))
    rows = zip(*(column.to_pylist() for column in (*keys.columns, figures["sum_ns"], figures["timed"])), strict=True)
    return {(kind, stem): sum_ns / count for kind, stem, sum_ns, count in rows if count}
