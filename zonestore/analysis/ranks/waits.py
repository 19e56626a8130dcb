"""Which zones are those in which a rank waits for others."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.analysis.suggestions import why_nothing
from zonestore.model import conventions
from zonestore.model.communication import POINT_TO_POINT, SYMMETRIC, named_like
from zonestore.model.conventions import matching
from zonestore.model.errors import QueryError
from zonestore.model.times import OPEN
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, Mask, group_rows, to_numpy
from zonestore.query import _trees
from zonestore.query.dataset import Dataset
from zonestore.query.part import Part
from zonestore.query.selection import Selection

# The calls of these libraries last until they are done.
_BLOCKING = r"^(?:P?MPI_|gloo:|mpi:)"
# These only start the communication, and return at once.
_STARTING = r"^(?:c10d::|_?c10d_functional::|[nrxh]ccl[:A-Z]|P?MPI_I[a-z]|record_param_comms$)"
# Outside such a library, `gather` or `reduce` is more likely arithmetic, and `wait` a lock.
_ONLY_IN_LIBRARY = r"^(?:P?MPI_|gloo:|mpi:)(?:reduce|gatherv?|scatterv?|wait\w*|m?probe)$"
_MESSAGES = ("sendrecv", "send", "recv")
_NOTHING_BUT_THE_NAME = r"(?i)^(?:barrier|all.?(?:reduce|gather|to.?all)|reduce.?scatter|broadcast)$"
_NEVER = r"^aten::|^P?MPI_\w+_init$"


@dataclass(frozen=True)
class Named:
    """Zones that the user says end together."""

    names: tuple[str, ...]
    on_gpu: bool

    def paths(self, part: Part) -> Mask:
        column = part.path_column("name")
        named = to_numpy(pc.is_in(column.values, pa.array(self.names, TEXT)))[column.codes]
        return named & (part.path_on_gpu == self.on_gpu) & part.path_timed


def find_named(dataset: Dataset, name: str) -> Named:
    """The zones of this name, or else those with it in their name.

    They are those of a GPU, because the call that launches one returns at once, unless more recordings have them
    on the CPU.
    """
    if name == "":
        raise QueryError("the name of the zones that end together is empty")
    recordings = list(chain.from_iterable(dataset.each(_names_by_recording, name)))
    if not recordings:
        reason = why_nothing(dataset, Selection().having("name", "in", (name,))).removeprefix("no zone matches: ")
        raise QueryError(f"{dataset.name}: no zone with a duration has {name!r} in its name: {reason}")
    having = Counter(sort for found in recordings for sort in {(own == name, on_gpu) for own, on_gpu in found})
    is_exact, on_gpu = max(having, key=lambda sort: (sort[0], having[sort], sort[1]))
    names = {own for found in recordings for own, gpu in found if (own == name, gpu) == (is_exact, on_gpu)}
    return Named(tuple(sorted(names)), on_gpu)


def _names_by_recording(part: Part, name: str) -> list[set[tuple[str, bool]]]:
    names = part.path_column("name")
    paths = np.flatnonzero(to_numpy(pc.match_substring(names.values, name), False)[names.codes] & part.path_timed)
    paths = paths[group_rows([names.codes[paths], part.path_contexts[paths]])[1]]
    recordings = part.store.array("contexts", "recording")[part.path_contexts[paths]].tolist()
    found: dict[int, set[tuple[str, bool]]] = {}
    for recording, own, gpu in zip(recordings, names.take(paths).to_pylist(), part.path_on_gpu[paths], strict=True):
        found.setdefault(recording, set()).add((own, bool(gpu)))
    return list(found.values())


class Waits:
    """Masks of a part's paths. Get it with `part.shared(Waits)`."""

    def __init__(self, part: Part) -> None:
        self._part = part
        self.kernels = part.paths_with("kernel_class", "collective") & part.path_timed
        pattern = part.placement.reading.communication
        self._added = part.cpu_paths_named(pattern) if pattern else np.zeros_like(self.kernels)
        usual = f"{named_like(*SYMMETRIC, *_MESSAGES, 'broadcast')}|{_ONLY_IN_LIBRARY}"
        # The CPU zones that are named like a collective, a send or a receive. None is a rank's own work.
        self.named_alike = (part.cpu_paths_named(usual) & ~part.cpu_paths_named(_NEVER)) | self._added
        self.named_alike &= part.path_timed

    @cached_property
    def blocking(self) -> Mask:
        """The CPU zones that are known to last until their communication is done."""
        return self.named_alike & (self._part.cpu_paths_named(_BLOCKING) & ~self.starting | self._added)

    @cached_property
    def surest(self) -> Mask:
        """Kernels and blocking calls. A mere name, such as `barrier`, counts only on a rank that has none of those."""
        real = self.kernels | self.blocking
        is_rank = self._part.contexts["rank"].null_count < self._part.contexts.num_rows
        return self.cpu_calls(np.zeros(0, np.int32)) if is_rank and not real.any() else real

    @cached_property
    def starting(self) -> Mask:
        return self._part.cpu_paths_named(_STARTING)

    def cpu_calls(self, launchers: Ints) -> Mask:
        """Of zones within each other, the one that does the waiting. `launchers` are the paths of the kernels'."""
        part, alike = self._part, self.named_alike
        if not alike.any():
            return alike
        frames, starting = part.cpu_paths(conventions.python_frames), self.starting
        blocking = self.blocking
        launching = np.isin(np.arange(len(alike)), launchers)
        others = alike & (self._below(alike) == 1) & ~self.within(blocking)
        if (real := self.kernels | blocking).any():
            # Beside real collectives, a zone such as `AllReduceBackward` belongs to the code around them.
            passing = matching(part.labels, "name", named_like(*POINT_TO_POINT))[part.store.array("paths", "label_id")]
            plain = part.cpu_paths_named(_NOTHING_BUT_THE_NAME) | (passing & ~(starting & (real & passing).any()))
            plain |= ~starting & ~(self.kernels | (blocking & ~passing)).any()
            others &= plain & ~frames & ~self.on_threads_of_their_own()
        elif (others & ~frames).any():
            others &= ~frames
        # Gloo's sends can outlast their callers, so a zone within one is a call of its own.
        holding = blocking & ~part.cpu_paths_named("^gloo:")
        outermost = blocking & (_trees.sum_above(part.path_parents, holding) == holding)
        return (outermost | others) & ~self.around(launching)

    def unfinished(self) -> Mask:
        """The collectives that began and never ended."""
        labels = self._part.store.array("paths", "label_id")
        are_open = self._part.store.array("paths", "ending") == OPEN
        return (
            are_open & matching(self._part.labels, "name", named_like(*SYMMETRIC))[labels]
            if are_open.any()
            else are_open
        )

    def not_own(self) -> Mask:
        """Communication, and what a thread does within it unless that is compute."""
        innermost = self.named_alike & (self._below(self.named_alike) == 1)
        return self.kernels | self.named_alike | (self.within(innermost) & ~self.compute())

    def within(self, paths: Mask) -> Mask:
        """These and all below them."""
        return _trees.sum_above(self._part.path_parents, paths) > 0

    def around(self, paths: Mask) -> Mask:
        """These and all above them."""
        return self._below(paths) > 0

    def compute(self) -> Mask:
        """The work that can hide communication.

        That is kernels, or else PyTorch's operators, or else any work where the calls have threads of their own.
        """
        part, work = self._part, self._part.path_counted & self._part.path_timed & ~self.around(self.named_alike)
        for paths in (part.paths_with("activity", "compute") & part.path_on_gpu, part.cpu_paths_named("^aten::")):
            if (paths := paths & work & ~self.kernels).any():
                return paths
        have_threads = self.named_alike.any() and self.on_threads_of_their_own()[self.named_alike].all()
        return work & have_threads & ~part.cpu_paths(conventions.python_frames) & (self._below(work) == 1)

    def _below(self, paths: Mask) -> Ints:
        return _trees.sum_below(self._part.path_parents, paths)

    def on_threads_of_their_own(self) -> Mask:
        """The paths of threads that do nothing but communicate."""
        lanes = self._part.store.array("paths", "lane_id")
        return np.bincount(lanes, ~self.named_alike)[lanes] == 0
