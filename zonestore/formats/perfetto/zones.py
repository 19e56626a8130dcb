"""Holds the rows of slice events until the file is read, and then hands them to the import as zones."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zonestore.formats.perfetto import _timeline, records
from zonestore.formats.perfetto.clocks import Clocks
from zonestore.formats.perfetto.places import Places
from zonestore.formats.perfetto.records import RowKind, Work
from zonestore.ingest import Ingest
from zonestore.model.times import LOST
from zonestore.native._hashing import hash_rows
from zonestore.native.arrays import Ints, Mask, contiguous, run_starts, to_arrow, to_numpy
from zonestore.runtime.pool import ordered_map
from zonestore.runtime.spill import Spill, Spilled

_MEMORY_BYTES = 8 << 20


@dataclass(frozen=True)
class _Known:
    """What only the whole file tells. `in_order` and `local_keys` go by place, and `unpaired` lists rows."""

    places: Places
    in_order: Mask
    local_keys: Ints
    unpaired: Ints
    label_names: Ints
    first_label: int
    final_args: Callable[[pa.Array], pa.Array]


class _Batch(NamedTuple):
    # The number of its first row.
    first: int
    rows: Spilled
    extras: Spilled


class Zones:
    """A clock snapshot or a descriptor may come after the events that need it, so no row is final before the end."""

    def __init__(self, ingest: Ingest, slices: Any) -> None:
        self._ingest = ingest
        self._slices = slices
        self._spill = Spill(_MEMORY_BYTES)
        self._batches: deque[_Batch] = deque()
        # How many begins and how many ends each place has had, where they come in turn.
        self._turns = np.zeros(0, np.int64)

    def set_aside(self) -> None:
        slices = self._slices
        if not slices.rows.size:
            return
        rows = pa.table({"bytes": slices.rows.take(np.uint8)})
        has_args, has_links = slices.sizes()
        args, links = slices.args.take(empty_is_null=True), slices.links.take()
        extras = ({"args": self._ingest.text(args)} if has_args else {}) | ({"link": links} if has_links else {})
        extras["row"] = slices.extra_rows.take(np.int64)
        first = slices.count - len(rows) // records.ROW.itemsize
        self._batches.append(_Batch(first, self._spill.put(rows), self._spill.put(pa.table(extras))))

    def finish(
        self,
        clocks: Clocks,
        places: Places,
        facts: NDArray[Any],
        label_names: Ints,
        first_label: int,
        final_args: Callable[[pa.Array], pa.Array],
    ) -> None:
        """`label_names` has each label's name as a number, 0 for the empty one."""
        known = _Known(
            places,
            in_order=~(self._disordered(clocks, places.stacks, facts)[places.stacks] | places.in_turn),
            local_keys=np.where(facts["work"] == Work.LOCAL_ASYNC, places.processes, 0),
            unpaired=np.sort(self._slices.unpaired.copy(np.int64)),
            label_names=np.append(label_names, np.int32(0)),
            first_label=first_label,
            final_args=final_args,
        )
        self._turns = np.zeros(2 * len(facts), np.int64)
        with closing(ordered_map(partial(self._resolved, clocks, known), _emptying(self._batches))) as resolved:
            for zones, rows, columns in resolved:
                self._ingest.add_zones(**zones)
                if len(rows):
                    self._add_others(rows, columns, known)

    def close(self) -> None:
        self._spill.close()

    def _disordered(self, clocks: Clocks, stacks: Ints, facts: NDArray[Any]) -> Mask:
        """The stacks whose begins and ends cannot be paired in file order."""
        # The parser pairs each uuid of a thread on its own.
        disordered = np.bincount(stacks[facts["has_edges"] != 0], minlength=len(stacks)) > 1
        disordered[stacks[facts["needs_sorting"] != 0]] = True
        latest = np.full(len(stacks), np.iinfo(np.int64).min)

        def spans(batch: _Batch) -> tuple[Ints, Ints, Mask]:
            rows = _rows(batch.rows)
            return _timeline.spans(rows, clocks.convert(rows["time"], rows["clock"]), stacks)

        for firsts, lasts, within in ordered_map(spans, self._batches):
            disordered |= within | (firsts < latest)
            latest = np.maximum(latest, lasts)
        return disordered

    def _resolved(
        self, clocks: Clocks, known: _Known, batch: _Batch
    ) -> tuple[dict[str, Any], NDArray[Any], dict[str, Any]]:
        """The columns of the zones that are plain, and the other rows with theirs."""
        rows, table = _rows(batch.rows), batch.extras()
        times = clocks.convert(rows["time"], rows["clock"])
        extras = {name: contiguous(table[name]) for name in table.column_names if name != "row"}
        if "link" in extras:
            extras["link"] = _links(extras["link"], self._slices.most_links)
        if "args" in extras:
            extras["args"] = known.final_args(extras["args"])
        extra_of = np.full(len(rows), -1, np.int32)
        extra_of[to_numpy(table["row"]) - batch.first] = np.arange(table.num_rows)
        in_order = known.in_order.view(np.uint8)
        zones, others = _timeline.plain_zones(rows, batch.first, times, extra_of, known.places.lanes, in_order)
        zones["label"] += known.first_label
        zones |= _spread(extras, zones.pop("extra")) | _correlations(zones.pop("correlation_id"))
        return (
            zones,
            rows[others],
            _spread(extras, extra_of[others]) | {"time_ns": times[others], "order": batch.first + others},
        )

    def _add_others(self, rows: NDArray[Any], columns: dict[str, Any], known: _Known) -> None:
        kinds, details, place, labels = (rows[name].copy() for name in ("kind", "detail", "place", "label"))
        order = columns["order"]
        # A kernel and its end make a stack of their own. Those of other stacks are paired if they are in order.
        stacks = known.places.stacks[place].astype(np.int64)
        is_paired = (kinds == RowKind.END) & known.in_order[place]
        is_edge = kinds <= RowKind.END
        if len(in_turn := np.flatnonzero(is_edge & known.places.in_turn[place])):
            stacks[in_turn] = self._stacks_in_turn(place[in_turn], kinds[in_turn])
        is_async = (kinds == RowKind.ASYNC_BEGIN) | (kinds == RowKind.ASYNC_END)
        if self._slices.has_named_ends or is_async.any():
            names = np.where(labels < 0, ~labels, known.label_names.take(labels, mode="clip"))
            columns["match"] = to_arrow(names, (names != 0) & (is_async | (is_edge & self._slices.has_named_ends)))
        if kinds.max() > RowKind.END:
            is_kernel, ends_kernel = kinds == RowKind.KERNEL_BEGIN, kinds == RowKind.KERNEL_END
            columns |= _correlations(np.where(is_kernel, details, -1))
            unpaired = known.unpaired[slice(*known.unpaired.searchsorted((order[0], order[-1] + 1)))]
            is_kernel[order.searchsorted(unpaired)] = False
            stacks[is_kernel], stacks[ends_kernel] = ~order[is_kernel], ~details[ends_kernel]
            is_paired |= ends_kernel
            if is_async.any():
                stacks[is_async] = details[is_async] + known.local_keys[place[is_async]]
                columns["tree_key"] = to_arrow(stacks, is_async)
        ends = np.flatnonzero(is_paired & (details >= order[0]))
        partners = np.full(len(rows), -1)
        partners[order.searchsorted(details[ends])] = ends

        columns |= {"lane": known.places.lanes[place], "label": labels + known.first_label}
        edges = {
            "is_end": (kinds == RowKind.END) | (kinds == RowKind.KERNEL_END) | (kinds == RowKind.ASYNC_END),
            "stack": stacks,
            "depth": np.where(kinds == RowKind.BEGIN, details, 0).astype(np.int32),
        }
        if (is_complete := kinds == RowKind.COMPLETE).any():
            self._add_complete(_only(columns, is_complete), details[is_complete])
            columns, edges = _only(columns, ~is_complete), _only(edges, ~is_complete)
            partners = np.where(partners >= 0, partners - np.cumsum(is_complete)[partners], -1)[~is_complete]
        self._ingest.add_edges(**columns, **edges, end_row=partners)

    def _stacks_in_turn(self, places: Ints, kinds: Ints) -> Ints:
        """A stack of their own for each begin and the end that has the same position among those of its place."""
        groups = 2 * places + kinds
        order = np.argsort(groups, kind="stable")
        firsts = run_starts(groups[order])
        positions = np.empty(len(groups), np.int64)
        positions[order] = np.arange(len(groups)) - np.repeat(firsts, np.diff(firsts, append=len(groups)))
        positions += self._turns[groups]
        self._turns += np.bincount(groups, minlength=len(self._turns))
        return hash_rows(places, positions)

    def _add_complete(self, columns: dict[str, Any], durations_ns: Ints) -> None:
        columns = {name: column for name, column in columns.items() if name not in ("match", "tree_key")}
        # Chrome gives an event that it never finished a duration of -1 microsecond.
        durations_ns = np.select([durations_ns == -1000, durations_ns < 0], [LOST, LOST - 1], durations_ns)
        self._ingest.add_zones(start_ns=columns.pop("time_ns"), duration_ns=durations_ns, **columns)


