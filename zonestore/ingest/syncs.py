"""Which GPU work a call or another stream waited for."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.ingest._syncs import CALLER, UNKNOWN, Replay, Step
from zonestore.ingest.assembly import Cut
from zonestore.ingest.columns import Column, as_table
from zonestore.ingest.limits import Budget
from zonestore.ingest.links import PROCESS_SHIFT, edge_table
from zonestore.ingest.report import Report
from zonestore.model.times import LATEST
from zonestore.native.arrays import Ints, Mask, contiguous, run_starts, to_arrow, to_numpy, unique

_STEP = dict.fromkeys(("link", "step", "subject", "id", "start_ns", "end_ns"), pa.int64())
_EVENT = dict.fromkeys(("event", "link", "stream"), pa.int64()) | {"is_record": pa.bool_()}
_WAITS = r"^(?:cuda|cu|hip)(?:(?:Device|Thread|Ctx|Stream|Event)Synchronize|StreamWaitEvent)"
_DEVICE_WAITS = r"^(?:cuda|cu|hip)(?:Device|Thread|Ctx)Synchronize"
_WITHOUT_CALL = "synchronisation records without a waiting call"


class _Labels(NamedTuple):
    is_work: Mask
    is_call: Mask
    waits: Mask
    waits_for_device: Mask

    @classmethod
    def of(cls, labels: pa.Table) -> Self:
        operations = contiguous(labels["operation"]).dictionary_encode(null_encoding="encode")
        matched = (to_numpy(pc.match_substring_regex(operations.dictionary, one)) for one in (_WAITS, _DEVICE_WAITS))
        is_work, is_call = pc.equal(labels["role"], "work"), labels["operation"].is_valid()
        return cls(to_numpy(is_work), to_numpy(is_call), *(own[to_numpy(operations.indices)] for own in matched))


class Syncs:
    """Get it from `Ingest`. It finds the calls that wait by their names, and a reader adds what they waited for.

    A *call* is given as its `link`, which must count up as the process makes its calls, as the correlation ids of CUDA
    and HIP do, and which has the process from `PROCESS_SHIFT` on. So no clock decides what was issued before a wait,
    and neither the launch of some work nor the recording of an event need be a zone.

    Streams, devices and events are any int64 keys that are distinct in the file. Null is one that it does not name.
    """

    def __init__(self, budget: Budget, report: Report) -> None:
        self._budget = budget
        self._report = report
        self._steps = budget.sorter_by("link", "step")
        self._events = budget.sorter_by("event", "link")
        self._waits = 0
        self._needs_work = False
        self._streams: Ints = np.empty(0, np.int64)
        # By lane, its stream and its device.
        self._places: dict[int, tuple[int, int]] = {}
        self._vague_streams: set[int] = set()
        # Each process with the CPU contexts of its calls, and with the lanes of its work.
        self._callers: set[tuple[int, int]] = set()
        self._workers: set[tuple[int, int]] = set()
        self._labels: _Labels | None = None

    def place(self, lane: int, stream: int, device: int) -> None:
        """For each lane of GPU work. A device is what one process's device-wide synchronisation waits for."""
        self._places[lane] = stream, device

    def launch(self, call: Column, stream: Column) -> None:
        """Where a file knows a stream by one name in calls and by another in work: the calls that may issue work."""
        self._add(call, Step.LAUNCH, self._noted(stream))

    def doubt(self, stream: int) -> None:
        """A name that turned out to stand for several streams."""
        self._vague_streams.add(stream)

    def wait_for_device(self, call: Column, device: Column) -> None:
        self._needs_work = True
        self._add(call, Step.DEVICE_WAIT, device)

    def wait_for_stream(self, call: Column, stream: Column, recorded_by: Column, waiter: Column = None) -> None:
        """The call, or the stream `waiter`, waits for what was issued to a stream up to the call `recorded_by`."""
        given = {"call": call, "stream": stream, "recorded_by": recorded_by, "waiter": waiter}
        waits = as_table(given, dict.fromkeys(given, pa.int64()))
        numbers = self._waits + np.arange(len(waits))
        self._waits += len(waits)
        self._needs_work = True
        known = to_numpy(waits["recorded_by"], LATEST) <= to_numpy(waits["call"], -1)
        records = waits.filter(known)
        self._add(records["recorded_by"], Step.RECORD, self._noted(records["stream"]), numbers[known])
        self._add(waits["call"], Step.WAIT, self._noted(waits["waiter"]), numbers)

    def record_event(self, call: Column, event: Column, stream: Column) -> None:
        self._events.add(as_table({"event": event, "link": call, "stream": stream, "is_record": True}, _EVENT))

    def wait_for_event(self, call: Column, event: Column, waiter: Column = None) -> None:
        """The same as `wait_for_stream`, with the call that last recorded the event."""
        self._needs_work = True
        self._events.add(as_table({"event": event, "link": call, "stream": waiter, "is_record": False}, _EVENT))

    def watch(self, cut: Cut) -> None:
        """Takes the calls that wait and the GPU's work from zones as they are written, the CPU's first."""
        if not self._labels or len(self._labels.is_work) != cut.catalogue.labels.num_rows:
            self._labels = _Labels.of(cut.catalogue.labels)
        on_gpu, known = cut.layout.gpu[cut.zones["lane"][0].as_py()], self._labels
        if "link" not in cut.zones.column_names or not (self._needs_work or (known.waits.any() and not on_gpu)):
            return
        lanes, labels, links = (to_numpy(cut.zones[name]) for name in ("lane", "label", "link"))
        linked = to_numpy(cut.zones["link"].is_valid())
        if on_gpu:
            work = np.flatnonzero(linked & known.is_work[labels] & (to_numpy(cut.zones["duration_ns"]) >= 0))
            self._workers |= _pairs(links[work] >> PROCESS_SHIFT, lanes[work])
            self._add_zones(cut, work, Step.WORK, lanes[work])
            return
        calls = np.flatnonzero(linked & known.is_call[labels])
        self._callers |= _pairs(links[calls] >> PROCESS_SHIFT, cut.layout.context[lanes[calls]])
        if len(waits := calls[known.waits[labels[calls]]]):
            for_device = known.waits_for_device[labels[waits]]
            self._needs_work |= bool(for_device.any())
            self._add_zones(cut, waits, Step.CALL, to_arrow(links[waits] >> PROCESS_SHIFT, for_device))

    def resolve(self) -> pa.Table:
        """Once all zones are written: the edges from work to what waited for it."""
        self._join_events()
        return edge_table((ends.reshape(-1, 2).T for ends in self._replayed()), self._budget)

    def close(self) -> None:
        self._steps.close()
        self._events.close()

    def _add(
        self, link: Column, step: Step, subject: Column, id: Column = 0, start: Column = 0, end: Column = 0
    ) -> None:
        rows = as_table(dict(zip(_STEP, (link, int(step), subject, id, start, end), strict=True)), _STEP)
        if step in (Step.WAIT, Step.DEVICE_WAIT):
            self._report.skip(_WITHOUT_CALL, rows["link"].null_count)
        self._steps.add(rows.filter(rows["link"].is_valid()) if rows["link"].null_count else rows)

    def _add_zones(self, cut: Cut, rows: Ints, step: Step, subjects: Column) -> None:
        links, starts, durations = (to_numpy(cut.zones[name])[rows] for name in ("link", "start_ns", "duration_ns"))
        ends = np.where(durations >= 0, starts + durations, LATEST)
        self._add(links, step, subjects, cut.first_id + rows, starts, ends)

    def _noted(self, streams: Column) -> Column:
        known = as_table({"stream": streams}, _EVENT)["stream"].drop_null()
        self._streams = unique(np.append(self._streams, to_numpy(known)))
        return streams

    def _replayed(self) -> Iterator[Ints]:
        subjects = _Subjects(self._places, self._streams, self._vague_streams, self._workers)
        replay: Any = Replay(subjects.devices_of_streams)
        # Links that several processes share do not tell whose the work is.
        shared = [process for process, count in Counter(process for process, _ in self._callers).items() if count > 1]
        for rows in self._steps.sorted():
            links, steps, _, *zones = map(to_numpy, rows.columns)
            numbers = subjects.numbers(steps, rows["subject"])
            numbers[np.isin(links >> PROCESS_SHIFT, shared)] = UNKNOWN
            yield replay.play(links, steps, numbers, *zones)
        yield replay.rest()
        self._report.skip("unresolved waits", replay.unresolved)
        self._report.skip(_WITHOUT_CALL, replay.without_call)
        self._report.skip("sync edges that point back in time", replay.backwards)

    def _join_events(self) -> None:
        # The last record so far, which the next batch may still wait for.
        carried: list[pa.Table] = []
        unused, was_used = 0, False
        for batch in self._events.sorted():
            rows = pa.concat_tables([*carried, batch])
            events, is_record = to_numpy(rows["event"]), to_numpy(rows["is_record"])
            records = np.maximum.accumulate(np.where(is_record, np.arange(len(rows)), 0))
            waits = np.flatnonzero(~is_record)
            own = records[waits]
            found = is_record[own] & (events[own] == events[waits]) & to_numpy(rows["event"].is_valid())[waits]
            recorded, waiting = rows.take(to_arrow(own, found)), rows.take(waits)
            self.wait_for_stream(waiting["link"], recorded["stream"], recorded["link"], waiting["stream"])

            used = np.zeros(len(rows), bool)
            used[0] = was_used
            used[own[found]] = True
            unused += int((is_record & ~used).sum()) - (bool(carried) and not was_used)
            if is_record.any():
                carried, was_used = [rows.slice(records[-1], 1)], bool(used[records[-1]])
        self._report.skip("GPU events without a wait", unused)


