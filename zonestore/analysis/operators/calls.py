"""Finds the call of an operator that each piece of GPU work belongs to, and adds the calls up.

The work is sorted by launcher, and then goes by beside the CPU's row groups. Only the calls that may still get work
are held.
"""

from collections import deque
from contextlib import closing

import numpy as np
import pyarrow as pa

from zonestore.analysis.operators import xla
from zonestore.analysis.operators.arguments import Signature, signatures
from zonestore.analysis.operators.hints import LIST_TYPE_HINTS, Hint
from zonestore.analysis.operators.kernels import Kernels, kernels, passes_name_filters
from zonestore.analysis.operators.models import Family, model_of
from zonestore.analysis.operators.overlaps import SORT_SIZES
from zonestore.analysis.operators.tallies import Tallies, Variant, add_calls
from zonestore.model import conventions
from zonestore.native.arrays import Ints, Mask, group_rows, run_starts, to_numpy
from zonestore.query import _trees
from zonestore.query.autograd import Autograd
from zonestore.query.derived import Derived
from zonestore.query.lookup import Ancestry, groups_with
from zonestore.query.naming import stems
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.runtime.order import Order
from zonestore.runtime.sort import Sorter

_KERNEL_LAUNCH = r"Launch\w*Kernel|EnqueueKernelLaunch"
# Over a call's GPU work. Those with a unit are columns of `Kernels`, and the others are counts.
_SUMS = (
    "zones",
    "own_ns",
    "shared_ns",
    "chosen",
    "chosen_ns",
    "unnamed",
    "unnamed_ns",
    "fingerprint",
    "kernels",
    "launches",
    "flaws",
)
# A call with fewer `kernels` than `launches`, or with `flaws`, is not whole.
_CALL = np.dtype([(name, np.int64) for name in ("id", "path", "signature", "hints", "device", *_SUMS)])


def tally(part: Part, query: Query) -> Tallies:
    tallies: Tallies = {}
    op_above = part.shared(Derived).op_above
    launching = np.zeros(len(op_above), bool)
    may_be_xla = not part.shared(Autograd).operator_paths.any()
    device_of_context, examples = group_rows([part.contexts["device_properties"]])
    devices = part.contexts["device_properties"].take(examples).to_pylist()
    with closing(Sorter(Order("launcher", "launch_path"), SORT_SIZES)) as sorter:
        for rows, work in kernels(part, query, device_of_context):
            stated = xla.operations(rows) if may_be_xla else None
            has_op = op_above[work.launch_path] >= 0
            by_launcher = has_op if stated is None else has_op & ~to_numpy(stated["op"].is_valid())
            if not by_launcher.all():
                others = np.flatnonzero(~by_launcher)
                described = None if stated is None else stated.take(others)
                xla.add_work(tallies, query, work.take(others), described, devices)
            launching[op_above[work.launch_path[by_launcher]]] = True
            sorter.add(work.take(by_launcher).table())
        calls = _Calls(part, query, launching[:-1], devices, tallies)
        for table in sorter.sorted():
            calls.add(Kernels(*map(to_numpy, table.columns)))
        calls.finish()
    return tallies


