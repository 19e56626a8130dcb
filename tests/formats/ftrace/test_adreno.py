"""Batches on a GPU whose true times are known, as text and as protobuf."""

from dataclasses import dataclass, field
from fractions import Fraction
from unittest import mock

import perfetto_traces as wire
import pytest
from building import budgets
from hypothesis import given, settings
from hypothesis import strategies as st
from perfetto_traces import rows, warnings_of

import zonestore
from zonestore.ingest import limits

TICK_NS = Fraction(625, 12)
FIELDS = {
    "queued": (534, {"ctx_prio": 5}),
    "submitted": (535, {"ticks": 5, "ctx_prio": 8}),
    "sync": (536, {"ticks": 3, "ctx_prio": 4}),
    "retired": (537, {"start": 6, "retire": 7, "ctx_prio": 8, "active": 17}),
}


@dataclass
class Event:
    time: int
    step: str
    values: dict = field(default_factory=dict)
    tid: int = 77

    def line(self):
        values = " ".join(f"{key}={value}" for key, value in self.values.items())
        what = f"adreno_cmdbatch_{self.step}: {values}" if self.values else f"tracing_mark_write: {self.step}"
        return f"  task-{self.tid} [001] .... {self.time // 10**9}.{self.time % 10**9:09}: {what}\n"

    def packet(self):
        payload = wire.field(3, wire.field(2, self.step + "\n"))
        if self.values:
            number, numbers = FIELDS[self.step]
            numbers = numbers | {"ctx": 1, "ts": 2}
            payload = wire.field(number, *(wire.field(numbers[key], value) for key, value in self.values.items()))
        return wire.packet(wire.field(1, wire.field(2, wire.field(1, self.time), wire.field(2, self.tid), payload)))


@pytest.fixture(params=["text", "protobuf"])
def read(request, tmp_path):
    def read(events, budget=limits.DEFAULT):
        if request.param == "text":
            content = "".join(["# tracer: nop\n", *map(Event.line, events)]).encode()
        else:  # bundles are per CPU, and so in any order
            content = b"".join([wire.packet(), *map(Event.packet, events[1::2] + events[::2])])
        (tmp_path / "trace").write_bytes(content)
        with mock.patch.object(limits, "DEFAULT", budget):
            return zonestore.open(tmp_path / "trace")

    return read


@st.composite
def captures(draw):
    """Events in time order, and the true start and duration of each batch in order.

    Batches are up to a day apart, on a counter that runs up to 100 ppm off. Within one batch that is under a tick.
    """
    rate = 1 + Fraction(draw(st.integers(-100, 100)), 10**6)
    first_tick = draw(st.sampled_from([1, 2**32 - 2000, 2**40]))
    modulus = draw(st.sampled_from([2**32, 2**64]))
    has_syncs = draw(st.booleans())

    def ticks(time):
        return (first_tick + round(time * rate / TICK_NS)) % modulus or 1

    def at_tick(time):
        return round(round(time * rate / TICK_NS) * TICK_NS / rate)

    events, truth, now = [], [], 10_000
    for _ in range(draw(st.integers(1, 12))):
        key = {"ctx": draw(st.integers(1, 2)), "ctx_prio": 8, "ts": draw(st.integers(1, 2))}
        synced, submitted = at_tick(now + 1000), at_tick(now + 3000)
        start = now + draw(st.integers(4000, 50_000))
        end = at_tick(start) + draw(st.integers(0, 50_000))
        events += [Event(now, "queued", key), *[Event(synced, "sync", key | {"ticks": ticks(synced)})] * has_syncs]
        events.append(Event(submitted, "submitted", key | {"ticks": ticks(submitted)}))
        now = end + draw(st.integers(100, 10**6))
        events.append(Event(now, "retired", key | {"start": ticks(start), "retire": ticks(end)}))
        truth.append((start, end - at_tick(start)))
        now += draw(st.integers(1, 10**3) | st.integers(10**9, 10**14))
    return events, truth


def spans(trace):
    return sorted(rows(trace.filter(kind="gpu"), "start_ns", "duration_ns"))


@settings(max_examples=20)
@given(captures(), budgets)
def test_batches_on_a_drifting_clock_land_within_a_tick(read, capture, budget):
    events, truth = capture
    trace = read(events, budget)
    assert not trace.warnings
    for (start, duration), (true_start, true_duration) in zip(spans(trace), truth, strict=True):
        assert abs(start - true_start) <= TICK_NS
        assert abs(duration - true_duration) <= TICK_NS


