"""Holds the rows of slice events until the file is read, and then hands them to the import as zones."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zonestore.formats.perfetto import _timeline, records
from zonestore.formats.perfetto.clocks import Clocks
from zonestore.formats.perfetto.places import Places
from zonestore.formats.perfetto.records import RowKind, Work
from zonestore.ingest import Ingest
from zonestore.ingest.spill import Spill, Spilled
from zonestore.model.arrays import Ints, Mask, contiguous, to_arrow, to_numpy
from zonestore.model.times import LOST

_MEMORY_BYTES = 32 << 20
# Spreads pids over the hashes of async keys.
_PID_STEP = 0x2545F4914F6CDD1D


class Zones:
    """A clock snapshot or a descriptor may come after the events that need it, so no row is final before the end."""

    def __init__(self, ingest: Ingest, slices: Any) -> None:
        self._ingest = ingest
        self._slices = slices
        self._spill = Spill(_MEMORY_BYTES)
        self._batches: list[tuple[Spilled, Spilled]] = []

    def set_aside(self) -> None:
        slices = self._slices
        if not slices.rows.size:
            return
        rows = pa.table({"bytes": slices.rows.take(np.uint8)})
        has_args, has_links = slices.sizes()
        args, links = slices.args.take(empty_is_null=True), slices.links.take()
        extras = ({"args": self._ingest.text(args)} if has_args else {}) | ({"link": links} if has_links else {})
        self._batches.append((self._spill.put(rows), self._spill.put(pa.table(extras))))

    def finish(self, clocks: Clocks, places: Places, facts: NDArray[Any], label_names: Ints, first_label: int) -> None:
        """`label_names` has each label's name as a number, 0 for the empty one."""
        in_order = ~self._disordered(clocks, places.stacks, facts)[places.stacks]
        unpaired = np.sort(self._slices.unpaired.copy(np.int64))
        local_keys = np.where(facts["work"] == Work.LOCAL_ASYNC, (places.pids + 2) * _PID_STEP, 0)
        first = 0
        for load_rows, load_extras in self._batches:
            rows = _rows(load_rows)
            kinds, details, place, labels = (rows[name].copy() for name in ("kind", "detail", "place", "label"))
            order = np.arange(first, first + len(rows))
            extras = load_extras()
            columns: dict[str, Any] = {name: contiguous(extras[name]) for name in extras.column_names}
            if "link" in columns:
                columns["link"] = _links(columns["link"], self._slices.most_links)

            # A kernel and its end make a stack of their own. Those of other stacks are paired if they are in order.
            stacks = places.stacks.astype(np.int64).take(place)
            known = (kinds == RowKind.END) & in_order.take(place)
            depths = np.where(kinds == RowKind.BEGIN, details, 0).astype(np.int32)
            is_end = (kinds == RowKind.END) | (kinds == RowKind.KERNEL_END) | (kinds == RowKind.ASYNC_END)
            if kinds.max() > RowKind.END:
                is_kernel, ends_kernel = kinds == RowKind.KERNEL_BEGIN, kinds == RowKind.KERNEL_END
                if (correlated := is_kernel & (details >= 0)).any():
                    columns["correlation_id"] = to_arrow(details, correlated)
                is_kernel[unpaired[slice(*unpaired.searchsorted((first, first + len(rows))))] - first] = False
                stacks[is_kernel], stacks[ends_kernel] = ~order[is_kernel], ~details[ends_kernel]
                known |= ends_kernel
                if (is_async := (kinds == RowKind.ASYNC_BEGIN) | (kinds == RowKind.ASYNC_END)).any():
                    stacks[is_async] = details[is_async] + local_keys[place[is_async]]
                    names = np.where(is_async, label_names.take(labels), 0)
                    columns["match"] = to_arrow(names, names != 0)
            ends = np.flatnonzero(known & (details >= first))
            partners = np.full(len(rows), -1)
            partners[details[ends] - first] = ends

            columns |= {
                "lane": places.lanes.take(place),
                "label": labels + first_label,
                "time_ns": clocks.convert(rows["time"], rows["clock"]),
                "order": order,
            }
            edges = {"is_end": is_end, "stack": stacks, "depth": depths}
            if (is_complete := kinds == RowKind.COMPLETE).any():
                self._add_complete(_only(columns, is_complete), details[is_complete])
                columns, edges = _only(columns, ~is_complete), _only(edges, ~is_complete)
                partners = np.where(partners >= 0, partners - np.cumsum(is_complete)[partners], -1)[~is_complete]
            self._ingest.add_edges(**columns, **edges, end_row=partners)
            first += len(rows)
        self._batches.clear()

    def close(self) -> None:
        self._spill.close()

    def _disordered(self, clocks: Clocks, stacks: Ints, facts: NDArray[Any]) -> Mask:
        """The stacks whose begins and ends cannot be paired in file order."""
        # The parser pairs each uuid of a thread on its own.
        disordered = np.bincount(stacks[facts["has_edges"] != 0], minlength=len(stacks)) > 1
        disordered[stacks[facts["needs_sorting"] != 0]] = True
        latest = np.full(len(stacks), np.iinfo(np.int64).min)
        for load, _ in self._batches:
            rows = _rows(load)
            times = clocks.convert(rows["time"], rows["clock"])
            _timeline.mark_disorder(times, rows["kind"], rows["place"], stacks, latest, disordered.view(np.uint8))
        return disordered

    def _add_complete(self, columns: dict[str, Any], durations_ns: Ints) -> None:
        columns.pop("match", None)
        # Chrome gives an event that it never finished a duration of -1 microsecond.
        durations_ns = np.select([durations_ns == -1000, durations_ns < 0], [LOST, LOST - 1], durations_ns)
        self._ingest.add_zones(start_ns=columns.pop("time_ns"), duration_ns=durations_ns, **columns)


def _rows(load: Spilled) -> NDArray[Any]:
    return to_numpy(load()["bytes"]).view(records.ROW)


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
