"""All that a report shows, for the whole selection and for each context, within bounds that keep a page small."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from zonestore.analysis import flame, gpu
from zonestore.analysis.axis import Axis, span
from zonestore.analysis.diagnosis import Diagnosis, diagnose
from zonestore.analysis.frames.marked import marked
from zonestore.analysis.gpu import gaps
from zonestore.analysis.gpu.sharing import shared_devices
from zonestore.analysis.overview import Overview, overview
from zonestore.analysis.report import frame_times, timeline
from zonestore.analysis.report.names import Names, names
from zonestore.analysis.report.pruning import PrunedTree, pruned
from zonestore.analysis.report.ranks import Ranks, ranks
from zonestore.model.contexts import Context
from zonestore.model.zone_event import KINDS, TEXT
from zonestore.native.arrays import group_rows, to_numpy, unique
from zonestore.query.dataset import Dataset
from zonestore.query.naming import stems
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.selection import Selection
from zonestore.query.trees import CallTree, merge_trees
from zonestore.runtime.pool import Strand

MOST_CONTEXTS = 64
MOST_TRACKS = 400
_DURATION_SLOTS = 100
_ACTIVITY_SLOTS = 400
_MOST_PATHS_HELD_TWICE = 500_000


class ViewLimits(NamedTuple):
    """What the views of one scope may hold."""

    rows: int = 5000
    points: int = 60_000
    nodes: int = 8000
    frame_bars: int = 1200

    def among(self, contexts: int) -> "ViewLimits":
        """The limits of each of several contexts. Together they get twice this one."""
        return ViewLimits(*(most * 2 // max(contexts, 2) for most in self))


class Scope(NamedTuple):
    """What the selector can choose: everything, one kind, or one context."""

    kind: str | None = None
    context: str | None = None


@dataclass(frozen=True)
class ScopeReport:
    scope: Scope
    contexts: list[Context]
    span_ns: int
    # Keys of `Report.names`, one for each kind.
    groups: list[Scope]
    # By kind, whether they are inverted, and whether GPU work hangs under its launch.
    trees: dict[tuple[str, bool, bool], PrunedTree]
    frames: frame_times.FrameTimes | None
    gpu: gpu.GpuTables[pa.Table] | None


@dataclass(frozen=True)
class Report:
    overview: Overview
    diagnosis: Diagnosis
    scopes: list[ScopeReport]
    contexts_left_out: int
    axis: Axis
    names: dict[Scope, Names]
    activity_axis: Axis
    # The tracks that `timeline.activity` keeps, in descending order, and for each context how many more it has.
    activity: list[timeline.Activity]
    activity_left_out: Counter[str]
    ranks: Ranks | None
    # Whether some names stand for several that differ in a counter or an address.
    grouped: bool


def report(dataset: Dataset, selection: Selection, *, group_names: bool = True) -> Report:
    key = "stem" if group_names and any(dataset.map(_has_stems)) else "name"
    query, seen = Query.of(dataset, selection), overview(dataset, selection)
    whole = span(dataset, query)
    axis, activity_axis = (replace(whole, most_slots=slots) for slots in (_DURATION_SLOTS, _ACTIVITY_SLOTS))
    scopes = _Scopes(dataset, selection, seen, axis, key)
    groups = dict.fromkeys(group for scope in scopes.offered for group in scopes.groups(scope))
    # The scopes' views keep only one core busy for much of their time, so the passes over all zones run beside them.
    with closing(Strand(backlog=len(scopes.offered))) as beside:
        reports = [beside.submit(scopes.report, scope) for scope in scopes.offered]
        if sum(part.metadata.paths for part in dataset.handles) > _MOST_PATHS_HELD_TWICE:
            beside.wait()
        tables = {group: scopes.names(group) for group in groups}
        tracks, other_tracks = timeline.activity(dataset, query, activity_axis, MOST_TRACKS)
        beside.wait()
    return Report(
        overview=seen,
        diagnosis=diagnose(dataset, selection, seen=seen, gpu=None if selection else scopes.whole_gpu()),
        scopes=[task.result() for task in reports],
        contexts_left_out=max(len(seen.contexts) - MOST_CONTEXTS, 0),
        axis=axis,
        names=tables,
        activity_axis=activity_axis,
        activity=tracks,
        activity_left_out=other_tracks,
        ranks=ranks(dataset, selection, seen.contexts, key),
        grouped=key == "stem",
    )


def _has_stems(part: Part) -> bool:
    """Whether grouping changes any name."""
    names, stems = part.path_column("name"), part.path_column("stem")
    _, paths = group_rows([stems.codes])
    return not names.take(paths).equals(stems.take(paths))


class _Scopes:
    """Answers for each scope. What several scopes share, such as the only GPU's part of everything, is asked once."""

    def __init__(self, dataset: Dataset, selection: Selection, seen: Overview, axis: Axis, key: str) -> None:
        self._dataset, self._selection, self._seen, self._axis = dataset, selection, seen, axis
        self._key = key
        self._kinds = [Scope(kind) for kind in KINDS if self._contexts(Scope(kind))]
        self._singles = [Scope(context.kind, context.name) for context in _largest(seen.contexts)]
        self._frame_sets = marked(dataset, selection.frame_set)
        self._shared = shared_devices(dataset)
        self._tree, self._gpu = cache(self._find_tree), cache(self._find_gpu)
        self._frame_times: dict[Scope, dict[int, pa.Table]] = defaultdict(dict)

    @property
    def offered(self) -> list[Scope]:
        kinds = [kind for kind in self._kinds if len(self._kinds) > 1 and len(self._contexts(kind)) > 1]
        return [Scope(), *kinds, *self._singles]

    def report(self, scope: Scope) -> ScopeReport:
        contexts, limits = self._contexts(scope), self._limits(scope)
        groups = self.groups(scope)
        on_gpu = next((group for group in groups if group.kind == "gpu"), None)
        trees = {}
        for group in groups:
            for under_launch in (False, True) if group is on_gpu and self._seen.linked else (False,):
                tree = self._tree(group, under_launch)
                for inverted in (False, True) if len(tree.parents) else ():
                    trees[str(group.kind), inverted, under_launch] = pruned(tree, limits.nodes, flame.Layout(inverted))

        def in_frames(numbers: frozenset[int]) -> pa.Table:
            return pa.concat_tables(self._self_times(group, numbers) for group in groups)

        own = {context.name for context in contexts}
        sets = [one for one in self._frame_sets if one.contexts & own]
        frames = frame_times.frame_times(sets, self._axis, in_frames, max(limits.frame_bars, 200))
        axis = self._axis if len(contexts) == len(self._seen.contexts) else self._span(scope)
        return ScopeReport(
            scope, contexts, axis.length_ns, groups, trees, frames, on_gpu and gpu.in_order(self._gpu(on_gpu))
        )

    def whole_gpu(self) -> gpu.GpuTables[pa.Table] | None:
        return gpu.in_order(self._gpu(Scope("gpu"))) if Scope("gpu") in self._kinds else None

    def names(self, group: Scope) -> Names:
        limits = self._limits(group)
        return names(*self._asking(group), self._key, self._axis, limits.rows, limits.points)

    def groups(self, scope: Scope) -> list[Scope]:
        """The scope as one of each kind. The only context of a kind is that kind."""
        if scope.kind is None:
            return self._kinds
        return [scope if len(self._contexts(Scope(scope.kind))) > 1 else Scope(scope.kind)]

    def _span(self, scope: Scope) -> Axis:
        dataset, selection = self._asking(scope)
        return span(dataset, Query.of(dataset, selection))

    def _contexts(self, scope: Scope) -> list[Context]:
        return [c for c in self._seen.contexts if scope.kind in (None, c.kind) and scope.context in (None, c.name)]

    def _limits(self, scope: Scope) -> ViewLimits:
        return ViewLimits() if scope.context is None else ViewLimits().among(len(self._singles))

    def _asking(self, scope: Scope) -> tuple[Dataset, Selection]:
        if scope.context is not None:
            return self._dataset.around(scope.context), self._selection.having("context", "in", (scope.context,))
        return self._dataset, self._selection.having("kind", "in", (scope.kind,)) if scope.kind else self._selection

    def _pieces(self, scope: Scope) -> list[Scope]:
        """The smaller scopes that make this one up, if there are such. Their answers spare a pass over the zones."""
        if scope.kind is None:
            return self._kinds
        singles = [single for single in self._singles if scope == Scope(single.kind)]
        return singles if len(singles) == len(self._contexts(scope)) else []

    def _find_tree(self, scope: Scope, under_launch: bool) -> CallTree:
        if pieces := self._pieces(scope):
            return merge_trees([self._tree(piece, under_launch and piece.kind == "gpu") for piece in pieces])
        return flame.call_tree(*self._asking(scope), flame.Shape(under_launch, group_names=self._key == "stem"))

    def _find_gpu(self, group: Scope) -> gpu.GpuTables[pa.Table]:
        # The contexts of one device would each bring all of its idle time.
        if not self._shared and (pieces := self._pieces(group)):
            return gpu.merged([self._gpu(piece) for piece in pieces])
        usage = gpu.sums(*self._asking(group), self._shared, group_names=self._key == "stem")
        return self._without_others(usage) if self._selection else usage

    def _without_others(self, usage: gpu.GpuTables[pa.Table]) -> gpu.GpuTables[pa.Table]:
        """A filtered page names only its own contexts, tracks and zones, and the zones on their stacks."""
        tree = self._tree(Scope(), bool(self._seen.linked))
        names = tree.names.take(unique(tree.name_codes))
        tracks = {(track.context, track.name) for context in self._seen.contexts for track in context.tracks}
        own_tracks = [(row["context"], row["name"]) in tracks for row in usage.tracks.to_pylist()]
        contexts = usage.contexts.filter(pc.field("name").isin(pa.array({name for name, _ in tracks}, TEXT)))
        return replace(
            usage,
            devices=usage.devices.filter(pc.is_in(usage.devices["name"], contexts["device"])),
            contexts=contexts,
            tracks=usage.tracks.filter(pa.array(own_tracks, pa.bool_())),
            gaps=gaps.naming_only(usage.gaps, names if self._key == "stem" else stems(names)),
        )

    def _self_times(self, group: Scope, frames: frozenset[int]) -> pa.Table:
        """Kept by frame, since the ranks of a job mostly have the same slow ones."""
        if pieces := self._pieces(group):
            return frame_times.merge_self_times([self._self_times(piece, frames) for piece in pieces])
        known = self._frame_times[group]
        if missing := frames - known.keys():
            found = frame_times.self_times(*self._asking(group), self._key, sorted(missing))
            known |= {frame: found.filter(to_numpy(found["frame"]) == frame) for frame in missing}
        return pa.concat_tables(known[frame] for frame in frames)


def _largest(contexts: Sequence[Context]) -> list[Context]:
    """Those with the most zones, taken from both kinds in turn, in the order of the trace."""
    by_size = sorted(contexts, key=lambda context: -sum(track.zones for track in context.tracks))
    places = {c.name: at for kind in KINDS for at, c in enumerate(c for c in by_size if c.kind == kind)}
    chosen = set(sorted(places, key=places.__getitem__)[:MOST_CONTEXTS])
    return [context for context in contexts if context.name in chosen]
