"""V8's CPU profiles, as samples.

A `Profile` event names the sampled thread and the start. Each `ProfileChunk` with its `pid` and `id` adds nodes to the
call tree, and samples, whose times are differences. Chunks come from other threads, and so lie anywhere in the file.
The older `CpuProfile` event has all of that at once.
"""

from collections.abc import Iterator
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.arguments import blank_as_null
from zonestore.formats.chrome.batch import Events, Heading
from zonestore.formats.chrome.places import Places
from zonestore.formats.chrome.threads import Threads
from zonestore.formats.json_lines import table_of_objects
from zonestore.formats.records import Distinct, Labels
from zonestore.ingest import Ingest
from zonestore.model.layers import SAMPLES
from zonestore.model.times import LATEST
from zonestore.model.warnings import Problem
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, contiguous, run_starts, to_numpy

_ID = pa.int64()
_FRAME = pa.struct({"functionName": TEXT, "url": TEXT, "lineNumber": pa.int32()})
_NODE = pa.struct({"id": _ID, "parent": _ID, "children": pa.list_(_ID), "callFrame": _FRAME})
_TIMING = {"startTime": pa.float64(), "timeDeltas": pa.list_(pa.float64())}
_PROFILE = pa.struct({"nodes": pa.list_(_NODE), "samples": pa.list_(_ID), **_TIMING})
_ARGS = pa.schema({"data": pa.struct({"cpuProfile": _PROFILE, **_TIMING})})

# It stands above every stack, and is no function.
_ROOT = "(root)"
_IDLE = "(idle)"
# A `Profile` event follows its `startTime` at once. But only its `ts` is on a clock that runs while the machine sleeps.
_MOST_DELAY_NS = 10**8


class Profiles:
    def __init__(self, ingest: Ingest, threads: Threads, places: Places) -> None:
        self._ingest = ingest
        self._threads = threads
        self._places = places
        self._numbers: dict[tuple[str, str], int] = {}
        self._events = ingest.budget.sorter("profile")

    def add(self, events: Events) -> None:
        if not len(rows := events.rows):
            return
        texts = self._ingest.text(events.texts)
        headings, args = (texts.take(np.arange(first, len(texts), 2)) for first in range(2))
        encoded = headings.dictionary_encode()
        distinct, codes = list(map(Heading.of, encoded.dictionary.to_pylist())), to_numpy(encoded.indices)
        numbers = np.array([self._numbers.setdefault((one.pid, one.id), len(self._numbers)) for one in distinct])
        is_start = np.array([one.name != "ProfileChunk" for one in distinct])[codes]
        # Of events with the same time, a start comes first.
        keys = {"profile": numbers[codes], "start_ns": rows["time_ns"], "order": np.where(is_start, -1, rows["order"])}
        self._events.add(pa.table({**keys, "is_start": is_start, "heading": headings, "args": args.fill_null("{}")}))

    def finish(self) -> None:
        if not self._numbers:
            return
        labels, profile, number = Labels(self._ingest.layer(SAMPLES)), None, -1
        for events in self._runs():
            first = events.select(["profile", "is_start", "heading", "start_ns", "startTime"])[:1].to_pylist()[0]
            if first["is_start"]:
                heading, number = Heading.of(first["heading"]), first["profile"]
                lane = self._places.lane(SAMPLES, self._threads.find(heading.pid, heading.tid))
                start_ns = _start_ns(heading.name, first["start_ns"], first["startTime"])
                profile = _Profile(self._ingest, labels, lane, start_ns)
            if profile and first["profile"] == number:
                profile.add(events)
            else:
                self._ingest.report.skip("samples of profiles without a start", _lengths(events["samples"]).sum())

    def close(self) -> None:
        self._events.close()

    def _runs(self) -> Iterator[pa.Table]:
        """Events of one profile, with their arguments as columns. A later profile may have the id of an earlier one."""
        for events in self._events.sorted():
            data = self._data(contiguous(events["args"]))
            profile = pc.struct_field(data, "cpuProfile")
            for name in _PROFILE.names:
                places = (profile, data) if name in _TIMING else (profile,)
                events = events.append_column(name, pc.coalesce(*(pc.struct_field(place, name) for place in places)))
            firsts = run_starts(to_numpy(events["profile"]), np.cumsum(to_numpy(events["is_start"])))
            yield from (events[first:end] for first, end in pairwise([*firsts, len(events)]))

    def _data(self, args: pa.Array) -> pa.Array:
        """Null for an event in which something has the wrong type."""
        try:
            return contiguous(table_of_objects(args, _ARGS)["data"])
        except (ValueError, TypeError, OverflowError, RecursionError):
            if half := len(args) // 2:
                return pa.concat_arrays([self._data(args[:half]), self._data(args[half:])])
        self._ingest.report.warn(Problem.UNREADABLE_ROW, example=args[0].as_py())
        return pa.nulls(1, _ARGS.field("data").type)


