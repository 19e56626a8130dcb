"""Frames as time windows, and the frame in which a zone starts."""

import numpy as np
import pyarrow as pa

from zonestore.model.errors import QueryError
from zonestore.model.times import EARLIEST, LATEST
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, to_arrow, to_numpy, unique
from zonestore.query.dataset import Dataset
from zonestore.query.part import Part
from zonestore.query.selection import Frames
from zonestore.store.block import Window

NEVER = Window(LATEST, EARLIEST)


def frame_set(part: Part, recording: int, name: str | None = None) -> tuple[Ints, Ints, Ints]:
    """The numbers, starts and ends of one set, by default the main one, in order and on the file's own clock."""
    store = part.store
    rows = np.flatnonzero(store.array("frames", "recording") == recording)
    if len(rows):
        import pyarrow.compute as pc

        sets = store.table("frames")["set"].take(rows)
        rows = rows[to_numpy(pc.equal(sets, sets[0] if name is None else pa.scalar(name, TEXT)))]
    rows = rows[np.argsort(store.array("frames", "start_ns")[rows], kind="stable")]
    numbers, starts, ends = (store.array("frames", column)[rows] for column in ("number", "start_ns", "end_ns"))
    return numbers, starts, ends


def window_of(part: Part, recording: int, frames: Frames) -> Window:
    numbers, starts, ends = frame_set(part, recording, frames.set)
    chosen = (numbers >= frames.first) & (numbers <= frames.last)
    return Window(int(starts[chosen].min()), int(ends[chosen].max())) if chosen.any() else NEVER


def frame_of(part: Part, recording: int, starts_ns: Ints) -> pa.Array:
    """The frame of the main set in which each time lies."""
    numbers, starts, ends = frame_set(part, recording)
    if not len(numbers):
        return pa.nulls(len(starts_ns), pa.int64())
    at = starts.searchsorted(starts_ns, "right") - 1
    return to_arrow(numbers[at], (at >= 0) & (starts_ns < ends[at]))


def check_frames(dataset: Dataset, frames: Frames) -> None:
    """Refuses frames that no recording has, and says which there are."""
    known = dataset.reduce(lambda found: unique(np.concatenate(found)), _numbers, frames.set)
    if not len(known):
        if not (sets := ", ".join(all_frames(dataset)["set"].unique().to_pylist())):
            raise QueryError(f"{dataset.name}: the trace marks no frames")
        raise QueryError(f"{dataset.name}: there is no frame set {frames.set!r}; the sets are {sets}")
    if not ((known >= frames.first) & (known <= frames.last)).any():
        asked = frames.first if frames.first == frames.last else f"in {frames.first}..{frames.last}"
        raise QueryError(f"{dataset.name}: there is no frame {asked}; the frames are {known.min()}..{known.max()}")


def all_frames(dataset: Dataset) -> pa.Table:
    """The frames of every recording, with the file and the rank that marked them."""
    return pa.concat_tables(dataset.map(_frames))


def _numbers(part: Part, name: str | None) -> Ints:
    recordings = unique(part.store.array("frames", "recording"))
    return np.concatenate([np.zeros(0, np.int64), *(frame_set(part, number, name)[0] for number in recordings)])


def _frames(part: Part) -> pa.Table:
    frames = part.frames
    starts, ends = to_numpy(frames["start_ns"]), to_numpy(frames["end_ns"])
    owners = dict(zip(part.contexts["recording"].to_pylist(), range(part.contexts.num_rows), strict=True))
    recordings, of_frame = np.unique(to_numpy(frames["recording"]), return_inverse=True)
    contexts = part.contexts.take(pa.array([owners.get(number) for number in recordings], pa.int32()).take(of_frame))
    columns = {name: frames[name] for name in ("set", "number", "start_ns")}
    times = {"offset_ns": starts - part.placement.origin_ns, "duration_ns": ends - starts, "end_ns": ends}
    return pa.table(columns | times | {"source": contexts["source"], "rank": contexts["rank"]})