class _Calls:
    def __init__(self, part: Part, query: Query, launching: Mask, devices: list[str | None], tallies: Tallies) -> None:
        self._part, self._devices, self._tallies = part, devices, tallies
        derived = part.shared(Derived)
        self._op_above = derived.op_above
        # These three are by path. Only those at or above a launching operator are looked at.
        self._names, self._families = np.zeros((2, len(launching)), np.int64)
        self._is_named = np.zeros(len(launching), bool)
        used = np.flatnonzero(_trees.sum_below(part.path_parents, launching) > 0)
        name_of_path, examples = group_rows([derived.operator_names.take(used)])
        names = derived.operator_names.take(used[examples])
        name_stems = stems(names)
        stem_of_name, examples = group_rows([name_stems])
        self._texts: list[str] = name_stems.take(examples).to_pylist()
        families = [model.family if (model := model_of(name or "")) else 0 for name in self._texts]
        self._names[used] = stem_of_name[name_of_path]
        self._families[used] = np.array(families, np.int64)[self._names[used]]
        self._is_named[used] = passes_name_filters(query, names, name_stems)[name_of_path]

        self._modelled_above = part.innermost(self._families > 0)
        self._is_call = launching | (self._families > 0)
        launches = part.cpu_paths(conventions.api_calls) & part.cpu_paths_named(_KERNEL_LAUNCH)
        self._in_launch = part.innermost(launches) >= 0
        # Such as a runtime's call around a driver's.
        self._is_launch = launches & ~self._in_launch[part.path_parents]
        self._is_launch &= self._modelled_above[:-1] >= 0
        self._is_call[self._op_above[:-1][self._is_launch]] = True
        self._has_arguments = part.shared(Autograd).operator_paths

        self._groups = deque(groups_with(part, self._is_call | self._is_launch))
        self._signatures = {Signature(): 0}
        self._hold(np.zeros(0, _CALL))

    def add(self, work: Kernels) -> None:
        """In order of launcher."""
        groups = self._part.store.first_ids.searchsorted(work.launcher, "right") - 1
        firsts = run_starts(groups).tolist()
        for first, end in zip(firsts, [*firsts[1:], len(groups)], strict=True):
            self._read_up_to(int(groups[first]))
            self._add(work.take(slice(first, end)))

    def finish(self) -> None:
        self._read_up_to(len(self._part.store.first_ids))
        self._settle(np.ones(len(self._held), bool))

    def _hold(self, calls: np.ndarray) -> None:
        self._held = calls
        self._ancestry = Ancestry(self._part, calls["id"], calls["path"])

    def _add(self, work: Kernels) -> None:
        calls, at = self._held, self._ancestry.find(work.launcher, self._op_above[work.launch_path])
        sums = {
            "zones": 1,
            "own_ns": np.maximum(work.own_ns, 0),
            "shared_ns": work.shared_ns,
            "chosen": work.chosen_ns >= 0,
            "chosen_ns": np.maximum(work.chosen_ns, 0),
            "unnamed": work.unnamed_ns >= 0,
            "unnamed_ns": np.maximum(work.unnamed_ns, 0),
            "fingerprint": work.fingerprint,
            "kernels": (work.fingerprint > 0) | self._in_launch[work.launch_path],
            "flaws": work.own_ns < 0,
        }
        for name, values in sums.items():
            np.add.at(calls[name], at, np.asarray(values, np.int64))
        np.bitwise_or.at(calls["hints"], at, work.hints)
        calls["device"][at] = work.device

    def _read_up_to(self, last_group: int) -> None:
        while self._groups and self._groups[0] <= last_group:
            self._settle(self._have_ended())
            block = self._part.blocks[self._groups.popleft()]
            rows = np.flatnonzero(self._is_call[block.path])
            new = np.zeros(len(rows), _CALL)
            new["id"], new["path"], new["flaws"] = block.first_id + rows, block.path[rows], block.duration_ns[rows] < 0
            if (described := self._has_arguments[new["path"]]).any():
                names = self._part.path_column("name").take(new["path"][described])
                new["signature"][described] = self._numbered(
                    signatures(block.column("args").take(rows[described]), names)
                )
            self._hold(np.concatenate([self._held, new]))
            rows = np.flatnonzero(self._is_launch[block.path])
            launchers = self._ancestry.find(block.first_id + rows, self._op_above[block.path[rows]])
            np.add.at(self._held["launches"], launchers, 1)

    def _numbered(self, columns: list[pa.Array]) -> Ints:
        of_row, firsts = group_rows(columns)
        distinct = map(Signature._make, zip(*(column.take(firsts).to_pylist() for column in columns), strict=True))
        return np.array([self._signatures.setdefault(one, len(self._signatures)) for one in distinct])[of_row]

    def _parents(self) -> Ints:
        """For each call, the innermost call with a model that holds it, or -1."""
        calls = self._held
        holders = self._modelled_above[self._part.path_parents[calls["path"]]]
        return self._ancestry.find(calls["id"], holders).astype(np.int32)

    def _have_ended(self) -> Mask:
        """A call has ended once a later one has its path. One that a model's call holds stays with that."""
        calls, parents = self._held, self._parents()
        roots = _trees.innermost(parents, (parents < 0).view(np.uint8))[:-1]
        last = self._ancestry.find(np.full(len(calls), self._part.zone_count - 1), calls["path"])
        return last[roots] != roots

    def _owners(self) -> tuple[Ints, Mask]:
        """For each call, the one that its work counts for; and which calls only pass their work on.

        The owner is the outermost call with a model that does not pass its work on, or else the call itself.
        """
        calls, parents = self._held, self._parents()
        families = self._families[calls["path"]]
        has_work = _trees.sum_below(parents, calls["zones"] > 0) > 0
        passes_on = np.zeros(len(calls), bool)
        for family in Family:
            working = has_work & (families == family)
            passes_on |= working & (_trees.sum_below(parents, working) > 1)
        does_work = (families > 0) & ~passes_on
        outermost = does_work & (_trees.sum_above(parents, does_work) == 1)
        owners = _trees.innermost(parents, outermost.view(np.uint8))[:-1]
        return np.where(owners >= 0, owners, np.arange(len(calls))), passes_on

    def _settle(self, ended: Mask) -> None:
        held, (owners, passes_on) = self._held, self._owners()
        calls, steps = held.copy(), np.flatnonzero(ended & (owners != np.arange(len(held))))
        for name in _SUMS:
            np.add.at(calls[name], owners[steps], held[name][steps])
        np.bitwise_or.at(calls["hints"], owners[steps], held["hints"][steps])
        working = steps[held["zones"][steps] > 0]
        calls["device"][owners[working]] = held["device"][working]
        computes = ~np.isin(self._families[calls["path"]], (0, Family.COPY, Family.FILL))
        calls["flaws"] += passes_on | (calls["kernels"] < np.maximum(calls["launches"], computes))
        calls["zones"][steps] = 0
        self._tally(calls[ended & (calls["zones"] > 0)])
        self._hold(held[~ended])

    def _tally(self, calls: np.ndarray) -> None:
        names, signatures = self._names[calls["path"]], list(self._signatures)
        is_named = self._is_named[calls["path"]]
        is_chosen = np.where(is_named, calls["unnamed"], calls["chosen"]) > 0
        chosen_ns = np.where(is_named, calls["unnamed_ns"], calls["chosen_ns"])
        # Without a model, the other hints and the number of kernels would only split the sums.
        has_model = self._families[calls["path"]] > 0
        hints = np.where(has_model, calls["hints"], calls["hints"] & (Hint.GRAPH | LIST_TYPE_HINTS))
        keys = [names, calls["signature"], hints, calls["device"], calls["kernels"] * has_model]

        def variants(rows: Ints) -> list[Variant]:
            return [
                Variant(self._texts[name], signatures[signature], hint, self._devices[device], kernels=count)
                for name, signature, hint, device, count in zip(*(key[rows].tolist() for key in keys), strict=True)
            ]

        add_calls(
            self._tallies,
            keys,
            variants,
            chosen_ns=np.where(is_chosen, chosen_ns, -1),
            own_ns=calls["own_ns"],
            shared_ns=calls["shared_ns"],
            is_whole=calls["flaws"] == 0,
            fingerprint=calls["fingerprint"],
        )