class _Profile:
    def __init__(self, ingest: Ingest, labels: Labels, lane: int, start_ns: int) -> None:
        self._layer = ingest.layer(SAMPLES)
        self._labels = labels
        self._lane = lane
        self._time_ns = start_ns
        # By the id of a node.
        self._calls: dict[int | None, int] = {}
        self._roots: set[int | None] = set()

    def add(self, events: pa.Table) -> None:
        if len(nodes := contiguous(events["nodes"]).flatten()):
            self._add_nodes(nodes)
        deltas_us = to_numpy(contiguous(events["timeDeltas"]).flatten()).clip(-LATEST / 1000, LATEST / 1000)
        times_ns = np.cumsum(np.append(self._time_ns, np.rint(1000 * deltas_us).astype(np.int64)))
        self._time_ns = times_ns[-1]
        counts, timed = _lengths(events["samples"]), _lengths(events["timeDeltas"])
        ids = contiguous(events["samples"]).filter(counts == timed).flatten().dictionary_encode(null_encoding="encode")
        calls = np.array([self._calls.get(id, -1) for id in ids.dictionary.to_pylist()], np.int32)[
            to_numpy(ids.indices)
        ]
        is_known = calls >= 0
        self._layer.report.warn(Problem.UNREADABLE_ROW, counts.sum() - is_known.sum(), example="a sample of V8")
        if is_known.any():
            labels, callers = self._layer.calls.split(calls[is_known])
            self._layer.add_zones(
                self._lane, labels, times_ns[1:][np.repeat(counts == timed, timed)][is_known], 0, caller=callers
            )

    def _add_nodes(self, nodes: pa.Array) -> None:
        ids, parents, children, frames = nodes.flatten()
        labels, is_root = self._labels_of(frames), pc.equal(pc.struct_field(frames, "functionName"), _ROOT)
        self._roots.update(ids.filter(is_root).to_pylist())
        # A chunk gives each node's parent, and a whole profile its children.
        holders = ids.take(np.repeat(np.arange(len(ids)), _lengths(children)))
        parents = pc.coalesce(parents, holders.take(pc.index_in(ids, children.flatten())))
        rows: list[int] = []
        callers = []
        for row, id, parent in _parents_first(ids.to_pylist(), parents.to_pylist()):
            callers.append(-1 if parent in self._roots else self._calls.get(parent, -1))
            self._calls[id] = self._layer.calls.count + len(rows)
            rows.append(row)
        self._layer.calls.add(labels[rows], np.array(callers, np.int32))

    def _labels_of(self, frames: pa.Array) -> Ints:
        distinct = Distinct(pa.table(frames.flatten(), _FRAME.names), *_FRAME.names)
        names, files = (blank_as_null(distinct[key]) for key in ("functionName", "url"))
        # Lines count from 0, and a function without one has -1.
        lines = pc.add(distinct["lineNumber"], pa.scalar(1, pa.int32()))
        lines = pc.if_else(pc.and_(files.is_valid(), pc.greater(lines, 0)), lines, None)
        names = names.fill_null("(anonymous)")
        roles = pc.if_else(pc.equal(names, _IDLE), "wait", "work")
        return self._labels.ids(names, function=names, file=files, line=lines, role=roles)[distinct.codes]


def _start_ns(name: str, event_ns: int, stated_us: float | None) -> int:
    if stated_us is None or abs(stated_us) > LATEST / 1000:
        return event_ns
    stated_ns = round(Fraction(stated_us) * 1000)
    return event_ns if name == "Profile" and abs(event_ns - stated_ns) > _MOST_DELAY_NS else stated_ns


def _parents_first(ids: list[int | None], parents: list[int | None]) -> Iterator[tuple[int, int, int | None]]:
    """The row, the id and the parent of each node. A cycle is cut somewhere."""
    waiting = {id: row for row, id in enumerate(ids) if id is not None}
    for id in ids:
        chain = []
        while id is not None and (row := waiting.pop(id, None)) is not None:
            chain.append((row, id, parents[row]))
            id = parents[row]
        yield from reversed(chain)


def _lengths(lists: pa.Array | pa.ChunkedArray) -> Ints:
    return to_numpy(pc.list_value_length(lists))
