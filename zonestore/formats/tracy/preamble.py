"""The sections of a capture that come before its records: the header, frames, strings and locations."""

import re
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zonestore.formats.manifest import Restorer, pieces_to_come
from zonestore.formats.tracy import layout as wire
from zonestore.formats.tracy._body import Body
from zonestore.formats.tracy.labels import Locations
from zonestore.formats.tracy.lookup import Strings
from zonestore.formats.tracy.originals import Originals
from zonestore.ingest.interface import Ingest
from zonestore.model.errors import InputError
from zonestore.model.stamps import stamp_in
from zonestore.model.times import LATEST, LONGEST

_HEADER_STRING_BYTES = 1 << 16
_FRAME_SET_BYTES = 17
_MOST_FRAME_SETS = 1 << 16
_VSYNC = 1 << 63
# `User: LOGIN@HOST (FULL NAME)`. Only the host is kept.
_HOST = re.compile(rb"(?m)^User: .*?@([^\s@]+)(?: \(|$)")
_USELESS_THREAD_NAMES = (wire.UNKNOWN, "ntdll.dll")


@dataclass(frozen=True)
class _FrameSet:
    name_key: int
    starts: NDArray[np.int64]
    ends: NDArray[np.int64]


class Preamble:
    def __init__(self, body: Body, layout: wire.Layout, ingest: Ingest, cleanup: ExitStack) -> None:
        self._body = body
        self._ingest = ingest
        self._read_header(layout)
        body.skip(layout.before_frames)
        if (sets := body.count(_FRAME_SET_BYTES)) > _MOST_FRAME_SETS:
            raise InputError(f"the file is damaged: it has more than {_MOST_FRAME_SETS:,} frame sets")
        frame_sets = [self._frame_set() for _ in range(sets)]
        body.skip(layout.before_strings)
        self.strings = Strings(body, ingest.text, cleanup)
        self._thread_names = self._names(body.array(wire.NAMED))
        external = body.array(wire.EXTERNAL_NAME)
        self._external_names, self._programs = self._names(external), self._names(external, "process_address")
        # Records name a thread by its place in one of these. The second also has the threads of other programs.
        self.threads, self.all_threads = body.array(np.dtype("<u8")), body.array(np.dtype("<u8"))
        self.locations = Locations(body)
        body.skip(layout.zone_counts)
        self.restorer = self._restorer()
        self.originals = Originals(self.restorer)
        # Old versions do not always save the main set first.
        for frames in sorted(frame_sets, key=lambda frames: frames.name_key != 0) if not self.restorer else ():
            self._add_frames(frames)

    def thread_name(self, thread: int) -> str:
        """As Tracy shows it: the system's name stands in where the program gave none."""
        name, external = self._thread_names.get(thread, str(thread)), self._external_names.get(thread)
        return external if name == str(thread) and external and external not in _USELESS_THREAD_NAMES else name

    def other_program(self, thread: int) -> str | None:
        """The program of a thread that only the system knows, unless that is the traced one."""
        program = None if thread in self._thread_names else self._programs.get(thread)
        return None if program == self.program else program

    def string(self, index: int) -> str | None:
        return self.strings.texts(np.array([index]))[0].as_py()

    def _restorer(self) -> Restorer | None:
        """A capture that zonestore wrote has its manifest in its last strings."""
        last = self.strings.unknown - 1
        pieces = pieces_to_come(self.string(last) or "") if self._ingest.stamp else 0
        return Restorer.of(self._ingest, self.strings.texts(np.arange(max(last - pieces, 0), last) + 1).to_pylist())

    def _read_header(self, layout: wire.Layout) -> None:
        body = self._body
        body.skip(layout.before_last_time)
        self._last_ns = min(body.uint(), LATEST - 1)
        self._frame_offset = min(body.uint(), LATEST)
        pid = body.uint()
        # The sampling period and the CPU's architecture, id and maker.
        body.skip((8, 1, 4, 12))
        self._on_demand = bool(body.uint(1) if layout.has_on_demand else self._frame_offset)
        _capture_name, program = self._header_string(), self._header_string()
        self.program = self._ingest.text(pa.array([program], pa.large_binary()))[0].as_py() or f"process {pid}"
        epoch_ns = body.uint() * 10**9
        # The executable's time.
        body.skip((8,))
        host_information = self._header_string()
        self._ingest.stamp = stamp_in(host_information)
        self._ingest.producer = None if self._ingest.stamp else "Tracy"
        host = _HOST.search(host_information)
        # What all contexts have in common.
        self.facts: dict[str, Any] = {
            "epoch_ns": epoch_ns if 0 < epoch_ns < LATEST else None,
            "host": host and host[1].decode(errors="replace"),
        }

    def _header_string(self) -> bytes:
        if (size := self._body.uint()) > _HEADER_STRING_BYTES:
            raise InputError(f"the file is damaged: its header has a name of {size} bytes")
        return self._body.read(size)

    def _names(self, records: NDArray[Any], field: str = "address") -> dict[int, str]:
        names = self.strings.texts(self.strings.at_addresses(records[field]))
        return dict(zip(records["key"].tolist(), names.to_pylist(), strict=True))

    def _frame_set(self) -> _FrameSet:
        name_key, continuous = self._body.uint(), self._body.uint(1)
        records = self._body.array(wire.CONTINUOUS_FRAME if continuous else wire.SEPARATE_FRAME)
        times = np.cumsum(records["times"], dtype=np.int64)
        if len(times) and not -LONGEST < times.min() <= times.max() < LONGEST:
            raise InputError("the file is damaged: a frame has an impossible time")
        starts, ends = (times, np.append(times, wire.NEVER)[1:]) if continuous else (times[0::2], times[1::2])
        return _FrameSet(name_key, starts, np.where(ends < 0, np.maximum(starts, self._last_ns), ends))

    def _add_frames(self, frames: _FrameSet) -> None:
        """Numbers the frames as Tracy's viewer does."""
        first, first_number = 0, 1
        if frames.name_key >= _VSYNC:
            name = f"[{frames.name_key & 0xFFFFFFFF}] Vsync"
        elif frames.name_key:
            name = self.strings.literal(frames.name_key)
        elif len(frames.starts) > wire.UNMARKED_FRAMES:
            name, first_number = wire.MAIN_FRAMES, max(self._frame_offset - 1, 0)
            # The start-up is frame 0 only where counting begins with it. On demand, the next is all that was missed.
            first = 2 if self._on_demand else int(self._frame_offset > 0 or frames.starts[0] == frames.ends[0])
        else:
            return
        numbers = first_number + np.arange(len(frames.starts))
        self._ingest.add_frames(name, numbers[first:], frames.starts[first:], frames.ends[first:])
