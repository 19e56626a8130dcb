"""What PyTorch's autograd adds to a stack: the thread that it works for, and a backward operator's forward code."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.model import conventions
from zonestore.model.conventions import matching
from zonestore.model.times import LATEST, NO_START, OPEN
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, Mask, contiguous, extracted, to_numpy
from zonestore.query import _trees
from zonestore.query.lookup import Ancestry, gather, groups_with
from zonestore.query.part import Part
from zonestore.runtime.pool import ordered_map

_EVALUATION = r"^autograd::engine::evaluate_function"
# Before PyTorch 1.10, a node of the backward graph had no such zone around it.
_NODE = r"(?:Backward\d*|AccumulateGrad)(?:$|, )"
_BACKWARD_CALL = r"(?i)backward(?:_pass|_step)?\b"
_THREAD_NAME = "pt_autograd"
_SHARE_OF_ITS_THREAD = 0.9
# In the arguments, or in the name that `emit_nvtx` gives.
_SEQUENCE_NUMBER = r'(?:"Sequence number":|, seq =) ?(?P<value>\d{1,18})'


class Operators(NamedTuple):
    """Every operator of a part, in order of id."""

    ids: Ints
    paths: Ints
    starts_ns: Ints
    # -1 for one that autograd did not see.
    sequence_numbers: Ints
    shapes: pa.DictionaryArray
    ancestry: Ancestry


class Autograd:
    """Get it with `part.shared(Autograd)`. It takes CPU zones as their ids and paths, which are -1 for no zone."""

    def __init__(self, part: Part) -> None:
        self._part = part
        self._lanes = part.store.array("paths", "lane_id")

    @cached_property
    def operator_paths(self) -> Mask:
        def is_operator(labels: pa.Table) -> Mask:
            return conventions.operators(labels) | matching(labels, "name", f"^aten::|{_EVALUATION}")

        return self._part.cpu_paths(is_operator)

    @cached_property
    def node_above(self) -> Ints:
        """For each path, the innermost backward node at or above it."""
        part = self._part
        evaluations = part.cpu_paths_named(_EVALUATION)
        nodes = part.cpu_paths_named(_NODE) & self.operator_paths
        return part.innermost(evaluations | (nodes & ~np.append(evaluations, False)[part.path_parents]))

    @cached_property
    def thread_paths(self) -> Mask:
        """The paths of autograd's own threads."""
        part, lanes = self._part, self._lanes
        tracks = part.path_column("track")
        named = to_numpy(pc.match_substring(tracks.values, _THREAD_NAME))[tracks.codes] & ~part.path_on_gpu
        times = part.store.array("totals", "total_ns") * (part.path_parents < 0)
        in_nodes = np.bincount(lanes, times * (self.node_above[:-1] >= 0))
        return named | ((in_nodes > 0) & (in_nodes >= _SHARE_OF_ITS_THREAD * np.bincount(lanes, times)))[lanes]

    @cached_property
    def caller_paths(self) -> Mask:
        """The paths that an autograd thread may hang under."""
        return self.caller_scores > 0

    def callers(self, ids: Ints, paths: Ints) -> Ints:
        """For zones of an autograd thread, the path of the zone that it worked for meanwhile; else -1."""
        if not self.thread_paths.any():
            return np.full(len(ids), -1, np.int64)
        roots, found, root_above = self._roots
        return found[roots.find(ids, root_above[paths])]

    def forward_paths(self, ids: Ints, paths: Ints) -> Ints:
        """For zones in a backward node, the path of its forward operator; else -1."""
        if self.node_above.max() < 0:
            return np.full(len(ids), -1, np.int64)
        return self._forward_of_nodes[self.operators.ancestry.find(ids, self.node_above[paths])]

    def is_recorded(self, ids: Ints, paths: Ints) -> Mask:
        """Whether zones are, or lie in, an operator that autograd recorded for the backward pass."""
        return self._recorded[self.operators.ancestry.find(ids, self._operator_above[paths])]

    @cached_property
    def operators(self) -> Operators:
        part = self._part

        def read(group: int) -> tuple[Ints, pa.Array]:
            block = part.blocks[group]
            rows = np.flatnonzero(self.operator_paths[block.path])
            texts = block.column("args").take(rows), part.path_column("name").take(block.path[rows])
            numbers = to_numpy(extracted(_SEQUENCE_NUMBER, *texts).cast(pa.int64()), -1)
            shapes = conventions.operator_shapes(*texts).dictionary_encode()
            return np.stack([block.first_id + rows, block.path[rows], block.start_ns[rows], numbers]), shapes

        pieces = list(ordered_map(read, groups_with(part, self.operator_paths)))
        ids, paths, starts, numbers = np.hstack([np.empty((4, 0), np.int64), *(piece[0] for piece in pieces)])
        # The last is that of no operator.
        shapes = pa.chunked_array([*(piece[1] for piece in pieces), pa.nulls(1, TEXT).dictionary_encode()])
        return Operators(ids, paths, starts, numbers, contiguous(shapes), Ancestry(part, ids, paths))

    @cached_property
    def _operator_above(self) -> Ints:
        return self._part.innermost(self.operator_paths)

    @cached_property
    def _recorded(self) -> Mask:
        operators = self.operators
        parents = operators.ancestry.find(operators.ids, self._operator_above[self._part.path_parents[operators.paths]])
        marked = (operators.sequence_numbers >= 0) | np.isin(
            operators.ids, self._part.store.array("flows", "source_id")
        )
        return np.append(_trees.sum_above(parents.astype(np.int32), marked) > 0, False)

    @cached_property
    def _forward_of_nodes(self) -> Ints:
        """By operator, and last for none. A flow leads to a node from its forward operator, or a number joins them."""
        part, operators = self._part, self.operators
        nodes = np.flatnonzero(self.node_above[operators.paths] == operators.paths)
        found = np.full(len(operators.ids) + 1, -1, np.int64)
        found[nodes] = self._by_sequence_number(nodes)
        sources, targets = (part.store.array("flows", name) for name in ("source_id", "target_id"))
        led_to = operators.ancestry.find(targets, self.node_above[gather(part, targets, "path")[0]])
        found[led_to[led_to >= 0]] = gather(part, sources[led_to >= 0], "path")[0]

        # A parameter's gradient is stored as soon as it is complete, so the node before computed it for its user.
        paths = operators.paths[nodes]
        stores = part.cpu_paths_named("AccumulateGrad")[paths]
        before = np.maximum.accumulate(np.where(stores, 0, np.arange(len(nodes))))
        inherits = stores & (self._lanes[paths[before]] == self._lanes[paths])
        found[nodes[inherits]] = found[nodes[before[inherits]]]
        return found

    def _by_sequence_number(self, nodes: Ints) -> Ints:
        """Operators share a number until one of them makes a node, so that one is the last to start."""
        operators = self.operators
        forward = np.flatnonzero((operators.sequence_numbers >= 0) & (self.node_above[operators.paths] < 0))
        both = np.concatenate([forward, nodes])
        numbers, contexts = operators.sequence_numbers[both], self._part.path_contexts[operators.paths[both]]
        order = np.lexsort((operators.starts_ns[both], numbers, contexts))
        last = order[np.maximum.accumulate(np.where(order < len(forward), np.arange(len(order)), 0))]
        joined = (last < len(forward)) & (numbers[last] == numbers[order]) & (contexts[last] == contexts[order])
        found = np.empty(len(both), np.int64)
        found[order] = np.where(joined, operators.paths[both[last]], -1)
        return found[len(forward) :]

    @cached_property
    def caller_scores(self) -> Ints:
        """2 in a zone named for the backward pass, plus 1 on the thread of its process that runs the model."""
        part, lanes = self._part, self._lanes
        others = np.isin(part.path_contexts, part.path_contexts[self.thread_paths]) & ~self.thread_paths
        if not others.any():
            return np.zeros(len(lanes), np.int64)
        steps, ranges = part.cpu_paths(conventions.steps), part.cpu_paths(conventions.marked_ranges)
        weights = part.store.array("totals", "count") * (self.operator_paths | ranges) + steps * part.zone_count
        scores = np.bincount(lanes, weights * others)[lanes]
        best = np.zeros(part.contexts.num_rows)
        np.maximum.at(best, part.path_contexts, scores)
        named = part.innermost(part.cpu_paths_named(_BACKWARD_CALL))[:-1] >= 0
        return (2 * named + ((scores > 0) & (scores == best[part.path_contexts]))) * others

    @cached_property
    def _roots(self) -> tuple[Ancestry, Ints, Ints]:
        """The outermost zones of autograd's threads; the path of each one's caller; and for each path, its root."""
        part = self._part
        root_paths = self.thread_paths & (part.path_parents < 0)
        roots = np.hstack([np.empty((4, 0), np.int64), *map(self._spans(root_paths), groups_with(part, root_paths))])
        ids, paths, starts, ends = roots[:, np.argsort(roots[2], kind="stable")]
        found, scores = np.full(len(ids) + 1, -1, np.int64), np.zeros(len(ids), np.int64)
        for _, own_paths, own_starts, own_ends in ordered_map(
            self._spans(self.caller_paths), groups_with(part, self.caller_paths)
        ):
            firsts = starts.searchsorted(own_starts)
            counts = starts.searchsorted(own_ends) - firsts
            held = np.arange(counts.sum()) + np.repeat(firsts - np.cumsum(counts) + counts, counts)
            holders = own_paths.repeat(counts)
            # The threads' clocks may differ a little, so it is enough that a zone lasts to the middle of the other.
            fits = (starts[held] // 2 + ends[held] // 2 <= own_ends.repeat(counts)) | (ends[held] == LATEST)
            fits &= part.path_contexts[holders] == part.path_contexts[paths[held]]
            np.maximum.at(scores, held[fits], self.caller_scores[holders[fits]])
            fits &= self.caller_scores[holders] == scores[held]
            # The innermost is assigned last.
            found[held[fits]] = holders[fits]
        return Ancestry(part, ids, paths), found, part.innermost(root_paths)

    def _spans(self, paths: Mask) -> Callable[[int], Ints]:
        def read(group: int) -> Ints:
            """The id, path, start and end of the zones on these paths, as four rows."""
            block = self._part.blocks[group]
            rows = np.flatnonzero(paths[block.path] & (block.start_ns != NO_START))
            starts, durations = block.start_ns[rows], block.duration_ns[rows]
            ends = np.where(durations == OPEN, LATEST, starts + np.maximum(durations, 0))
            return np.stack([block.first_id + rows, block.path[rows], starts, ends])

        return read
