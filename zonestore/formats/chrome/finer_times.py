"""Takes the times of zones from their arguments, where those are finer than `ts` and `dur`."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from zonestore.formats.chrome.producer import FinerTimes
from zonestore.formats.chrome.rules import found_in
from zonestore.model.times import LATEST
from zonestore.native.arrays import Ints, to_numpy

# How much `ts` may have lost.
_CUT_NS = 999
# Up to here, a 32-bit float holds every nanosecond; and up to here, a quarter of a microsecond.
_EXACT_IN_FLOAT, _FINER_IN_FLOAT = 1 << 24, 1 << 32


class Refinement:
    """The arguments may count from another time than `ts`. The first batch shows from which."""

    def __init__(self) -> None:
        self._offset_ns: int | None = None

    def columns(self, times: FinerTimes, rows: NDArray[Any], args: pa.Array) -> dict[str, Ints]:
        starts, ends = _nanoseconds(args, times.start), _nanoseconds(args, times.end)
        ts, dur = rows["time_ns"], rows["duration_ns"]
        usable = (starts >= 0) & (ends >= starts) & (dur >= 0) & (abs(ts) < LATEST // 2)
        if not usable.any():
            return {}
        if self._offset_ns is None:
            early = usable & (starts < _EXACT_IN_FLOAT)
            offset_ns = int((ts - starts)[early if early.any() else usable].max())
            self._offset_ns = offset_ns if abs(offset_ns) > _CUT_NS else 0
        if times.are_rounded:
            finer = (starts + self._offset_ns).clip(ts, ts + _CUT_NS)
            return {"start_ns": np.where(usable & (starts < _FINER_IN_FLOAT), finer, ts)}
        starts, ends = starts + self._offset_ns, ends + self._offset_ns
        durations = ends - starts
        # What takes no time was made up, for a flow to start from at its `ts`.
        return {
            "start_ns": np.where(usable & (durations > 0), starts, ts),
            "duration_ns": np.where(usable, durations, dur),
        }


def _nanoseconds(args: pa.Array, pattern: str) -> Ints:
    """From nanoseconds, or from microseconds with three decimals. -1 where there are none."""
    return to_numpy(pc.replace_substring(found_in(args, pattern), ".", "").cast(pa.int64()), -1)
