"""The report of one trace."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import PurePath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.analysis.axis import Axis
from zonestore.analysis.diagnosis import Diagnosis
from zonestore.analysis.gpu import GpuTables, has_shared_device
from zonestore.analysis.report import Report, ScopeReport, report
from zonestore.analysis.report.frame_times import FrameTimes
from zonestore.analysis.report.names import Names
from zonestore.analysis.report.ranks import Ranks
from zonestore.analysis.timeline.offline import offline
from zonestore.analysis.timeline.outline import outline
from zonestore.analysis.timeline.reading import forget_views
from zonestore.analysis.timeline.tiles import Timeline
from zonestore.model.zone_event import KINDS
from zonestore.native.arrays import Ints
from zonestore.query.dataset import Dataset
from zonestore.query.disclosure import Disclosure, disclosure
from zonestore.query.selection import Selection
from zonestore.render import units
from zonestore.render.filters import describe
from zonestore.render.pages.document import NameTable, document
from zonestore.render.pages.encoding import Json, records, tree_columns
from zonestore.render.pages.timeline import offline_data
from zonestore.render.stragglers import findings
from zonestore.render.summary import frame_columns, summary_data

_SECTIONS = {
    "timeline": "Timeline",
    "zones": "Zones",
    "flame": "Flame graph",
    "frames": "Frames",
    "activity": "Activity",
    "gpu": "GPU",
    "ranks": "Ranks",
}
_MOST_CALLERS = 200
_GPU_ROWS = {"devices": 256, "contexts": 256, "tracks": 100, "launchers": 50, "gaps": 50}


def report_page(dataset: Dataset, selection: Selection, *, group_names: bool) -> str:
    found, names = report(dataset, selection, group_names=group_names), NameTable()
    data = {
        "scopes": [_scope(scope, found, names) for scope in found.scopes],
        "contexts_left_out": found.contexts_left_out,
        "axis": _axis(found.axis),
        "groups": [_group(group, names) for group in found.names.values()],
        "activity_axis": _axis(found.activity_axis),
        "activity": _activity(found, names),
        "ranks": found.ranks and _ranks(found.ranks, names),
    }
    told = disclosure(dataset, selection)
    if any(context.timed for context in found.overview.contexts):
        timeline = Timeline(outline(dataset, selection))
        carried = offline(timeline)
        data["timeline"] = offline_data(timeline, carried, told.name, names)
        data["stems"] = _stems(carried.labels, names) if found.grouped else {}
        forget_views()
    remarks = [*_remarks(told, selection, found), *_clock_remarks(dataset)]
    return document(
        "report.html",
        "report_page",
        told.name,
        data,
        names,
        sections=_SECTIONS,
        warnings=told.warnings,
        remarks=remarks,
        summary=_summary(dataset, selection, found.diagnosis),
    )


def _summary(dataset: Dataset, selection: Selection, found: Diagnosis) -> Json:
    """A page gets passed on, so its commands name no folder. A finding may name a zone that the filters leave out."""
    names = [PurePath(os.path.abspath(path)).name for path in dataset.inputs.typed]  # noqa: PTH100
    inputs = dataset.inputs._replace(typed=names if len(set(names)) == len(names) else ())
    data = summary_data(dataset, replace(found, findings=[], idle_in=None) if selection else found, inputs)
    columns = frame_columns(data)
    return data | {
        "titles": list(columns),
        "rows": list(zip(*columns.values(), strict=True)),
        "is_filtered": bool(selection),
    }


def _remarks(told: Disclosure, selection: Selection, found: Report) -> Iterator[str]:
    if selection:
        yield f"Only zones with {describe(selection)}."
    if found.grouped:
        yield "Names that differ only in a counter or an address are grouped; --no-group-names keeps them apart."
    if incomplete := found.overview.incomplete:
        yield f"Zones without a start or an end are in no figure: {incomplete:,}."
    if told.skipped:
        yield f"The import did not keep {units.counts(told.skipped)}."


def _clock_remarks(dataset: Dataset) -> Iterator[str]:
    """The recordings share the page's time axes, so its reader must know how far to trust them."""
    ways = Counter(clock["aligned_by"] for clock in dataset.clocks)
    if ways["zones"]:
        errors = [clock["max_error_ns"] for clock in dataset.clocks if (clock["matches"] or 0) > 1]
        apart = f", whose ends still lie up to {units.duration(max(errors))} apart" if errors else ""
        yield f"Clocks are aligned on {dataset.aligned_on or 'the collectives that span hosts'}{apart}."
    elif ways["epoch"] > 1:
        yield "Clocks are aligned by the wall time that each file states, so hosts differ by the error of their clocks."
    if ways["offset"]:
        yield f"Recordings whose clock was moved by hand: {ways['offset']:,}."
    if dataset.unrelated_clocks:
        advice = "Unless they share it, use --align-on or --offset"
        yield f"Recordings whose clock cannot be related to the others': {dataset.unrelated_clocks:,}. {advice}."


def _stems(labels: pa.Table, names: NameTable) -> dict[int | None, int | None]:
    """The timeline has each zone's own name, and the tables that of its group."""
    grouped = labels.filter(pc.field("name") != pc.field("stem"))
    return dict(zip(*(map(names, grouped[key].to_pylist()) for key in ("name", "stem")), strict=True))


