"""Thread states, counters and instants, as text and as Perfetto's bundles."""

from collections import Counter
from itertools import pairwise

import pytest
from building import TINY
from hypothesis import given, settings
from hypothesis import strategies as st
from perfetto_traces import from_text, rows_of, warnings_of

import zonestore
from zonestore.ingest import limits

# How Linux 5 writes each way of leaving a CPU, and what it means.
LEAVING = {"R": (0, "runnable"), "R+": (256, "runnable"), "S": (1, "sleeping"), "D": (2, "blocked")}
LEAVING |= {"I": (128, "sleeping"), "X": (16, None)}
CPUS, TIDS = (0, 1), (11, 12, 13)


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "trace").write_bytes(content)
        return zonestore.open(tmp_path / "trace", **options)

    return read


def text(*events):
    """Each is a time, a CPU, the running thread, and the event."""
    return "".join(f"t{tid}-{tid} [{cpu:03}] 0.{time:09}: {event}\n" for time, cpu, tid, event in events).encode()


def bundle(cpu, *fields):
    return f"ftrace_events {{ cpu: {cpu} {' '.join(fields)} }}"


def event(time, tid, payload):
    return f"event {{ timestamp: {time} pid: {tid} {payload} }}"


def switch(time, cpu, tid, letters, next_tid):
    fields = f"prev_comm=t{tid} prev_pid={tid} prev_prio=1 prev_state={letters}"
    return time, cpu, tid, f"sched_switch: {fields} ==> next_comm=t{next_tid} next_pid={next_tid} next_prio=1"


@st.composite
def schedules(draw):
    """A simulated machine's events, and the states that its threads went through. An event without letters wakes."""
    running, states = dict.fromkeys(CPUS, 0), {tid: [] for tid in TIDS}
    events = [(cpu, cpu, 0, "R", 0) for cpu in CPUS]
    for time in range(10, 10 * draw(st.integers(2, 25)), 10):
        cpu, other = draw(st.sampled_from(CPUS)), draw(st.sampled_from((0, *TIDS)))
        tid, state = running[cpu], states[other][-1][1] if states.get(other) else "new"
        if other and draw(st.booleans()):
            events.append((time, cpu, tid, None, other))
            if state not in ("running", "runnable"):
                states[other].append((time, "runnable", None, str(tid) if tid else None))
        elif state != "running":
            events.append((time, cpu, tid, letters := draw(st.sampled_from(sorted(LEAVING))), other))
            states.get(tid, []).append((time, LEAVING[letters][1], None, None))
            states.get(other, []).append((time, "running", cpu, None))
            running[cpu] = other
    return events, [
        (str(tid), *state, following and following[0] - state[0])
        for tid, own in states.items()
        for state, following in pairwise([*own, None])
        if state[1]
    ]


def as_kernel_text(events):
    return text(
        *(switch(*one) if one[3] else (*one[:3], f"sched_waking: comm=a b pid={one[4]} prio=1") for one in events)
    )


def as_trace_cmd(events):
    def line(time, cpu, tid, letters, other):
        leaving = f"sched_switch:   k/0:1:{tid} [120] {letters} ==>" if letters else "sched_wakeup:  "
        return time, cpu, tid, f"{leaving} [a]:b:{other} [120] CPU:000"

    return text(*(line(*one) for one in events))


def as_bundles(events):
    def payload(tid, letters, other):
        if letters:
            return f"sched_switch {{ prev_pid: {tid} prev_state: {LEAVING[letters][0]} next_pid: {other} }}"
        return f"sched_waking {{ pid: {other} }}"

    by_cpu = {cpu: [event(time, rest[0], payload(*rest)) for time, own, *rest in events if own == cpu] for cpu in CPUS}
    return from_text(*(bundle(cpu, *own) for cpu, own in by_cpu.items()))


def as_compact_bundles(events):
    def columns(sort, tids, own):
        steps = [time - before for before, time in pairwise([0, *(one[0] for one in own)])]
        return f"{sort}_timestamp: {steps} {tids}_pid: {[one[4] for one in own]} {tids}_comm_index: {[0] * len(own)}"

    def compact(own):
        switches, wakings = [one for one in own if one[3]], [one for one in own if not one[3]]
        states = f"switch_prev_state: {[LEAVING[one[3]][0] for one in switches]}"
        both = f"{columns('switch', 'switch_next', switches)} {columns('waking', 'waking', wakings)}"
        return f'compact_sched {{ intern_table: "t" {states} {both} }}'

    parts = [(cpu, late) for cpu in CPUS for late in (False, True)]
    return from_text(
        *(bundle(cpu, compact([one for one in events if (one[1], one[0] > 90) == (cpu, late)])) for cpu, late in parts)
    )


