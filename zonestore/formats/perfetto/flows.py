"""Flows between CPU zones. A flow is a chain: each event with its id, in order of time, until one that ends it."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zonestore.formats.perfetto.clocks import Clocks
from zonestore.formats.perfetto.records import Binding, FlowRole
from zonestore.ingest import Ingest
from zonestore.ingest.flows import UNBOUND
from zonestore.native.arrays import Ints, concat, to_numpy
from zonestore.runtime.sort import as_keys

# Each step of a chain gets a key of its own, from this on. A flow's id must not be one, as it already links launches.
_FIRST_KEY = -(3 << 61)


def add_flows(
    ingest: Ingest, batches: Iterable[NDArray[Any]], lanes: Ints, clocks: Clocks, *, may_lead_back: bool
) -> None:
    """`lanes` has that of each place, and from its end that of each other track. zonestore's own `may_lead_back`."""
    with closing(ingest.budget.sorter("key")) as sorter:
        added = 0
        for events in batches:
            times, roles = clocks.convert(events["time"], events["clock"]), events["role"].astype(np.int8)
            columns = {
                "key": as_keys(events["id"]),
                "start_ns": (roles & FlowRole.ENDS).astype(np.int64) if may_lead_back else times,
                "order": added + np.arange(len(events)),
                "time_ns": times,
                "lane": lanes[events["to"]],
                "role": roles,
                "binding": events["binding"].astype(np.int8),
            }
            sorter.add(pa.table(columns))
            added += len(events)
        steps = 0
        for chains in _whole_chains(sorter.sorted()):
            steps += _add_steps(ingest, chains, _FIRST_KEY + steps)


def _whole_chains(batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Tables that hold all events of each of their ids. A longer chain is cut at an event, which both parts get."""
    held: list[pa.Table] = []
    for batch in batches:
        events = concat([*held, batch])
        keys = to_numpy(events["key"])
        last = int(keys.searchsorted(keys[-1]))
        if last or not held:
            yield events[:last]
            held = [events[last:]]
        else:
            yield events
            held = [events[-1:]]
    yield from held


def _add_steps(ingest: Ingest, events: pa.Table, first_key: int) -> int:
    """Returns how many there were. GPU zones are passed over, since their flows are their launches."""
    keys, roles, bindings = (to_numpy(events[name]) for name in ("key", "role", "binding"))
    if not len(rows := np.arange(len(keys))):
        return 0
    on_cpu, has_same_id = bindings != Binding.GPU, keys[1:] == keys[:-1]
    goes_on = np.append(False, has_same_id & (roles[:-1] & FlowRole.ENDS == 0))
    firsts = np.maximum.accumulate(np.where(goes_on, 0, rows))
    latest = np.maximum.accumulate(np.append(-1, np.where(on_cpu & (roles & FlowRole.LEAVES != 0), rows, -1)[:-1]))
    targets = np.flatnonzero(on_cpu & (roles & FlowRole.ARRIVES != 0) & (latest >= firsts))
    sources = latest[targets]

    is_used = ~on_cpu
    is_used[1:] |= has_same_id & ~on_cpu[:-1]
    is_used[:-1] |= has_same_id & ~on_cpu[1:]
    is_used[sources] = is_used[targets] = True
    ingest.report.skip(UNBOUND, int((~is_used).sum()))
    if len(targets):
        # In this order the import need not sort them again.
        ends = np.column_stack([sources, targets]).ravel()
        ingest.add_flows(
            first_key + np.arange(len(ends)) // 2,
            to_numpy(events["lane"])[ends],
            to_numpy(events["time_ns"])[ends],
            is_finish=np.arange(len(ends)) % 2 == 1,
            binds_to_next=bindings[ends] == Binding.NEXT,
        )
    return len(targets)
