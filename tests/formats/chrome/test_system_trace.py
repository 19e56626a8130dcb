import gzip
import json

import pytest
from chrome_events import by_name

import zonestore
from zonestore.formats.chrome import system_trace

NAME = 'draw "\\n" \N{FIRE}'
BEGIN, END = (
    f"  app-300 (  300) [001] ...1 8.000{at}: tracing_mark_write: {mark}\n"
    for at, mark in ((100, f"B|300|{NAME}"), (700, "E|300"))
)
EVENTS = [{"ph": phase, "name": "task", "pid": 1, "tid": 1, "ts": ts} for phase, ts in (("B", 8000200), ("E", 8000900))]
ZONES = {"task": (8_000_200_000, 700_000), NAME: (8_000_100_000, 600_000)}


@pytest.mark.parametrize("chunk", [90, 101, 1 << 20])
def test_its_markers_are_zones_beside_those_of_the_events(tmp_path, monkeypatch, chunk):
    monkeypatch.setattr(system_trace, "_CHUNK", chunk)
    (tmp_path / "t.json").write_text(json.dumps({"traceEvents": EVENTS, "systemTraceEvents": BEGIN + END, "more": "x"}))
    with zonestore.open(tmp_path / "t.json", strict=True) as trace:
        assert by_name(trace, "start_ns", "duration_ns") == ZONES


def test_it_may_be_longer_than_other_members_and_come_first(tmp_path):
    text = "# tracer: nop\n" + BEGIN + 5000 * f"#{1000 * ' '}\n" + END
    (tmp_path / "t.gz").write_bytes(
        gzip.compress(json.dumps({"systemTraceEvents": text, "traceEvents": EVENTS}).encode())
    )
    with zonestore.open(tmp_path / "t.gz", strict=True) as trace:
        assert by_name(trace, "start_ns", "duration_ns") == ZONES


def test_a_cut_in_it_is_reported(tmp_path):
    (tmp_path / "t.json").write_text(
        json.dumps({"traceEvents": EVENTS, "systemTraceEvents": BEGIN + END + BEGIN})[:-30]
    )
    with zonestore.open(tmp_path / "t.json") as trace:
        assert by_name(trace, "start_ns", "duration_ns") == ZONES
        assert [warning.code for warning in trace.warnings] == ["truncated"]


def test_other_text_is_counted_as_skipped(tmp_path):
    (tmp_path / "t.json").write_text(json.dumps({"traceEvents": EVENTS, "systemTraceEvents": "ETW"}))
    with zonestore.open(tmp_path / "t.json", strict=True) as trace:
        assert trace.info()["skipped"] == {"system traces that are no ftrace text": 1}


def test_it_may_be_all_that_the_file_has(tmp_path):
    (tmp_path / "t.json").write_text(json.dumps({"systemTraceEvents": BEGIN + END}))
    with zonestore.open(tmp_path / "t.json", strict=True) as trace:
        assert by_name(trace, "start_ns", "duration_ns") == {NAME: ZONES[NAME]}


def test_its_thread_states_lie_in_the_zones_of_the_events(tmp_path):
    text = "a-1 [000] 8.000300: sched_switch: prev_comm=a prev_pid=1 prev_state=D ==> next_comm=b next_pid=0\n"
    (tmp_path / "t.json").write_text(json.dumps({"traceEvents": EVENTS, "systemTraceEvents": text}))
    with zonestore.open(tmp_path / "t.json", strict=True) as trace:
        assert trace.search(of="states", under="task")["name"].to_list() == ["blocked"]
        assert len(trace.contexts) == 1