@pytest.mark.parametrize("form", [as_kernel_text, as_trace_cmd, as_bundles, as_compact_bundles])
@settings(max_examples=8)
@given(schedules())
def test_the_states_are_those_that_the_threads_went_through(read, monkeypatch, form, schedule):
    monkeypatch.setattr(limits, "DEFAULT", TINY)
    events, states = schedule
    with read(form(events), strict=True) as trace:
        found = (
            rows_of(trace, "states", "native_id", "start_ns", "name", "cpu", "waker_id", "duration_ns")
            if states
            else []
        )
        assert Counter(found) == Counter(states)
        assert trace.info()["skipped"] == {}


def test_the_bits_of_a_state_are_read_by_the_version_of_the_kernel(read):
    def states(release, *bits):
        switches = (f"sched_switch {{ prev_pid: {tid} prev_state: {own} }}" for tid, own in enumerate(bits, 1))
        system = f'system_info {{ utsname {{ sysname: "Linux" release: "{release}" }} }}'
        with read(from_text(bundle(0, *(event(1, 0, one) for one in switches)), system)) as trace:
            names = dict(rows_of(trace, "states", "native_id", "name"))
        return [names.get(str(tid + 1)) for tid in range(len(bits))]

    # Dead, preempted, D with "wake to kill", D with "no load", and parked.
    assert states("4.9.270-g1", 0x40, 0x1000, 0x82, 0x402, 0x200) == [
        None,
        "runnable",
        "blocked",
        "sleeping",
        "sleeping",
    ]
    # Parked, and a zombie.
    assert states("5.10.66", 0x40, 0x20) == ["sleeping", None]


@pytest.mark.parametrize("note", [b"CPU:0 [LOST 5 EVENTS]\n", b""])
def test_a_state_whose_end_was_lost_is_incomplete(read, note):
    before = text(switch(10, 0, 12, "S", 11))
    trace = read(before + note + text(switch(50, 0, 12, "D", 0), switch(70, 0, 0, "R", 12), switch(75, 0, 12, "X", 0)))
    assert rows_of(trace, "states", "native_id", "name", "duration_ns") == [
        ("11", "running", None),
        ("12", "sleeping", None),
        ("12", "blocked", 20),
        ("12", "running", 5),
    ]
    assert warnings_of(trace) == ({"events_lost": 1} if note else {})


def test_after_a_loss_it_is_not_known_who_leaves_a_cpu(read):
    def compact(time, tid):
        columns = f"switch_timestamp: {time} switch_prev_state: 1 switch_next_pid: {tid} switch_next_comm_index: 0"
        return f"compact_sched {{ {columns} }}"

    trace = read(from_text(bundle(0, compact(10, 11)), bundle(0, compact(50, 12), "lost_events: true")))
    assert rows_of(trace, "states", "native_id", "name", "duration_ns") == [
        ("11", "running", None),
        ("12", "running", None),
    ]


def test_rows_lie_in_the_zones_of_their_thread_and_a_new_thread_in_its_process(read):
    trace = read(
        text(
            (1, 0, 11, "tracing_mark_write: B|10|outer"),
            (2, 0, 11, "task_newtask: pid=12 comm=a worker clone_flags=3d0f00 oom_score_adj=0"),
            (3, 0, 11, "tracing_mark_write: B|10|inner"),
            (4, 0, 11, "tracing_mark_write: I|10|seen|it"),
            (5, 0, 11, "tracing_mark_write: N|10|input|tap"),
            (6, 0, 11, "tracing_mark_write: E"),
            switch(7, 0, 11, "S", 0),
        )
    )
    assert rows_of(trace, "states", "context", "track", "name", "waker", "zone_id") == [
        ("Process 10", "a worker", "runnable", "t11", None),
        ("Process 10", "t11", "sleeping", None, 0),
    ]
    assert rows_of(trace, "marks", "track", "name", "zone_id") == [("t11", "seen|it", 1), ("input", "tap", None)]


