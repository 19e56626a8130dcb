"""Gives the role `wait` to the calls in which Python's idle background threads block.

The same call on a thread that runs the program is a stall, as in a data loader, and stays work.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from zonestore.ingest.layout import Layout
from zonestore.ingest.trees import stored_lanes
from zonestore.model import conventions
from zonestore.model.conventions import matching
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Mask, Runs, to_numpy, unique
from zonestore.store._indexer import Indexer
from zonestore.store.segments import Catalogue

_VERB = r"_?(?:(?:wait|recv|select|e?poll|accept|sleep|acquire)(?:_\w+)?|_wait_for_tstate_lock|waitpid|zmq_poll)"
# A call that was under way when the profiler started shows only its Python caller, such as a pool's `_worker`.
_BLOCKING = (
    rf"(?:^|[ .]){_VERB}(?: |>|$)"
    r"|^<built-in (?:function|method) read(?:line|into)?[ >]|^(?:_io\.\w+|_SSLSocket|posix)\.read(?:line|into)?$"
    r"|(?i:queue)(?:\.py\W+\d+\W+|\.)get$|method get of _queue|^get \(.*queues?\.py"
    r"|futures/thread\.py\W+\d+\W+_worker$|threading\.py\W+\d+\W+join$|^Thread\.join "
)
_THREAD_ENTRY = r"threading\.py\W+\d+\W+_bootstrap|^Thread\.(?:run|_bootstrap)"
_MAIN_ENTRY = r"<module>"
_STEP = r"(?:^|: |\.)(?:train(?:ing)?_)?step(?: \(|$)"
_IDLE_SHARE = 0.5


def may_be_idle_waits(names: pa.Array) -> bool:
    """For a reader that would stream its zones, and so hide them from `IdleWaits`."""
    labels = pa.table({"name": names, "category": pa.nulls(len(names), TEXT)})
    frames = conventions.python_frames(labels)
    return bool(frames.any() and (frames & matching(labels, "name", _BLOCKING)).any())


class IdleWaits:
    """Roles are stored with the zones, so it looks at them before they are written."""

    def __init__(self, catalogue: Catalogue, layout: Layout) -> None:
        self._catalogue = catalogue
        self._layout = layout
        labels = catalogue.labels
        self._frames = self._blocking = conventions.python_frames(labels)
        if self._frames.any():
            self._blocking = self._frames & matching(labels, "name", _BLOCKING) & matching(labels, "role", "^work$")
        self._idle_lanes = np.zeros(catalogue.lanes.num_rows, bool)
        # For each label, the one that takes its place in those lanes.
        self._as_wait = np.arange(labels.num_rows, dtype=np.int32)

    @property
    def is_possible(self) -> bool:
        return bool(self._blocking.any())

    def find(self, batches: Iterable[pa.Table]) -> pa.Table:
        """Takes the CPU zones in call order, and returns the labels that must be added next."""
        labels, indexer = self._catalogue.labels, Indexer()
        leaves, threads = to_numpy(labels["leaf"]).view(np.uint8), self._layout.is_thread.view(np.uint8)
        for zones in batches:
            ids, depths, starts, durations = map(to_numpy, zones.select(["label", "depth", "start_ns", "duration_ns"]))
            indexer.index(*Runs.of(stored_lanes(zones)), ids, depths, starts, durations, leaves, threads)
        paths, _ = indexer.finish()
        self._idle_lanes = _idle_lanes(self._catalogue, paths, self._frames, self._blocking)
        originals = unique(paths["label_id"][self._idle_lanes[paths["lane_id"]] & self._blocking[paths["label_id"]]])
        self._as_wait[originals] = labels.num_rows + np.arange(len(originals))
        roles = pa.array(["wait"] * len(originals), TEXT)
        return labels.take(originals).set_column(labels.column_names.index("role"), "role", roles)

    def relabelled(self, zones: pa.Table) -> pa.Table:
        if not self._idle_lanes.any():
            return zones
        labels = to_numpy(zones["label"])
        labels = np.where(self._idle_lanes[stored_lanes(zones)], self._as_wait[labels], labels)
        return zones.set_column(zones.column_names.index("label"), "label", [labels])


def _idle_lanes(catalogue: Catalogue, paths: dict[str, Any], frames: Mask, blocking: Mask) -> Mask:
    labels, of_path, lanes = catalogue.labels, paths["label_id"], paths["lane_id"]

    def time_in(chosen: Mask) -> NDArray[Any]:
        return np.bincount(lanes, paths["self_ns"] * chosen[of_path], catalogue.lanes.num_rows)

    def has(chosen: Mask) -> Mask:
        return np.bincount(lanes, chosen[of_path], catalogue.lanes.num_rows) > 0

    blocked, busy = time_in(blocking), time_in(~blocking)
    tracks = catalogue.tracks.take(catalogue.lanes["track_id"])
    contexts = to_numpy(tracks["context_id"])
    busiest = np.zeros(catalogue.contexts.num_rows)
    np.maximum.at(busiest, contexts, busy)
    may_be_main = has(conventions.operators(labels)) | (busy == busiest[contexts])
    may_be_main |= to_numpy(pc.equal(tracks["name"], "MainThread"))
    started = has(matching(labels, "name", _THREAD_ENTRY))
    # Where the profiler shows how Python's threads began, one without such a beginning is the main one.
    may_be_main |= np.isin(contexts, contexts[started]) | has(matching(labels, "name", _MAIN_ENTRY))
    runs_steps = has(conventions.driving(labels) | (frames & matching(labels, "name", _STEP)))
    background = (started | ~may_be_main) & ~runs_steps
    return background & (blocked >= _IDLE_SHARE * (blocked + busy))
