"""Gives the role `wait` to the calls in which Python's idle background threads block.

The same call on a thread that runs the program is a stall, as in a data loader, and stays work.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from zonestore.model import conventions
from zonestore.model.conventions import matching
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, Mask, to_numpy
from zonestore.store.writer import Catalogue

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


def with_idle_waits(catalogue: Catalogue, paths: NDArray[Any]) -> tuple[Catalogue, Ints]:
    """The catalogue with further labels, and each path's label. `paths` are those of the store's indexer."""
    labels, of_path, lanes = catalogue.labels, paths["label_id"].copy(), paths["lane_id"]
    frames = conventions.python_frames(labels)
    if not frames.any():
        return catalogue, of_path
    blocking = frames & matching(labels, "name", _BLOCKING) & matching(labels, "role", "^work$")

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
    waits = (background & (blocked >= _IDLE_SHARE * (blocked + busy)))[lanes] & blocking[of_path]

    originals, copies = np.unique(of_path[waits], return_inverse=True)
    of_path[waits] = labels.num_rows + copies
    roles = pa.array(["wait"] * len(originals), TEXT)
    added = labels.take(originals).set_column(labels.column_names.index("role"), "role", roles)
    return replace(catalogue, labels=pa.concat_tables([labels, added])), of_path