class _Subjects:
    """Numbers the streams and the devices from 0."""

    def __init__(
        self, places: dict[int, tuple[int, int]], streams: Ints, vague: set[int], workers: set[tuple[int, int]]
    ) -> None:
        own_streams, own_devices = np.array([*places.values()], np.int64).reshape(-1, 2).T
        self._streams, self._devices = unique(np.append(streams, own_streams)), unique(own_devices)
        self._vague = np.array([*vague], np.int64)
        self.devices_of_streams = np.full(len(self._streams), UNKNOWN)
        self.devices_of_streams[self._streams.searchsorted(own_streams)] = self._devices.searchsorted(own_devices)
        self._streams_of_lanes = dict(zip(places, self._streams.searchsorted(own_streams).tolist(), strict=True))
        # A wait for "the device" is beyond doubt in a process whose work is all on one.
        self._sole_devices: dict[int, int] = {}
        for process, lane in workers:
            device = self.devices_of_streams[self._streams_of_lanes[lane]] if lane in places else UNKNOWN
            self._sole_devices[process] = device if self._sole_devices.get(process, device) == device else UNKNOWN

    def numbers(self, steps: Ints, subjects: pa.ChunkedArray) -> Ints:
        keys, is_known = to_numpy(subjects), to_numpy(subjects.is_valid())
        numbers = self._streams.searchsorted(keys)
        numbers[np.isin(keys, self._vague)] = UNKNOWN
        for step, by_key, default in (
            (Step.CALL, self._sole_devices, UNKNOWN),
            (Step.WORK, self._streams_of_lanes, UNKNOWN),
            # One further number stands for all devices without work.
            (Step.DEVICE_WAIT, {key: number for number, key in enumerate(self._devices.tolist())}, len(self._devices)),
        ):
            distinct = unique(own := keys[steps == step])
            found = np.array([by_key.get(key, default) for key in distinct.tolist()], np.int64)
            numbers[steps == step] = found[distinct.searchsorted(own)]
        return np.where(is_known, numbers, np.where(steps == Step.WAIT, CALLER, UNKNOWN))


def _pairs(ones: Ints, others: Ints) -> set[tuple[int, int]]:
    firsts = run_starts(ones, others)
    return set(zip(ones[firsts].tolist(), others[firsts].tolist(), strict=True))
