"""A capture's messages, as marks. They come before the threads, each of which lists the ids of its own."""

from contextlib import ExitStack
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zonestore.formats.tracy import layout as wire
from zonestore.formats.tracy._body import Body
from zonestore.formats.tracy.lists import timed
from zonestore.formats.tracy.lookup import Strings
from zonestore.formats.tracy.paged import Paged
from zonestore.formats.tracy.threads import Threads
from zonestore.ingest import Ingest
from zonestore.model.layers import MARKS, SEVERITIES
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, run_starts

_PIECE_ROWS = 1 << 17
_FROM_TRACY_ITSELF = 1


class Messages:
    def __init__(self, body: Body, record: np.dtype[Any], cleanup: ExitStack) -> None:
        self._body = body
        self._count = body.count(record.itemsize)
        self._records = Paged(record, cleanup)
        for records in timed(body, record, self._count):
            self._records.append(records)
        # For each message its lane, or -1 while no thread has claimed it.
        self._lanes = np.full(self._count, -1, np.int32)

    def claim(self, threads: Threads, thread: int) -> None:
        """Reads a thread's list of ids."""
        count = self._body.count(8)
        if not (count and self._count):
            self._body.skip((8 * count,))
            return
        lane = threads.lane(MARKS, thread)
        ids, rows = self._by_id
        for own in self._body.pieces(ids.dtype, count):
            at = np.minimum(ids.searchsorted(own), len(ids) - 1)
            self._lanes[rows[at[ids[at] == own]]] = lane

    def add(self, ingest: Ingest, strings: Strings, threads: Threads) -> None:
        if not self._count:
            return
        marks = ingest.layer(MARKS)
        label = marks.add_labels("", category=[None, wire.OWN_MESSAGES])
        # A file that is cut short does not say whose its messages are.
        if self._lanes.min() < 0:
            self._lanes[self._lanes < 0] = threads.lane(MARKS, None)
        for start in range(0, self._count, _PIECE_ROWS):
            records = self._records.view()[start : start + _PIECE_ROWS]
            texts = strings.of_refs(records["text"])
            # One long text can be shared by every message.
            parts = np.cumsum(strings.sizes(texts)) // ingest.budget.group_bytes
            for rows in map(slice, *zip(*pairwise([*run_starts(parts), len(parts)]), strict=True)):
                own = records[rows]
                colours = np.where(own["colour"] == wire.NO_COLOUR, 0, own["colour"] & 0xFFFFFF).astype(np.uint32)
                has_severity = records.dtype == wire.MESSAGE_WITH_SEVERITY
                marks.add_zones(
                    self._lanes[start:][rows],
                    label + (own["source"] == _FROM_TRACY_ITSELF) if has_severity else label,
                    own["time"].copy(),
                    0,
                    name=strings.texts(texts[rows]).fill_null(wire.UNKNOWN),
                    severity=_severities(own["severity"]) if has_severity else None,
                    args=strings.args(np.zeros_like(colours), colours, values_have_hex=False),
                )

    @cached_property
    def _by_id(self) -> tuple[NDArray[np.uint64], Ints]:
        ids = self._records.view()["id"]
        rows = np.argsort(ids, kind="stable")
        return ids[rows], rows


def _severities(numbers: NDArray[np.uint8]) -> pa.Array:
    return pa.array([*SEVERITIES, None], TEXT).take(np.minimum(numbers, len(SEVERITIES)))