COUNTERS = [
    ("tracing_mark_write: C|10|queue|-3", 'print { buf: "C|10|queue|-3\\n" }', "queue", -3, None),
    ("tracing_mark_write: C|10|a|b|0.25|gfx", 'print { buf: "C|10|a|b|0.25|gfx" }', "a|b", 0.25, None),
    (
        "cpu_frequency: state=300000 cpu_id=2",
        "cpu_frequency { state: 300000 cpu_id: 2 }",
        "cpufreq (CPU 2)",
        3e5,
        "kHz",
    ),
    ("cpu_idle: state=4294967295 cpu_id=1", "cpu_idle { state: 4294967295 cpu_id: 1 }", "cpuidle (CPU 1)", -1, None),
    ("clock_set_rate: bus state=7 cpu_id=1", 'clock_set_rate { name: "bus" state: 7 }', "bus Frequency", 7, None),
    ("gpu_frequency: state=5 gpu_id=1", "gpu_frequency { state: 5 gpu_id: 1 }", "gpufreq (GPU 1)", 5, "kHz"),
    (
        "gpu_mem_total: gpu_id=1 pid=10 size=9",
        "gpu_mem_total { gpu_id: 1 pid: 10 size: 9 }",
        "GPU Memory (GPU 1)",
        9,
        "bytes",
    ),
    (
        "oom_score_adj_update: pid=10 comm=a oom_score_adj=-900",
        "oom_score_adj_update { pid: 10 oom_score_adj: -900 }",
        "oom_score_adj",
        -900,
        None,
    ),
    ("rss_stat: member=1 size=4096B", "rss_stat { member: 1 size: 4096 }", "mem.rss.anon", 4096, "bytes"),
    (
        "rss_stat: mm_id=5 curr=1 type=MM_SWAPENTS size=8B",
        "rss_stat_throttled { mm_id: 5 curr: 1 member: 2 size: 8 }",
        "mem.swap",
        8,
        "bytes",
    ),
]


def test_counters_are_the_same_as_text_and_in_bundles(read):
    limits = "cpu_frequency_limits: min=1 max=2 cpu_id=3", "cpu_frequency_limits { min_freq: 1 max_freq: 2 cpu_id: 3 }"
    events = list(enumerate([*COUNTERS, limits]))
    expected = [one[2:] for one in COUNTERS] + [("Cpu 3 Max Freq Limit", 2, "kHz"), ("Cpu 3 Min Freq Limit", 1, "kHz")]
    for content in (
        text(*((time, 0, 11, one[0]) for time, one in events)),
        from_text(bundle(0, *(event(time, 11, one[1]) for time, one in events))),
    ):
        with read(content, strict=True) as trace:
            assert rows_of(trace, "counters", "name", "value", "unit") == expected


def test_the_memory_of_another_process_is_that_of_its_living_user(read):
    def change(time, tid, is_own):
        return event(time, tid, f"rss_stat {{ member: 0 size: {time} mm_id: 7 curr: {is_own} }}")

    tree = 'process_tree { processes { pid: 20 cmdline: "app" } threads { tid: 21 tgid: 20 } }'
    death = event(40, 20, "sched_switch { prev_pid: 20 prev_state: 32 }")
    reclaiming = bundle(0, *(change(time, 99, 0) for time in (10, 30, 50)))
    polled = "timestamp: 35 process_stats { processes { pid: 20 rss_file_kb: 1 } }"
    trace = read(from_text(reclaiming, bundle(1, change(20, 21, 1), death), polled, tree))
    assert rows_of(trace, "counters", "context", "name", "value", "duration_ns") == [
        ("app", "mem.rss.file", 20, 10),
        ("app", "mem.rss.file", 30, 5),
        ("app", "mem.rss.file", 1024, 0),
    ]
    assert trace.info()["skipped"] == {"counters of unknown processes": 2}


def test_events_that_lack_their_fields_are_counted(read):
    events = [
        "sched_switch: prev_comm=a",
        "sched_waking:",
        "cpu_idle: state=",
        "rss_stat: size=1",
        "0: C|1|a|",
        "0: C|1|a|1e",
    ]
    trace = read(text(*((1, 0, 1, one) for one in events)) + text((2, 0, 1, "cpu_idle: state=1 cpu_id=12"))[:-2])
    assert trace.info()["skipped"] == {"ftrace events": 7}
