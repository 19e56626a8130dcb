"""What the page can ask of one run. Each public method is a route, and its parameters come from the address."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import IO, Any

import numpy as np

from zonestore.analysis.flame import Layout, Shape, call_tree
from zonestore.analysis.overview import overview_of
from zonestore.analysis.report.pruning import pruned
from zonestore.analysis.stats import stats
from zonestore.analysis.suggestions import why_nothing
from zonestore.analysis.timeline import finding
from zonestore.analysis.timeline.changes import Key
from zonestore.analysis.timeline.finding import Place, Ref
from zonestore.analysis.timeline.legs import legs
from zonestore.analysis.timeline.outline import outline
from zonestore.analysis.timeline.reading import Span
from zonestore.analysis.timeline.standing import standing
from zonestore.analysis.timeline.tiles import FRAMES, SEARCHED_LAYERS, Timeline
from zonestore.model.errors import QueryError
from zonestore.model.layers import LAYERS, ZONES
from zonestore.model.times import EARLIEST, LATEST
from zonestore.model.zone_event import DERIVED
from zonestore.query.dataset import Dataset
from zonestore.query.disclosure import disclosure
from zonestore.query.filters import select
from zonestore.query.query import Query
from zonestore.query.selection import Selection
from zonestore.query.zones import stacks
from zonestore.render.pages.document import NameTable
from zonestore.render.pages.encoding import Json, records, tree_columns
from zonestore.runtime.notes import note
from zonestore.runtime.scratch import nameless_file
from zonestore.runtime.text import printable
from zonestore.viewer.jobs import Jobs
from zonestore.viewer.tiles import packed

_MOST_BUCKETS, _MOST_STRIPS = 1 << 15, 1024
_RANGE_ROWS, _RANGE_NODES = 500, 3000
_LONGEST_TEXT = 5000
_FACTS = ("context", "track", "frame", "category", "role", "location", "function", *DERIVED, "launch_delay_ns")


class Run:
    def __init__(self, dataset: Dataset, selection: Selection, jobs: Jobs) -> None:
        self.timeline, self.told = Timeline(outline(dataset, selection)), disclosure(dataset, selection)
        self._dataset, self._selection, self._jobs = dataset, selection, jobs
        if not self.timeline.outline.strips.num_rows:
            note(f"{dataset.name}: {why_nothing(dataset, selection)}")
        # With a base: the other of the two runs, and how each name changed.
        self.other: Run | None = None
        self.ratios: Mapping[Key, float] = {}

    def tiles(self, strips: str, since: int, until: int, shift: int, text: str = "") -> bytes:
        timeline, ids = self.timeline, [self._strip(id) for id in strips.split(",")]
        if not (0 <= shift < 62 and 0 <= until - since <= _MOST_BUCKETS << shift and len(ids) <= _MOST_STRIPS):
            raise QueryError("this is more than a screen can show")
        times_ns = (min(max(timeline.origin_ns + offset, EARLIEST // 2), LATEST - 1) for offset in (since, until))
        span, waiting = Span.around(next(times_ns), next(times_ns), shift), list[float]()
        tiles = list(timeline.tiles(ids, span, partial(self._jobs.prepare, "", waiting)))
        matches = list(timeline.tiles(ids, span, partial(self._jobs.prepare, text, waiting), text)) if text else []
        facts = {"grid": span.since_ns - timeline.origin_ns, "progress": min(waiting, default=None)}
        return packed(timeline, tiles, matches, facts, self.ratios)

    def pick(self, strip: str, path: int, start: float, duration: float) -> Json:
        return finding.drawn_at(self.timeline, self._strip(strip), path, start, duration)._asdict()

    def describe(self, layer: str, id: int) -> Json:
        timeline, row = self.timeline, finding.row_of(self.timeline, Ref(layer, id))
        (place,) = finding.places_of(timeline, row)
        dataset, query = timeline.outline.datasets[layer], timeline.query(layer)
        own = [name for name in dataset.extensions.names if name not in ("launcher_id", "zone_id")]
        columns = dict.fromkeys(["start_ns", "offset_ns", "duration_ns", "self_ns", "args", *_FACTS, *own])
        (values,) = row.table(query.schema_of(columns)).to_pylist()
        args, arrows = values.pop("args"), finding.arrows(timeline, row)
        if layer != ZONES:
            values |= {"self_ns": None} | ({"duration_ns": None} if LAYERS[layer].has_instants else {})
        return _placed(place) | {
            "facts": [[name, _text(hex(v) if name == "address" else v)] for name, v in values.items() if v is not None],
            "args": [[_text(key), _text(value)] for key, value in _members(args)],
            "stack": list(map(_text, stacks(dataset, np.array([id]))[0].as_py())),
            "arrows": [_placed(end) | {"type": type, "isIncoming": is_incoming} for type, is_incoming, end in arrows],
        }

    def standing(self, layer: str, id: int) -> Json | None:
        row = finding.row_of(self.timeline, Ref(layer, id))
        if LAYERS[layer].has_instants or row.durations_ns[0] < 0:
            return None
        edges_ns, counts, shorter, is_of_all = standing(self.timeline, row)
        return {"edges": edges_ns.tolist(), "counts": counts.tolist(), "shorter": shorter, "isOfAll": is_of_all}

    def count(self, text: str) -> int:
        datasets = self.timeline.outline.datasets
        layers = (layer for layer in SEARCHED_LAYERS if layer in datasets)
        return sum(overview_of(datasets[layer], self.timeline.query(layer, text)).rows for layer in layers)

    def next(self, text: str, start: float, backwards: int, layer: str = "", id: int = -1) -> Json | None:
        """After this row or, without one, from this time on."""
        after = int(start), len(SEARCHED_LAYERS) if backwards else -1, 0
        if layer in SEARCHED_LAYERS:
            start_ns = finding.row_of(self.timeline, Ref(layer, id)).starts_ns[0] - self.timeline.origin_ns
            after = int(start_ns), SEARCHED_LAYERS.index(layer), id
        found = finding.next_match(self.timeline, text, after, backwards=bool(backwards))
        return found and found._asdict()

    def summarise(self, since: int, until: int) -> Json:
        selection, names = self._within(since, until), NameTable()
        found = stats(self._dataset, selection, group_names=True)
        tree, unit = call_tree(self._dataset, selection, shape := Shape(group_names=True)), shape.unit(selection.layer)
        trees = [(kind, replace(pruned(tree.of_kind(kind), _RANGE_NODES, Layout()), unit=unit)) for kind in tree.kinds]
        return {
            "rows": records(found.first(_RANGE_ROWS), names, "name"),
            "leftOut": max(len(found.order) - _RANGE_ROWS, 0),
            "trees": [tree_columns(kind, own, names) for kind, own in trees],
            "names": names.forms(),
        }

    def path(self, since: int, until: int, frame: int | None = None) -> Json:
        """The critical path of a frame, or else of a range."""
        selection = self._within(since, until) if frame is None else self._selection & select(frame=frame)
        (sums, found), names = legs(self._dataset, selection, self.timeline.outline), NameTable()
        rows = records(sums.tables["by_name"][:_RANGE_ROWS], names, "name")
        columns = dict(zip(("strip", "since", "until"), found.tolist(), strict=True))
        return {"length": sums.length_ns, "legs": columns, "rows": rows, "names": names.forms()}

    def save(self, since: int, until: int, format: str) -> IO[bytes]:
        from zonestore.outputs.saving import save_to_file

        selection, file = self._within(since, until), nameless_file()
        # Notes and errors call the file by this name.
        file.name = "the saved range"
        save_to_file(self._dataset, Query.of(self._dataset.of_layer(selection.layer), selection), file, format, None)
        file.seek(0)
        return file

    def counterpart(self, frame: int | None = None, id: int = -1) -> Json | None:
        """The start in the other run of the frame with this number, or the place of the zone that stands for this."""
        if not self.other:
            return None
        theirs = self.other.timeline
        if frame is not None:
            frames = theirs.outline.frames
            return next(({"start": start} for start in frames["offset_ns"][frames["number"] == frame].tolist()), None)
        found = finding.counterpart(self.timeline, theirs, finding.row_of(self.timeline, Ref(ZONES, id)))
        return found and _placed(next(finding.places_of(theirs, finding.row_of(theirs, found))))

    def _within(self, since_ns: int, until_ns: int) -> Selection:
        return self._selection & select(since=since_ns, until=until_ns)

    def _strip(self, text: str) -> int:
        if text != str(FRAMES) and not (text[:9].isdecimal() and int(text[:9]) < len(self.timeline.outline.strips)):
            raise QueryError(f"there is no strip {text}")
        return int(text[:9])


def _placed(place: Place) -> Json:
    where = {"strip": place.strip, "level": place.level, "start": place.offset_ns, "duration": place.duration_ns}
    return place.ref._asdict() | where | {"name": _text(place.name)}


def _members(args: str | None) -> list[tuple[str, Any]]:
    """Numbers keep their digits."""
    try:
        return list(json.loads(args or "{}", parse_float=str).items())
    except (ValueError, RecursionError):
        return [("args", args)]


def _text(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return printable(text[:_LONGEST_TEXT]) + "…" * (len(text) > _LONGEST_TEXT)