def _axis(axis: Axis) -> Json:
    return {"since_ns": axis.since_ns, "until_ns": axis.until_ns, "length_ns": axis.length_ns, "step_ns": axis.step_ns}


def _scope(one: ScopeReport, whole: Report, names: NameTable) -> Json:
    tracks = [track for context in one.contexts for track in context.tracks]
    return {
        "kind": one.scope.kind,
        "context": names(one.scope.context),
        "rank": one.contexts[0].rank if one.scope.context is not None else None,
        "contexts": len(one.contexts),
        "tracks": len(tracks),
        "span_ns": one.span_ns,
        "zones": {kind: sum(track.zones for track in tracks if track.kind == kind) for kind in KINDS},
        "groups": [list(whole.names).index(group) for group in one.groups],
        "trees": [
            tree_columns(kind, tree, names) | {"inverted": inverted, "under_launch": under_launch}
            for (kind, inverted, under_launch), tree in one.trees.items()
        ],
        "frames": one.frames and _frames(one.frames, names),
        "gpu": one.gpu and _gpu(one.gpu, names),
    }


def _group(group: Names, names: NameTable) -> Json:
    rows, spreads = records(group.rows.drop_columns("sum_ns"), names, "name"), group.spreads
    zones = records(spreads.longest.drop_columns("id"), names, "context", "track")
    if group.launches is not None:
        for zone, launch in zip(zones, records(group.launches, names, "op", "source_line"), strict=True):
            callers = launch.pop("stack")[:-1][-_MOST_CALLERS:]
            zone |= launch | {"callers": list(map(names, callers))}
    longest = iter(zones)
    for at, row in enumerate(group.charted.tolist()):
        slots = np.flatnonzero(spreads.started[at])
        rows[row]["spread"] = {
            "edges_ns": spreads.edges_ns[at].tolist(),
            "counts": spreads.counts[at].tolist(),
            "slots": slots.tolist(),
            "off_axis": rows[row]["count"] - int(spreads.started[at].sum()),
            **{key: getattr(spreads, key)[at, slots].tolist() for key in ("started", "mean_ns", "max_ns")},
            "longest": list(islice(longest, int((spreads.longest_ids[at] >= 0).sum()))),
        }
    return {"rows": rows, "left_out": group.left_out}


def _frames(frames: FrameTimes, names: NameTable) -> Json:
    slowest = zip(frames.slowest.to_pylist(), frames.causes, strict=True)
    return {
        **{key: getattr(frames, key) for key in ("count", "off_axis", "recordings", "other_sets", "frames_a_bar")},
        **{"max_ns" if share == 100 else f"p{share}_ns": ns for share, ns in frames.percentiles_ns.items()},
        "bars": frames.bars.drop_columns("rank").to_pydict(),
        "median": frames.median.to_pylist()[0],
        "slowest": [frame | {"causes": records(causes, names, "name")} for frame, causes in slowest],
    }


def _activity(found: Report, names: NameTable) -> list[Json]:
    lengths = found.activity_axis.slot_lengths_ns

    def percents(times_ns: Ints) -> list[int]:
        """A slot with any activity shows some."""
        return np.maximum(np.rint(times_ns / lengths * 100), times_ns > 0).astype(np.int64).tolist()

    contexts: dict[str, Json] = {
        context.name: {
            "name": names(context.name),
            "kind": context.kind,
            "left_out": found.activity_left_out[context.name],
            "tracks": [],
        }
        for context in found.overview.contexts
    }
    for track in found.activity:
        contexts[track.context]["tracks"].append(
            {
                "name": names(track.track),
                "working_ns": int(track.working_ns.sum()),
                "working": percents(track.working_ns),
                "waiting": percents(track.waiting_ns) if track.waiting_ns.any() else None,
            }
        )
    return [context for context in contexts.values() if context["tracks"] or context["left_out"]]


def _gpu(usage: GpuTables[pa.Table], names: NameTable) -> Json:
    named = {"devices": ["name", "host"], "contexts": ["name", "device"], "tracks": ["context", "name"]}
    named |= {"launchers": ["name"], "gaps": ["host_zone", "call"]}
    tables = {key: getattr(usage, key) for key in _GPU_ROWS}
    if not has_shared_device(usage):
        tables["devices"] = usage.devices.slice(0, 0)
    return {
        **{key: records(table.slice(0, _GPU_ROWS[key]), names, *named[key]) for key, table in tables.items()},
        "left_out": {key: max(table.num_rows - _GPU_ROWS[key], 0) for key, table in tables.items()},
        "idle_ns": sum(usage.devices["idle_ns"].to_pylist()),
        "suspects": usage.suspects.slice(0, _GPU_ROWS["gaps"]).to_pylist(),
    }


def _ranks(ranks: Ranks, names: NameTable) -> Json:
    def whose(rank: int | str) -> int | None:
        return rank if isinstance(rank, int) else names(rank)

    return {
        "numbered": isinstance(ranks.ranks[0], int),
        "ranks": list(map(whose, ranks.ranks)),
        "left_out": ranks.left_out,
        "findings": [
            {"sentences": sentences, "zones": [zone | {"name": names(zone["name"])} for zone in zones]}
            for sentences, zones in (findings(ranks.stragglers.table) if ranks.stragglers else ())
        ],
        "doubts": ranks.stragglers.doubts if ranks.stragglers else [],
        "rows": [row._asdict() | {"name": names(row.name), "most_in": whose(row.most_in)} for row in ranks.rows],
    }
