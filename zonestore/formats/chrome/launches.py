"""Finds launchers by the flows that lead from them to the start of their work.

A GPU zone's key is a hash of its start and its *row*, which is a number for its `pid` and `tid`. Once all flows are in,
each one's start offers the key of the place where it arrives. So no zone waits for its flow, which may come much later.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zonestore.formats.chrome.producer import LaunchFlows
from zonestore.formats.chrome.rules import found_in, number_in
from zonestore.ingest.flows import UNBOUND
from zonestore.ingest.report import Report
from zonestore.native._hashing import hash_rows
from zonestore.native.arrays import Ints, Mask, run_starts, to_arrow, to_numpy

_FLOW = np.dtype(
    [
        ("key", np.int64),
        ("id", np.int64),
        ("time_ns", np.int64),
        ("thread", np.int32),
        ("row", np.int32),
        ("rank", np.int8),
        ("starts", bool),
    ]
)


class Launches:
    def __init__(self, flows: LaunchFlows) -> None:
        self._rule = flows
        self._flows = [np.empty(0, _FLOW)]
        # Of the last zone: its row, the text that may continue it, and its key.
        self._last: tuple[int, str | None, int] = -1, None, 0

    def add_flows(self, events: NDArray[Any], rows: Ints, keys: Ints, rank: int) -> None:
        """The rank is the position of the flows' category among those of the rule."""
        flows = np.empty(len(events), _FLOW)
        flows["key"], flows["rank"], flows["starts"] = keys, rank, events["phase"] == ord("s")
        flows["id"] = events["correlation"] if self._rule.id else 0
        flows["time_ns"], flows["thread"], flows["row"] = events["time_ns"], events["thread"], rows
        self._flows.append(flows)

    def columns(self, rows: Ints, starts_ns: Ints, args: pa.Array) -> dict[str, Any]:
        if self._rule.id:
            ids = number_in(args, self._rule.id)
            stated = to_arrow(ids, ids >= 0)
            return {
                "link": to_arrow(hash_rows(rows, starts_ns, ids), ids >= 0),
                "end_link": stated,
                "correlation_id": stated,
            }
        keys = hash_rows(rows, starts_ns, np.zeros_like(rows))
        if self._rule.continued:
            keys = self._continued(keys, rows, found_in(args, self._rule.continued))
        return {"link": keys}

    def offers(self, report: Report) -> tuple[Ints, Ints, Ints]:
        """Keys, each with the thread and the time at which its launcher is found."""
        flows = np.concatenate(self._flows)
        flows = flows[np.argsort(flows["key"], kind="stable")]
        sources = _sources(flows["key"], flows["starts"])
        arrivals = np.flatnonzero(~flows["starts"] & (sources >= 0))
        keys, starts = _places(flows[arrivals]), flows[sources[arrivals]]
        alone = flows["starts"].copy()
        alone[sources[arrivals]] = False
        report.skip(UNBOUND, (sources < 0).sum() + (0 if self._rule.id else alone.sum()))
        if self._rule.id:
            # Work that is spread over several tiles has no arrival, and goes by the id alone.
            keys, starts = np.append(keys, flows["id"][alone]), np.append(starts, flows[alone])
        order = np.lexsort((starts["time_ns"], starts["thread"], starts["rank"], keys))
        keys, starts = keys[order], starts[order]
        # Where flows of the best rank come from several places, the launcher is not known.
        firsts, best = run_starts(keys), run_starts(keys, starts["rank"])
        lasts = np.append(best[1:], len(keys))[best.searchsorted(firsts)] - 1
        is_known = starts[["thread", "time_ns"]][firsts] == starts[["thread", "time_ns"]][lasts]
        report.skip(UNBOUND, np.diff(firsts, append=len(keys))[~is_known].sum())
        known = firsts[is_known]
        return keys[known], starts["thread"][known], starts["time_ns"][known]

    def _continued(self, keys: Ints, rows: Ints, texts: pa.Array) -> Ints:
        row, text, key = self._last
        texts = pa.concat_arrays([pa.array([text], texts.type), texts])
        keys, rows = np.append(key, keys), np.append(row, rows)
        self._flows = [np.concatenate(self._flows)]
        codes = to_numpy(texts.dictionary_encode().indices, -1)
        is_first = (codes < 0) | np.isin(keys, _places(self._flows[0]))
        is_first[run_starts(rows, codes)] = True
        keys = keys[np.maximum.accumulate(is_first * np.arange(len(keys)))]
        self._last = int(rows[-1]), texts[-1].as_py(), int(keys[-1])
        return keys[1:]


def _places(flows: NDArray[Any]) -> Ints:
    return hash_rows(flows["row"], flows["time_ns"], flows["id"])


def _sources(keys: Ints, is_start: Mask) -> Ints:
    """For events by key and then in the file's order: the last start of that key so far, or else the next, or -1."""
    rows = np.arange(len(keys))
    earlier = np.maximum.accumulate(np.where(is_start, rows, 0))
    later = np.minimum.accumulate(np.where(is_start, rows, len(keys) - 1)[::-1])[::-1]
    return np.select([is_start[one] & (keys[one] == keys) for one in (earlier, later)], [earlier, later], -1)
