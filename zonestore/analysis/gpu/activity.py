"""Span, busy and idle time of each GPU context and of each of its streams."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from zonestore.analysis.gpu.unions import Unions
from zonestore.analysis.gpu.work import Work
from zonestore.model.times import LATEST
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, Mask, to_arrow, to_numpy
from zonestore.query.part import Part
from zonestore.runtime.spill import Spill, Spilled
from zonestore.store.window import Window

# Between two queued kernels a stream pauses for some microseconds. A longer pause has another cause.
_BACK_TO_BACK_NS = 30_000
_EDGES_A_ROUND = 256

FIGURES = ("zones", "span_ns", "busy_ns", "idle_ns")
_CONTEXTS = pa.schema(
    {"name": TEXT, "rank": pa.int32()}
    | dict.fromkeys((*FIGURES, "compute_ns", "communication_ns", "memory_ns", "hidden_communication_ns"), pa.int64())
    | dict.fromkeys(("unlinked", "median_launch_delay_ns", "max_launch_delay_ns", "shorter_than_launch"), pa.int64())
    | {"device": TEXT}
)
_TRACKS = pa.schema(
    {"context": TEXT, "name": TEXT}
    | dict.fromkeys((*FIGURES, "host_wait_ns", "kernel_wait_ns", "other_wait_ns"), pa.int64())
)


class Busy:
    """The figures that devices, contexts and streams have alike, for each of some keys."""

    def __init__(self, count: int) -> None:
        self.zones = np.zeros(count, np.int64)
        self._first_ns = np.full(count, LATEST, np.int64)
        self._all, self._chosen = Unions(count), Unions(count)

    def add(self, keys: Ints, work: Work) -> tuple[Ints, Ints]:
        """Returns the gaps."""
        np.add.at(self.zones, keys, work.chosen.astype(np.int64))
        np.minimum.at(self._first_ns, keys, work.start_ns)
        self._chosen.add(keys, work, work.chosen)
        return self._all.add_all(keys, work)

    def figures(self, keys: Ints) -> dict[str, Ints]:
        span = self._all.reached_ns[keys] - self._first_ns[keys]
        columns = self.zones[keys], span, self._chosen.covered_ns[keys], span - self._all.covered_ns[keys]
        return dict(zip(FIGURES, columns, strict=True))

    def reported(self, passes: Mask) -> Ints:
        """Of the keys that pass the filters. A GPU that idles through a whole window has a span and no zones."""
        keys = np.flatnonzero(passes)
        figures = self.figures(keys)
        return keys[(figures["zones"] > 0) | (figures["span_ns"] > 0)]


class ContextActivity:
    def __init__(self, part: Part, spill: Spill) -> None:
        self._part, self._spill = part, spill
        count = part.contexts.num_rows
        self._communicates, self._copies = (part.paths_with("activity", name) for name in ("communication", "memory"))
        self._busy = Busy(count)
        self._unions = defaultdict[str, Unions](partial(Unions, count))
        self._passes = np.zeros(count, bool)
        self._linked, self._shorter = np.zeros((2, count), np.int64)
        # By GPU, the launch delays of each batch in order.
        self._delays = defaultdict[int, list[Spilled]](list)

    def add(self, work: Work) -> tuple[Ints, Ints]:
        """Returns the gaps."""
        gpu, chosen = work.context[0], work.chosen
        communication, memory = self._communicates[work.path] & chosen, self._copies[work.path]
        compute = ~self._communicates[work.path] & ~memory
        sorts = {"compute_ns": compute & chosen, "communication_ns": communication, "memory_ns": memory & chosen}
        for name, taken in (sorts | {"all compute": compute, "either": compute | communication}).items():
            self._unions[name].add(work.context, work, taken)
        self._passes[gpu] |= work.passes.any()
        self._shorter[gpu] += np.count_nonzero(chosen & work.shorter_than_launch)
        if len(delays := np.sort(work.delay_ns[chosen & (work.launch_path >= 0)])):
            self._linked[gpu] += len(delays)
            self._delays[gpu].append(self._spill.put(pa.table({"ns": delays})))
        return self._busy.add(work.context, work)

    def reported(self) -> Ints:
        return self._busy.reported(self._passes)

    def table(self, shared: Mapping[int, str]) -> pa.Table:
        """`shared` names the device of the contexts that share one."""
        gpus = self.reported()
        linked, contexts = self._linked[gpus], self._part.contexts.take(gpus)
        times = {name: self._unions[name].covered_ns[gpus] for name in ("compute_ns", "communication_ns", "memory_ns")}
        alone = self._unions["either"].covered_ns - self._unions["all compute"].covered_ns
        columns = {"name": contexts["name"], "rank": contexts["rank"], **self._busy.figures(gpus), **times}
        columns |= {
            "hidden_communication_ns": times["communication_ns"] - alone[gpus],
            "unlinked": self._busy.zones[gpus] - linked,
            "median_launch_delay_ns": [_ranked(self._delays[gpu], (self._linked[gpu] - 1) // 2) for gpu in gpus],
            "max_launch_delay_ns": [_ranked(self._delays[gpu], self._linked[gpu] - 1) for gpu in gpus],
            "shorter_than_launch": to_arrow(self._shorter[gpus], linked > 0),
            "device": list(map(shared.get, gpus.tolist(), contexts["name"].to_pylist())),
        }
        return pa.table(columns, schema=_CONTEXTS)


class TrackActivity:
    def __init__(self, part: Part) -> None:
        self._part = part
        self._busy = Busy(part.tracks.num_rows)
        # By cause: the host, the pause between queued kernels, and any other.
        self._waits_ns = np.zeros((3, part.tracks.num_rows), np.int64)
        self._has_launch = np.zeros(part.tracks.num_rows, bool)

    def add(self, work: Work, window: Window) -> None:
        tracks = self._part.path_tracks[work.path]
        after, since = self._busy.add(tracks, work)
        lengths = work.start_ns[after] - since
        launched_late = (work.launch_path[after] >= 0) & (window.folded(work.launch_start_ns[after]) > since)
        causes = np.where(launched_late, 0, 1 + (lengths >= _BACK_TO_BACK_NS))
        np.add.at(self._waits_ns.ravel(), causes * self._waits_ns.shape[1] + tracks[after], lengths)
        self._has_launch[tracks[work.launch_path >= 0]] = True

    def table(self) -> pa.Table:
        part, ids = self._part, np.flatnonzero(self._busy.zones)
        ids = ids[np.argsort(to_numpy(part.tracks["context_id"])[ids], kind="stable")]
        tracks, waits = part.tracks.take(ids), self._waits_ns[:, ids]
        # Without any launch, nothing says why the stream waited.
        known = self._has_launch[ids] | ~waits.any(axis=0)
        names = part.contexts["name"].take(tracks["context_id"]), tracks["name"]
        columns = *names, *self._busy.figures(ids).values(), *(to_arrow(own, known) for own in waits)
        return pa.table(list(columns), schema=_TRACKS)


def _ranked(batches: Sequence[Spilled], rank: int) -> int | None:
    """The value with this rank among some sorted batches. Each round narrows down where it lies."""
    if not batches:
        return None
    extremes = np.array([to_numpy(load()[0])[[0, -1]] for load in batches])
    low, high = int(extremes.min()), int(extremes.max())
    while low < high:
        edges = np.array([*range(low, high, (high - low) // _EDGES_A_ROUND + 1), high])
        counts = np.sum([to_numpy(load()[0]).searchsorted(edges, "right") for load in batches], axis=0)
        at = counts.searchsorted(rank, "right")
        low, high = int(edges[at - 1]) + 1 if at else low, int(edges[at])
    return low
