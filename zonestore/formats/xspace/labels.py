"""What a plane's event metadata gives its zones: their labels, with the arguments that they share."""

from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats import xla
from zonestore.formats.apis import declare_calls
from zonestore.formats.xspace.batches import Batch
from zonestore.ingest import Ingest
from zonestore.ingest.roles import activities_of, roles_of
from zonestore.model.zone_event import API, TEXT
from zonestore.native.arrays import Ints, Mask, group_rows, to_arrow, to_numpy, unique


class Labels:
    def __init__(self, ingest: Ingest) -> None:
        self._ingest = ingest
        # A row for each entry of the event metadata.
        self.names = self._categories = self._args = pa.array([], TEXT)
        # By sort of line: for each entry its label without arguments, and its label with them, or -1.
        self._ids: defaultdict[xla.Line, Ints] = defaultdict(lambda: np.zeros(0, np.int32))
        # Of each of those, the first that is the same. TensorFlow displays thousands of nodes as `MatMul`.
        self._first_alike: Ints = np.zeros(0, np.int32)

    def add(self, batch: Batch) -> None:
        if len(batch.names):
            unquoted = pc.utf8_slice_codeunits(self._ingest.text(batch.categories), 1, -1)
            self.names = pa.concat_arrays([self.names, self._ingest.text(batch.names)])
            self._categories = pa.concat_arrays([self._categories, unquoted])
            self._args = pa.concat_arrays([self._args, self._ingest.text(batch.shared_args)])
            groups, firsts = group_rows([self.names, self._categories])
            self._first_alike = np.column_stack([2 * firsts[groups], 2 * np.arange(len(groups)) + 1]).ravel()

    def of_zones(self, batch: Batch) -> Ints:
        held, keys = batch.held, self._first_alike.take(2 * batch.zones.metadata + batch.zones.shares)
        if lacking := 2 * len(self.names) - len(self._ids[held]):
            self._ids[held] = np.append(self._ids[held], np.full(lacking, -1, np.int32))
        ids = self._ids[held]
        if (found := ids.take(keys)).min() >= 0:
            return found
        new = unique(keys[found < 0])
        rows, shares = np.divmod(new, 2)
        names, categories = self.names.take(rows), self._categories.take(rows)
        columns = _of_device(names, categories, held) if held.on_device else self._of_host(names)
        args = self._args.take(to_arrow(rows, shares > 0)) if shares.any() else None
        first = self._ingest.add_labels(names, args, category=categories, leaf=not held.nests, **columns)
        ids[new] = first + np.arange(len(new))
        return ids.take(keys)

    def _of_host(self, names: pa.Array) -> dict[str, pa.Array]:
        kinds = _first_of({kind: _matches(pattern, names) for kind, pattern in xla.API_CALLS.items()})
        # A graph's launch is named like `cuGraphLaunch (CudaGraph:4)`.
        operations = pc.if_else(kinds.is_valid(), pc.replace_substring_regex(names, r" \(.*", ""), None)
        if kinds.null_count < len(kinds):
            self._ingest.declare_shared(API, "cpu")
            declare_calls(self._ingest, kinds, operations)
        frames = pc.extract_regex(names, xla.PYTHON_FRAME)
        return {
            "role": pc.if_else(_matches(xla.OVERHEAD_EVENTS, names), "profiler", roles_of(names)),
            "api_kind": kinds,
            "operation": operations,
            **{name: pc.struct_field(frames, name) for name in ("file", "line", "function")},
        }


def _of_device(names: pa.Array, categories: pa.Array, held: xla.Line) -> dict[str, pa.Array]:
    if held.role != "work":
        return {"role": pa.repeat(held.role, len(names))}
    if held != xla.OPERATIONS:
        return {"activity": activities_of(names)}
    stated = {name: _matches(pattern, names, categories) for name, pattern in xla.OPERATION_ACTIVITIES.items()}
    activities = pc.coalesce(_first_of(stated), activities_of(names))
    is_work = ~_matches(xla.CONTROL_FLOW, pc.coalesce(categories, names))
    return {"role": pc.if_else(is_work, "work", "annotation"), "activity": pc.if_else(is_work, activities, None)}


def _matches(pattern: str, *columns: pa.Array) -> Mask:
    return np.logical_or.reduce([to_numpy(pc.match_substring_regex(texts, pattern)) for texts in columns])


def _first_of(choices: dict[str, Mask]) -> pa.Array:
    """For each row the first text whose mask has it, or null."""
    return pa.array([*choices, None], TEXT).take(np.select(list(choices.values()), range(len(choices)), len(choices)))
