"""Gives a GPU zone and its launcher the same key, in the way of the producer, and passes flows on."""

import re
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zonestore.formats.chrome.batch import BINDS_TO_NEXT, Events
from zonestore.formats.chrome.launches import Launches
from zonestore.formats.chrome.metadata import Thread
from zonestore.formats.chrome.producer import LaunchFlows, Links
from zonestore.formats.chrome.rules import Subjects, matches, number_in, text_in
from zonestore.formats.chrome.threads import Side, Threads
from zonestore.formats.chrome.waits import Waits
from zonestore.ingest.interface import Ingest
from zonestore.ingest.links import PROCESS_SHIFT
from zonestore.native._buffers import Interner
from zonestore.native._hashing import hash_rows
from zonestore.native.arrays import Ints, Mask, Runs, to_arrow, to_numpy

# Which id a label's zones are linked by. A wait goes by its correlation too.
_WAYS = ("correlation", "external", "wait")
CORRELATION, _EXTERNAL, _WAIT = range(len(_WAYS))


class _Numbers:
    """Gives threads with the same key the same number. The key None has 0."""

    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        self._by_key: dict[object, int] = {None: 0}
        self._by_thread = np.zeros(0, np.int64)

    def of(self, threads: Ints, key: Callable[[Thread], object]) -> Ints:
        keys = map(key, self._threads.all[len(self._by_thread) :])
        new = [self._by_key.setdefault(own, len(self._by_key)) for own in keys]
        self._by_thread = np.append(self._by_thread, np.array(new, np.int64))
        return self._by_thread[threads]


class Linking:
    def __init__(self, ingest: Ingest, threads: Threads) -> None:
        self._ingest = ingest
        self._threads = threads
        self._launches: dict[int, Launches] = {}
        self._waits = Waits(ingest, threads)
        self._scopes, self._rows = _Numbers(threads), _Numbers(threads)
        self._names = cast(Any, Interner())
        # By the number of a name: the place in the file of the last zone that had it, or -1.
        self._last_named = np.zeros(0, np.int64)

    def traits(self, links: Links, labels: Subjects) -> dict[str, Ints]:
        rules = {"wait": links.waits or (), "external": links.external, "correlation": links.correlated}
        ways = {"link": labels.first_met(rules, _WAYS)}
        return ways | ({"name": self._names.numbers(labels.texts("name")[0])} if links.launcher_name else {})

    def columns(self, links: Links, rows: NDArray[Any], traits: NDArray[Any], args: pa.Array) -> dict[str, Any]:
        """`link` and `correlation_id` for zones or edges. See also `without_device_links`."""
        if links.flows:
            return self._launches_of(links.flows).columns(self._rows_of(rows["thread"]), rows["time_ns"], args)
        if links.launcher_name:
            return {"link": self._by_name(rows["order"], traits["name"], text_in(args, links.launcher_name))}
        ids = number_in(args, links.correlation) if links.correlation else rows["correlation"]
        is_external = traits["link"] == _EXTERNAL
        keys = np.where(is_external, rows["external_id"], ids)
        linked = (keys >= 0) & (traits["link"] >= 0)
        if not linked.any():
            return {}
        keys = self._keys(links, keys, rows["thread"]) + is_external
        if len(waits := np.flatnonzero(linked & (traits["link"] == _WAIT))):
            threads = rows["thread"][waits]
            self._waits.add(keys[waits], threads, args.take(waits), partial(self._keys, links, threads=threads))
        return {"link": to_arrow(keys, linked), "correlation_id": to_arrow(ids, linked & (ids >= 0))}

    def add_flows(self, links: Links, flows: Events) -> None:
        if not len(rows := flows.rows):
            return
        categories = flows.texts.fill_null(b"").dictionary_encode()

        def category(pattern: str | None) -> Mask:
            if not pattern:
                return np.zeros(len(rows), bool)
            return matches(categories.dictionary, f"^(?:{pattern})$")[to_numpy(categories.indices)]

        returning = category(links.returning_flows)
        self._ingest.report.skip("flows from the GPU", int(returning.sum()))
        repeating = category(links.repeating_flows)
        if links.flow_ids_correlate and repeating.any():
            ids, threads = rows["correlation"][repeating], rows["thread"][repeating]
            self._ingest.add_repeating_flows(self._keys(links, ids, threads))
        others = ~(returning | repeating)
        keys = rows["key"]
        if links.scope:
            keys = hash_rows(keys, self._scopes_of(links.scope, rows["thread"])) | np.iinfo(np.int64).min
        for rank, pattern in enumerate(links.flows.categories if links.flows else ()):
            assert links.flows
            own = category(pattern)
            self._launches_of(links.flows).add_flows(rows[own], self._rows_of(rows["thread"][own]), keys[own], rank)
            others &= ~own
        rows = rows.compress(others)
        phases = rows["phase"]
        self._ingest.add_flows(
            keys[others],
            self._threads.lanes(rows["thread"], Side.THREAD),
            rows["time_ns"],
            is_finish=phases != ord("s"),
            is_step=phases == ord("t"),
            binds_to_next=phases == BINDS_TO_NEXT,
        )

    def finish(self, links: Links) -> None:
        if links.flows:
            keys, threads, times_ns = self._launches_of(links.flows).offers(self._ingest.report)
            self._ingest.add_flows(keys, self._threads.lanes(threads, Side.THREAD), times_ns, is_finish=False)
        if links.waits is not None:
            self._waits.place_streams()

    def _keys(self, links: Links, ids: Ints, threads: Ints) -> Ints:
        """The lowest bit is for the way, and the scope lies above the id. Keys of flows are negative."""
        return 2 * ids + (self._scopes_of(links.scope, threads) << PROCESS_SHIFT if links.scope else 0)

    def _launches_of(self, flows: LaunchFlows) -> Launches:
        return self._launches.setdefault(id(flows), Launches(flows))

    def _scopes_of(self, pattern: str, threads: Ints) -> Ints:
        return self._scopes.of(threads, lambda thread: (found := re.search(pattern, thread.process.pid)) and found[0])

    def _rows_of(self, threads: Ints) -> Ints:
        """A flow arrives on a whole thread, whichever part of it holds the work."""
        return self._rows.of(threads, attrgetter("process", "tid"))

    def _by_name(self, orders: Ints, names: Ints, wanted: pa.Array) -> pa.Array:
        """A zone's key is its place in the file or, if it names a launcher, the place of that."""
        asking = np.flatnonzero(to_numpy(wanted.is_valid()))
        names = names.copy()
        names[asking] = self._names.numbers(wanted.take(asking))
        last = np.append(self._last_named, np.full(self._names.count - len(self._last_named), -1))
        offers = orders.copy()
        offers[asking] = -1
        by_name = np.argsort(names, kind="stable")
        # A name's zones follow each other here, so adding its number keeps a running maximum within the name.
        bases = names[by_name].astype(np.int64) * (int(orders.max()) + 2)
        keys = np.empty_like(orders)
        keys[by_name] = np.maximum.accumulate(bases + np.maximum(offers, last[names])[by_name]) - bases
        np.maximum.at(last, names, offers)
        self._last_named = last
        return to_arrow(keys, keys >= 0)


def without_device_links(links: Links, gpu_lanes: Ints, zones: pa.Table) -> pa.Table:
    """Takes from CPU zones the columns that they were given while their kind was not yet known."""
    if np.isin(Runs.of(to_numpy(zones["lane"])).values, gpu_lanes).any():
        return zones
    unwanted = ("correlation_id", *(("link", "end_link") if links.flows else ()))
    return zones.drop_columns([name for name in unwanted if name in zones.column_names])