def _emptying(batches: deque[_Batch]) -> Iterator[_Batch]:
    while batches:
        yield batches.popleft()


def _rows(load: Spilled) -> NDArray[Any]:
    return to_numpy(load()["bytes"]).view(records.ROW)


def _spread(extras: dict[str, pa.Array], indices: Ints) -> dict[str, Any]:
    """Null where the index is -1."""
    wanted = to_arrow(indices, indices >= 0)
    return {name: column.take(wanted) for name, column in extras.items()}


def _correlations(ids: Ints) -> dict[str, Any]:
    return {"correlation_id": to_arrow(ids, ids >= 0)} if ids.max(initial=-1) >= 0 else {}


def _only(columns: dict[str, Any], wanted: Mask) -> dict[str, Any]:
    rows = np.flatnonzero(wanted)
    return {name: column.take(rows) for name, column in columns.items()}


def _links(packed: pa.Array, most: int) -> pa.Array:
    """Runs of 8-byte flow ids as lists, or as plain numbers, which are cheaper, if no row of the file has several."""
    _, offsets_buffer, data = packed.buffers()
    offsets = np.frombuffer(offsets_buffer, np.int64, len(packed) + 1) >> 3
    ids = np.frombuffer(data, np.int64, offsets[-1])
    if most > 1:
        return pa.LargeListArray.from_arrays(offsets, ids, mask=pa.array(offsets[1:] == offsets[:-1]))
    return to_arrow(ids.take(offsets[:-1], mode="clip"), offsets[1:] > offsets[:-1])