@settings(max_examples=20)
@given(captures(), st.data())
def test_cutting_off_the_start_only_removes_zones(read, capture, data):
    events, truth = capture
    kept = events[data.draw(st.integers(0, len(events) - 1)) :]
    whole, clipped = spans(read(events)), read(kept)
    steps = [event.step for event in kept]
    skipped = int(steps[0] == "retired")
    assert warnings_of(clipped) == ({"adreno_batch_skipped": 1} if skipped else {})
    found, expected = spans(clipped), whole[len(whole) - steps.count("retired") + skipped :]
    if steps[0] == "submitted":  # its sync event may be gone, and then this one stands in
        assert abs(found.pop(0)[0] - truth[-len(expected)][0]) <= TICK_NS
        expected.pop(0)
    assert found == expected


def batch(context, synced, ticks, start, retire, **more):
    key = {"ctx": context, "ctx_prio": 8, "ts": 500}
    sync = Event(synced, "sync", key | {"ticks": ticks})
    return sync, Event(synced + 10**7, "retired", key | {"start": start, "retire": retire} | more)


def test_equal_numbers_in_two_contexts_keep_their_own_sync_points(read):
    first, second = batch(1, 5_008_160_000, 96_000_000, 96_001_920, 96_021_120), batch(2, 5_009_000_000, 12, 24, 48)
    assert spans(read([first[0], second[0], first[1], second[1]])) == [(5_008_260_000, 10**6), (5_009_000_625, 1250)]


@pytest.mark.parametrize(("ticks", "start", "retire"), [(0, 5, 6), (4, 0, 6), (4, 5, 0), (4, 6, 5)])
def test_a_batch_without_usable_ticks_is_counted(read, ticks, start, retire):
    trace = read([*batch(1, 100, ticks, start, retire), batch(2, 200, 1, 2, 3)[0]])
    assert trace.search().is_empty()
    assert warnings_of(trace) == {"adreno_batch_skipped": 1}


def test_the_queued_event_gives_the_launcher_and_the_process(read):
    queued = Event(20, "queued", {"ctx": 1, "ctx_prio": 8, "ts": 500}, tid=31)
    markers = [
        Event(time, text, tid=31) for time, text in ((5, "B|30|frame"), (10, "B|30|flush"), (30, "E"), (40, "E"))
    ]
    events = [*markers, queued, *batch(1, 100, 12, 24, 36, active=9), *batch(2, 200, 12, 24, 36)]
    assert rows(read(events).filter(kind="gpu"), "track", "launcher_id", "args") == [
        ("GPU Process 30 (Ctx=1, Prio=8)", 1, '{"batch":500,"active":9}'),
        ("GPU (Ctx=2, Prio=8)", None, '{"batch":500}'),
    ]


@settings(max_examples=20)
@given(
    lives=st.lists(st.tuples(st.sampled_from([30, 40, None]), st.integers(1, 3)), min_size=1, max_size=4),
    data=st.data(),
)
def test_each_batch_of_a_reused_context_goes_to_its_own_process(read, lives, data):
    """A life is a process, or None if the trace does not show it, and how many batches it queues."""
    events, expected = [Event(1, f"B|{pid}|frame", tid=pid + 1) for pid in (30, 40)], []
    for pid, count in lives:
        for number in range(1, count + 1):
            now, key = 1000 * len(events), {"ctx": 12, "ctx_prio": 8, "ts": number}
            # After the first batch, a thread of no known process may queue, or the event may be missing.
            if tid := data.draw(st.sampled_from([(pid or 76) + 1, *[77, None] * (number > 1)])):
                events.append(Event(now, "queued", key, tid))
            events += [
                Event(now + 1, "sync", key | {"ticks": 1}),
                Event(now + 9, "retired", key | {"start": 1, "retire": 2}),
            ]
            expected.append(f"Adreno (Process {pid})" if pid else "Adreno")
    zones = read(events, data.draw(budgets)).search(kind="gpu")
    assert zones.sort("start_ns")["context"].to_list() == expected


@pytest.mark.parametrize(("next_number", "context"), [(501, "Adreno (Process 30)"), (1, "Adreno")])
def test_a_batch_from_before_the_capture_goes_with_its_context_unless_that_begins_anew(read, next_number, context):
    queued = Event(10**8, "queued", {"ctx": 1, "ctx_prio": 8, "ts": next_number}, tid=31)
    trace = read([Event(5, "B|30|frame", tid=31), *batch(1, 100, 12, 24, 36), queued])
    assert rows(trace.filter(kind="gpu"), "context") == [(context,)]


@pytest.mark.parametrize(("cut", "durations"), [(1, [10**6]), (2, [])])
def test_a_last_line_without_its_end_counts_if_its_number_is_whole(tmp_path, cut, durations):
    text = "".join(map(Event.line, batch(1, 100, 96_000_000, 96_001_920, 96_021_120)))
    (tmp_path / "trace").write_text(text[:-cut])
    assert zonestore.open(tmp_path / "trace").search()["duration_ns"].to_list() == durations
