"""The frames that a trace's recordings mark, and which of them are worth looking at."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from zonestore.analysis.axis import Axis
from zonestore.native.arrays import Ints, run_starts, to_numpy
from zonestore.query.dataset import Dataset
from zonestore.query.frames import frame_set, frame_sets, recordings_of
from zonestore.query.part import Part

NO_RANK = -1
# Offsets are from the trace's origin. The position is that in the frame's set.
FRAME = np.dtype(
    [(name, "i8") for name in ("number", "offset_ns", "duration_ns", "rank", "part", "recording", "position")]
)

_PARTS_OF_FRAME = 10


class Marked(NamedTuple):
    """The frames of one set of one recording."""

    contexts: set[str]
    frames: np.ndarray
    other_sets: int


def marked(dataset: Dataset, name: str | None = None) -> list[Marked]:
    """By default those of the main sets."""
    return [one for sets in dataset.each(_marked, name) for one in sets]


def all_of(sets: Sequence[Marked]) -> np.ndarray:
    return np.concatenate([np.zeros(0, FRAME), *(one.frames for one in sets)])


def on_axis(frames: np.ndarray, axis: Axis) -> np.ndarray:
    """Tracy's first and last frames hold the program's start and end, and would pass for its worst hitches."""
    ends_ns = frames["offset_ns"] + frames["duration_ns"]
    shared_ns = np.minimum(ends_ns, axis.until_ns) - np.maximum(frames["offset_ns"], axis.since_ns)
    touch = (frames["offset_ns"] < axis.until_ns) & (ends_ns > axis.since_ns)
    inside = touch & (shared_ns >= frames["duration_ns"] // _PARTS_OF_FRAME)
    return frames[inside if inside.any() else touch]


def longest_of_each(keys: Ints, frames: np.ndarray) -> np.ndarray:
    """In order of key. By number, this is how the slowest of several recordings stands for all."""
    order = np.lexsort((-frames["duration_ns"], keys))
    return frames[order[run_starts(keys[order])]]


def at_percentile(frames: np.ndarray, percentile: int) -> np.void:
    """By nearest rank of duration."""
    return frames[np.argsort(frames["duration_ns"], kind="stable")[-(-len(frames) * percentile // 100) - 1]]


def _marked(part: Part, name: str | None) -> list[Marked]:
    sets, table = [], frame_sets(part).table
    contexts = part.contexts.select(["name", "recording", "rank"]).to_pylist()
    for recording in recordings_of(part):
        numbers, starts_ns, ends_ns = frame_set(part, recording, name)
        if not len(numbers):
            continue
        own = [context for context in contexts if context["recording"] == recording]
        frames = np.zeros(len(numbers), FRAME)
        frames["number"], frames["duration_ns"] = numbers, ends_ns - starts_ns
        frames["offset_ns"] = starts_ns - part.zero_ns(recording)
        frames["rank"] = next((context["rank"] for context in own if context["rank"] is not None), NO_RANK)
        frames["part"], frames["recording"] = part.placement.number, recording
        frames["position"] = np.arange(len(frames))
        names = set(table["set"].filter(to_numpy(table["recording"]) == recording).unique().to_pylist())
        sets.append(Marked({context["name"] for context in own}, frames, len(names - {name}) - (name is None)))
    return sets
