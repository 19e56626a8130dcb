"""What shows that the zones of one context are those of another, in any format that they were converted to."""

import zlib
from typing import NamedTuple, Self

import numpy as np

from zonestore.model.times import EARLIEST, LATEST
from zonestore.native._hashing import hash_rows
from zonestore.native.arrays import Ints, Mask
from zonestore.query.lookup import groups_with
from zonestore.query.part import Part

# From each end of a context.
_SAMPLED_ZONES = 4096


class Fingerprint(NamedTuple):
    """Of a context's complete zones, from the indexes alone."""

    on_gpu: bool
    zones: int
    sum_ns: int
    # Changes with the count or the time of any name.
    digest: int
    # The earliest and the latest time of the zones of its kind in its recording.
    first_ns: int
    last_ns: int

    @property
    def timed_work(self) -> tuple[int, int]:
        return self.zones, self.sum_ns

    def has_the_figures_of(self, other: Self) -> bool:
        return (self.timed_work, self.digest) == (other.timed_work, other.digest)

    def is_smaller_than(self, other: Self) -> bool:
        return self.zones < other.zones and self.sum_ns <= other.sum_ns

    def meets(self, other: Self, shift_ns: int) -> bool:
        return self.first_ns + shift_ns <= other.last_ns and other.first_ns <= self.last_ns + shift_ns

    def spans_as(self, other: Self, shift_ns: int) -> bool:
        """Whether one range holds the other, since either file may have further contexts."""
        early, late = self.first_ns + shift_ns - other.first_ns, self.last_ns + shift_ns - other.last_ns
        return early * late <= 0 or self.first_ns > self.last_ns


def of_contexts(part: Part) -> list[Fingerprint]:
    store, contexts = part.store, part.contexts
    counts, times = (store.array("totals", name) * part.path_complete for name in ("count", "total_ns"))
    sums = np.zeros((contexts.num_rows, 3), np.int64)
    digests = part.shared(_name_hashes) * (counts + (times << 20))
    np.add.at(sums, part.path_contexts, np.column_stack([counts, times, digests]))
    recordings, starts, ends = (store.array("groups", name) for name in ("recording", "start_ns", "end_ns"))
    prints = []
    for context, (zones, sum_ns, digest) in zip(contexts.to_pylist(), sums.tolist(), strict=True):
        on_gpu = context["kind"] == "gpu"
        own = (recordings == context["recording"]) & (part.group_on_gpu == on_gpu)
        span = int(starts[own].min(initial=LATEST)), int(ends[own].max(initial=EARLIEST))
        prints.append(Fingerprint(on_gpu, zones, sum_ns, digest, *span))
    return prints


def context_names(part: Part) -> set[str]:
    """Those of all layers."""
    tables = (part.store.of(layer).table("contexts") for layer in part.store.layers)
    return {name for table in tables for name in table["name"].to_pylist()}


def sample(part: Part, context: int) -> Ints:
    """The starts, durations and name hashes of the first and the last zones of a context, as three rows."""
    paths = _timed_paths(part, context)
    groups = groups_with(part, paths)
    firsts = [_zones(part, group, paths)[:, :_SAMPLED_ZONES] for group in groups[:1]]
    lasts = [_zones(part, group, paths)[:, -_SAMPLED_ZONES:] for group in groups[-1:]]
    return np.hstack([np.empty((3, 0), np.int64), *firsts, *lasts])


def holds(part: Part, context: int, sample: Ints, shift_ns: int) -> bool:
    """Whether a context has every zone of a sample, that much later."""
    paths, starts = _timed_paths(part, context), sample[0] + shift_ns
    missing = hash_rows(starts, *sample[1:])
    firsts, lasts = (part.store.array("groups", name) for name in ("start_ns", "end_ns"))
    for group in groups_with(part, paths):
        if len(missing) and ((starts >= firsts[group]) & (starts <= lasts[group])).any():
            missing = missing[~np.isin(missing, hash_rows(*_zones(part, group, paths)))]
    return len(starts) > 0 and not len(missing)


def _timed_paths(part: Part, context: int) -> Mask:
    return (part.path_contexts == context) & part.path_timed


def _zones(part: Part, group: int, paths: Mask) -> Ints:
    block = part.blocks[group]
    rows = paths[block.path]
    return np.stack([block.start_ns[rows], block.duration_ns[rows], part.shared(_name_hashes)[block.path[rows]]])


def _name_hashes(part: Part) -> Ints:
    names = part.path_column("name")
    return np.array([zlib.crc32(name.encode()) for name in names.values.to_pylist()], np.int64)[names.codes]
