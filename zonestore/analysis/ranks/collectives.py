"""Zones that end together on all ranks, such as collectives and barriers, and which of them belong together."""

from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.analysis.suggestions import why_nothing
from zonestore.model.errors import QueryError
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, Mask, run_starts, to_numpy, unique
from zonestore.query.dataset import Dataset
from zonestore.query.frames import frame_of
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.rows import Rows
from zonestore.query.scan import Scan
from zonestore.query.selection import Selection

NO_STEP = -1
# The calls in which all ranks wait for the last. A broadcast, a send or a call that does not block is none.
_COLLECTIVE = r"(?i)(?:^|[^a-z]|[nr]ccl)(?:barrier|all[-_ ]?(?:reduce|gather|to[-_ ]?all)|reduce[-_ ]?scatter)"
# What makes two zones on different ranks the same collective: the nth of a name in a step.
KEY = np.dtype([("name", ">u4"), ("step", ">i8"), ("nth", ">u4")])
# The same as plain bytes, which numpy sorts and searches much faster than records.
PACKED_KEY = np.dtype(f"S{KEY.itemsize}")


@dataclass(frozen=True)
class Collectives:
    names: tuple[str, ...]
    on_gpu: bool

    def named(self, part: Part) -> Ints:
        """For each path, the position of its name here, or -1."""
        column = part.path_column("name")
        return to_numpy(pc.index_in(column.values, pa.array(self.names, TEXT)), -1)[column.codes]

    def paths(self, part: Part) -> Mask:
        return (self.named(part) >= 0) & (part.path_on_gpu == self.on_gpu) & part.path_timed


@dataclass(frozen=True)
class Occurrences:
    """The collectives of one rank. Times are on the file's own clock."""

    keys: np.ndarray
    starts_ns: Ints
    durations_ns: Ints
    paths: Ints
    # The time that decides their step.
    issued_ns: Ints

    @property
    def ends_ns(self) -> Ints:
        return self.starts_ns + self.durations_ns

    def where(self, mask: Mask) -> "Occurrences":
        return Occurrences(*(column[mask] for column in vars(self).values()))


def find(dataset: Dataset, name: str | None) -> Collectives:
    """The zones of this name, or else those with it in their name. Without a name, the usual collectives.

    Those on a GPU come first, because the call that launches one returns at once.
    """
    if name == "":
        raise QueryError("the name of the zones that end together is empty")
    found = dataset.reduce(lambda sets: set(chain(*sets)), _candidates, name)
    if not found and name is None:
        raise QueryError(f"{dataset.name}: has no collective or barrier; name the zone that ranks wait in with --on")
    if not found:
        reason = why_nothing(dataset, Selection().having("name", "in", (name,))).removeprefix("no zone matches: ")
        raise QueryError(f"{dataset.name}: no zone with a duration has {name!r} in its name: {reason}")
    best = max((exact, on_gpu) for exact, on_gpu, _ in found)
    return Collectives(tuple(sorted(candidate[2] for candidate in found if candidate[:2] == best)), best[1])


def _candidates(part: Part, name: str | None) -> set[tuple[bool, bool, str]]:
    """Whether each is surely meant, whether it is on a GPU, and its name."""
    names, activities = part.path_column("name"), part.path_column("activity")
    if name is None:
        sure = to_numpy(pc.equal(activities.values, "communication"), False)[activities.codes]
        possible = to_numpy(pc.match_substring_regex(names.values, _COLLECTIVE), False)[names.codes]
    else:
        sure = to_numpy(pc.equal(names.values, name), False)[names.codes]
        possible = to_numpy(pc.match_substring(names.values, name), False)[names.codes]
    paths = np.flatnonzero((sure | possible) & part.path_timed)
    return set(zip(sure[paths].tolist(), part.path_on_gpu[paths].tolist(), names.take(paths).to_pylist(), strict=True))


def occurrences(part: Part, collectives: Collectives, owners: Ints) -> dict[int, Occurrences]:
    """The collectives of each owner. `owners` has a number for each context."""
    scan = Scan(part, Query(Selection(), part.store.extensions))
    scan.paths &= collectives.paths(part)
    found = np.concatenate([np.zeros((5, 0), np.int64), *scan.map(_with_steps, ["frame"])], axis=1)
    owner, names = owners[part.path_contexts[found[0]]], collectives.named(part)[found[0]]
    # All ranks launch in the same order, but kernels on different streams may start in another.
    order = np.lexsort((found[1], found[4], found[3], names, owner))
    (paths, starts, durations, steps, issued), owner, names = found[:, order], owner[order], names[order]
    firsts = run_starts(owner, names, steps)
    keys = np.empty(len(order), KEY)
    keys["name"], keys["step"] = names, steps
    keys["nth"] = np.arange(len(order)) - np.repeat(firsts, np.diff(firsts, append=len(order)))
    every = Occurrences(keys.view(PACKED_KEY), starts, durations, paths, issued)
    return {int(number): every.where(owner == number) for number in unique(owner)}


def _with_steps(rows: Rows) -> Ints:
    """A kernel belongs to the step that launched it, however late it runs."""
    issued = rows.issued_ns
    steps = to_numpy(frame_of(rows.part, rows.block.recording, issued), NO_STEP)
    return np.stack([rows.paths, rows.pick(rows.block.start_ns), rows.durations_ns, steps, issued])
