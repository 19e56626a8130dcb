"""The columns that say which code a zone belongs to. A GPU zone takes them from its launcher."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.model import conventions
from zonestore.model.conventions import matching
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, contiguous, to_arrow, to_numpy
from zonestore.query.autograd import Autograd
from zonestore.query.part import Coded, Part
from zonestore.query.phases import phase_paths

_MODULE = "nn.Module: "
# What `emit_nvtx` appends to an operator's name.
_OPERATOR_DETAILS = r", (?:stashed seq|seq|op_id|sizes|input_op_ids) = .*"
# XLA names an operation by its scopes, as in `jit(step)/encoder/dot_general`.
_XLA_SCOPE = r'"(?:tf_op|name)":"(?P<scope>[^"\\]+)/[^"/]*"'
_DIRECTIONS = pa.array(["forward", "backward"], TEXT)


class Derived:
    """Get it with `part.shared(Derived)`. Each column takes CPU zones as their ids and paths, which are -1 for none."""

    def __init__(self, part: Part) -> None:
        self._part = part
        self._autograd = part.shared(Autograd)

    def op(self, _: Ints, paths: Ints) -> pa.Array:
        return _values(self.operator_names, self.op_above[paths])

    def shape(self, ids: Ints, paths: Ints) -> pa.Array:
        autograd, ops = self._autograd, self.op_above[paths]
        ops = np.where(np.append(autograd.operator_paths, False)[ops], ops, -1)
        if ops.max(initial=-1) < 0:
            return pa.nulls(len(ids), TEXT)
        shapes = autograd.operators.shapes
        return shapes.take(autograd.operators.ancestry.find(ids, ops) % len(shapes)).cast(TEXT)

    def module(self, ids: Ints, paths: Ints) -> pa.Array:
        above, nodes = self._module_above, self._autograd.node_above[paths]
        # A checkpoint runs its modules again within a backward node. A path is numbered after those above it.
        again = np.where((nodes >= 0) & (above[paths] > nodes), above[paths], -1)
        found = np.where(again >= 0, again, self._on_stack(above, ids, paths))
        return pc.utf8_slice_codeunits(_values(self._part.path_column("name"), found), len(_MODULE))

    def source_line(self, ids: Ints, paths: Ints) -> pa.Array:
        return _values(self._part.path_column("location"), self._on_stack(self._own_code_above, ids, paths))

    def phase(self, ids: Ints, paths: Ints) -> pa.Array:
        of_caller = self._phase_above[self._autograd.callers(ids, paths)]
        return _values(self._part.path_column("name"), np.where(of_caller >= 0, of_caller, self._phase_above[paths]))

    def direction(self, ids: Ints, paths: Ints) -> pa.Array:
        autograd = self._autograd
        if autograd.node_above.max() < 0:
            return pa.nulls(len(ids), TEXT)
        backward = (autograd.node_above[paths] >= 0) | np.append(autograd.thread_paths, False)[paths]
        forward = (self._module_above[paths] >= 0) | autograd.is_recorded(ids, paths)
        return _DIRECTIONS.take(to_arrow(backward.view(np.int8), backward | forward))

    def _on_stack(self, above: Ints, ids: Ints, paths: Ints) -> Ints:
        """The innermost such path of the forward operator, or else of the zone, or else of the thread it works for."""
        found = np.full(len(ids), -1, np.int64)
        stacks: list[Callable[[Ints, Ints], Ints]] = [
            self._autograd.forward_paths,
            lambda _, own: own,
            self._autograd.callers,
        ]
        for stack in stacks if above.max() >= 0 else ():
            found = np.where(found >= 0, found, above[stack(ids, paths)])
        return found

    @cached_property
    def op_above(self) -> Ints:
        """For each path, that of its `op`."""
        part = self._part
        ops = part.cpu_paths(lambda labels: ~conventions.api_calls(labels) & ~conventions.python_frames(labels))
        return part.innermost(ops & ~part.paths_with("role", "profiler"))

    @cached_property
    def operator_names(self) -> Coded:
        names = self._part.path_column("name")
        return Coded(names.codes, pc.replace_substring_regex(names.values, _OPERATOR_DETAILS, ""))

    @cached_property
    def _module_above(self) -> Ints:
        return self._part.innermost(
            self._part.cpu_paths(lambda labels: to_numpy(pc.starts_with(labels["name"], _MODULE)))
        )

    @cached_property
    def _own_code_above(self) -> Ints:
        own = self._part.cpu_paths(lambda labels: matching(labels, "file", ".") & ~conventions.in_library(labels))
        return self._part.innermost(own & ~self._part.paths_with("role", "profiler"))

    @cached_property
    def _phase_above(self) -> Ints:
        return phase_paths(self._part)


def xla_scopes(args: pa.Array) -> pa.Array:
    """The scope in the arguments of XLA's kernels, and null for all other zones."""
    own = pc.if_else(pc.match_substring_regex(args, '"(?:hlo_op|tf_op)":'), args, pa.scalar(None, TEXT))
    return contiguous(pc.struct_field(pc.extract_regex(own, _XLA_SCOPE), 0))


def _values(column: Coded, paths: Ints) -> pa.Array:
    return column.values.take(to_arrow(column.codes[paths], paths >= 0))
