"""What HIP's calls waited for, where their arguments were recorded.

Those name a stream by its address, and GPU work names it by a number. The calls that issue the work join the two.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.ingest.syncs import Syncs
from zonestore.native._buffers import Interner
from zonestore.native._hashing import hash_rows
from zonestore.native.arrays import Ints, Mask, contiguous, to_arrow, to_numpy

_STREAM, _EVENT = (rf'[{{,]"(?:{names})":"?(?P<value>[^",}}]+)' for names in ("stream|hStream", "event"))
# The default stream is another one on each GPU, and `hipStreamPerThread` also in each thread.
_DEFAULT, _PER_THREAD = r"^(?:0|0x0|0x1|\(null\)|\(nil\)|nullptr)$", "^0x2$"
_DEFAULT_NUMBER = -1


class Handles:
    """For one process."""

    def __init__(self, syncs: Syncs, process: int) -> None:
        self._syncs = syncs
        self._process = process
        self._addresses = cast(Any, Interner())

    def add(self, calls: pa.Array, operations: pa.Array, codes: Ints, args: pa.Array) -> None:
        """Takes the links of calls, each with its position among some operations."""

        def named(pattern: str) -> Mask:
            return to_numpy(pc.match_substring_regex(operations, f"^hip(?:{pattern})"))[codes]

        launches = named(r"\w*(?:Launch|Memcpy|Memset)")
        stream_waits, event_waits = named("StreamSynchronize$"), named("EventSynchronize")
        holds, records = named("StreamWaitEvent$"), named("EventRecord(?:WithFlags)?$")
        streams = _keys_in(args, _STREAM, launches | stream_waits | holds | records, self._streams)
        events = _keys_in(args, _EVENT, event_waits | holds | records, self._events)
        has_stream, has_event = to_numpy(streams.is_valid()), to_numpy(events.is_valid())
        if (rows := launches & has_stream).any():
            self._syncs.launch(calls.filter(rows), streams.filter(rows))
        if (rows := stream_waits & has_stream).any():
            self._syncs.wait_for_stream(calls.filter(rows), streams.filter(rows), calls.filter(rows))
        if (rows := records & has_event).any():
            self._syncs.record_event(calls.filter(rows), events.filter(rows), streams.filter(rows))
        if (rows := event_waits & has_event).any():
            self._syncs.wait_for_event(calls.filter(rows), events.filter(rows))
        if (rows := holds & has_event & has_stream).any():
            self._syncs.wait_for_event(calls.filter(rows), events.filter(rows), streams.filter(rows))

    def doubt_default_stream(self) -> None:
        self._syncs.doubt(int(self._keys(np.array([_DEFAULT_NUMBER]))[0]))

    def _streams(self, addresses: pa.Array) -> pa.Array:
        is_default, is_shared = (to_numpy(pc.match_substring_regex(addresses, one)) for one in (_DEFAULT, _PER_THREAD))
        numbers = np.where(is_default, _DEFAULT_NUMBER, self._addresses.numbers(addresses))
        return to_arrow(self._keys(numbers), ~is_shared)

    def _events(self, addresses: pa.Array) -> pa.Array:
        return pa.array(self._keys(self._addresses.numbers(addresses)))

    def _keys(self, numbers: Ints) -> Ints:
        return hash_rows(np.full(len(numbers), self._process), numbers)


def _keys_in(args: pa.Array, pattern: str, wanted: Mask, keys_of: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Null in the other rows. Each distinct address is looked at once."""
    found = contiguous(pc.struct_field(pc.extract_regex(args.filter(wanted), pattern), 0)).dictionary_encode()
    return keys_of(found.dictionary).take(found.indices).take(to_arrow(np.cumsum(wanted) - 1, wanted))
