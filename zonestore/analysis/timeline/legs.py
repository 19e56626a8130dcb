"""The critical path as a timeline draws it: in *legs*, each a stretch of time on one strip."""

from contextlib import closing

import numpy as np

from zonestore.analysis.critical import HELD_BYTES, PathSums, critical_path
from zonestore.analysis.timeline.outline import SHOWN_LAYERS, Outline
from zonestore.model.layers import ZONES
from zonestore.native.arrays import Ints, group_rows, run_starts
from zonestore.query.dataset import Dataset
from zonestore.query.selection import Selection
from zonestore.runtime.spill import Spill

# A strip's legs that start within one of so many parts of the path become one, once there are more legs than that.
_MOST_LEGS = 20_000


def legs(dataset: Dataset, selection: Selection, outline: Outline) -> tuple[PathSums, Ints]:
    """Also returns the strip, the start and the end of each leg, as three rows. Times are offsets."""
    strips = np.flatnonzero(outline.column("layer") == SHOWN_LAYERS.index(ZONES))
    keys = (outline.column("part") << 32 | outline.column("lane"))[strips]
    strips, keys = np.append(strips[np.argsort(keys)], -1), np.append(np.sort(keys), -1)
    found = np.zeros((3, 0), np.int64)
    with closing(Spill(HELD_BYTES)) as spill:
        sums, segments = critical_path(dataset, selection, spill, group_names=True)
        for batch in segments.records():
            own = batch["part"].astype(np.int64) << 32 | batch["lane"]
            at = keys[:-1].searchsorted(own)
            times_ns = (batch[name] - dataset.origin_ns for name in ("start_ns", "end_ns"))
            pieces = np.stack([np.where(keys[at] == own, strips[at], -1), *times_ns])
            firsts = run_starts(pieces[0])
            found = np.hstack([found, [*pieces[:2, firsts], np.maximum.reduceat(pieces[2], firsts)]])
            if found.shape[1] > _MOST_LEGS:
                found = _coarse(found, sums.length_ns // _MOST_LEGS + 1)
    return sums, found[:, found[0] >= 0]


def _coarse(found: Ints, step_ns: int) -> Ints:
    groups, firsts = group_rows([found[0], (found[1] - found[1, 0]) // step_ns])
    merged = found[:, firsts]
    np.maximum.at(merged[2], groups, found[2])
    return merged
