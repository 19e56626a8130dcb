"""Messages and instants, from each reader through queries to each output."""

import json
import shutil
import subprocess
from collections import Counter
from csv import DictReader
from pathlib import Path
from unittest import mock

import polars as pl
import pytest
import tracy_captures as tracy
from building import budgets
from hypothesis import given
from hypothesis import strategies as st
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

import zonestore
from zonestore.ingest import limits

FROZEN_V1 = Path(__file__).parents[1] / "schema/v1/frozen.zones"
FACTS = ("context", "track", "name", "start_ns", "category", "severity", "args")


def zone(name, ts, dur, tid=1, pid=1, **more):
    return {"ph": "X", "name": name, "ts": ts, "dur": dur, "pid": pid, "tid": tid, **more}


def instant(name, ts, tid=1, pid=1, **more):
    return {"ph": "i", "name": name, "ts": ts, "pid": pid, "tid": tid, **more}


def opened(folder, events, name="t.json", **head):
    (folder / name).write_text(json.dumps({**head, "traceEvents": events}))
    return zonestore.open(folder / name)


def marks(trace, *columns, **filters):
    return trace.search(of="marks", columns=columns, **filters).select(columns).rows()


def held(trace):
    return {layer: trace.info()["layers"][layer] for layer in ("zones", "marks")}


@pytest.fixture
def game(tmp_path):
    threads = {1: [tracy.Node("frame", 100, 200, [tracy.Node("load", 110, 150)])], 2: []}
    messages = [(2, 40, "starting", 1), (1, 120, 'no "a.png"', 4), (1, 160, "drawn", 2), (1, 300, "bye", 2)]
    names = {1: ("main", "main"), 2: ("logger", "logger")}
    frames = ((None, [0, 0, 100, 250]),)
    (tmp_path / "game.tracy").write_bytes(
        tracy.packed(tracy.body(threads, names=names, messages=messages, frames=frames))
    )
    with zonestore.open(tmp_path / "game.tracy") as trace:
        yield trace


def test_messages_have_their_thread_time_severity_and_zone(game):
    assert marks(game, "track", "name", "offset_ns", "severity", "zone_id") == [
        ("logger", "starting", -60, "debug", None),
        ("main", 'no "a.png"', 20, "error", 1),
        ("main", "drawn", 60, "info", 0),
        ("main", "bye", 200, "info", None),
    ]
    assert game.search(of="marks", stack=True)["stack"].to_list() == [
        ["starting"],
        ["frame", "load", 'no "a.png"'],
        ["frame", "drawn"],
        ["bye"],
    ]


def test_marks_change_nothing_about_the_zones(game):
    assert (game.origin_ns, [track.name for track in game.tracks]) == (100, ["main"])
    assert game.stats().select("name", "self_ns").rows() == [("frame", 60), ("load", 40)]
    assert (held(game), game.info()["skipped"]) == ({"zones": 2, "marks": 4}, {})


@pytest.mark.parametrize(
    ("filters", "names"),
    [
        ({"match": "png"}, ['no "a.png"']),
        ({"name": "bye"}, ["bye"]),
        ({"track": "logger"}, ["starting"]),
        ({"where": "severity=error"}, ['no "a.png"']),
        ({"under": "load"}, ['no "a.png"']),
        ({"under": "frame"}, ['no "a.png"', "drawn"]),
        ({"since": 20, "until": 60}, ['no "a.png"']),
        ({"frame": 2}, ['no "a.png"', "drawn"]),
        ({"kind": "gpu"}, []),
        ({"longer_than": 0}, []),
    ],
)
def test_each_filter_applies(game, filters, names):
    assert [name for (name,) in marks(game, "name", **filters)] == names
    assert game.scan(of="marks", **filters).collect()["name"].sort().to_list() == sorted(names)
    assert game.stats(of="marks", **filters)["count"].sum() == len(names)


def test_a_question_about_zones_alone_is_refused(game):
    for ask in (game.frame_times, game.gpu, game.calls, game.report):
        with pytest.raises(zonestore.QueryError, match="zones only"):
            ask(of="marks")
    with pytest.raises(zonestore.QueryError, match="choose from zones, marks"):
        game.search(of="mark")


events = st.lists(
    st.builds(zone, st.sampled_from("ab"), st.integers(0, 20), st.integers(0, 9), st.integers(1, 2))
    | st.builds(instant, st.text('xy\n"é', max_size=2), st.integers(-3, 30), st.integers(1, 3), st.integers(1, 2)),
    min_size=1,
    max_size=20,
)


@given(events, budgets)
def test_an_instant_belongs_to_the_last_zone_to_start_of_those_around_it(tmp_path_factory, events, budget):
    with mock.patch.object(limits, "DEFAULT", budget), opened(tmp_path_factory.mktemp("marks"), events) as trace:
        zones = trace.search(columns=["native_id", "end_ns"]).sort("id").to_dicts()

        def holder(event):
            own = (zone for zone in zones if (event["pid"], str(event["tid"])) == (1, zone["native_id"]))
            return max((z["id"] for z in own if z["start_ns"] <= event["ts"] * 1000 < z["end_ns"]), default=None)

        assert Counter(marks(trace, "name", "start_ns", "native_id", "zone_id")) == Counter(
            (event["name"], event["ts"] * 1000, str(event["tid"]), holder(event))
            for event in events
            if event["ph"] == "i"
        )


@given(events, st.sampled_from([".json", ".zones"]), st.sampled_from([{}, {"track": "thread 1"}, {"since": 4000}]))
def test_an_output_has_the_marks_that_pass_its_filters(tmp_path_factory, events, suffix, filters):
    folder = tmp_path_factory.mktemp("marks")
    with opened(folder, events) as trace:
        trace.filter(**filters).save(folder / f"out{suffix}")
        with zonestore.open(folder / f"out{suffix}") as copy:
            assert Counter(marks(copy, *FACTS)) == Counter(marks(trace, *FACTS, **filters))


def test_json_keeps_severities_and_marks_from_before_the_first_zone(game, tmp_path):
    game.save(tmp_path / "out.json")
    written = [event for event in json.loads((tmp_path / "out.json").read_text())["traceEvents"] if event["ph"] == "i"]
    assert sorted((event["ts"], event["args"]["severity"]) for event in written)[:2] == [(0, "debug"), (0.08, "error")]
    with zonestore.open(tmp_path / "out.json") as copy:
        assert marks(copy, *FACTS, "offset_ns", "zone_id") == marks(game, *FACTS, "offset_ns", "zone_id")


def test_perfetto_gets_instants_on_their_threads(game, tmp_path):
    game.save(tmp_path / "out.pftrace")
    packets = Trace.FromString((tmp_path / "out.pftrace").read_bytes()).packet
    threads = {packet.track_descriptor.uuid: packet.track_descriptor.thread.thread_name for packet in packets}
    instants = [packet for packet in packets if packet.track_event.type == TrackEvent.TYPE_INSTANT]
    expected = sorted(marks(game, "start_ns", "track", "name"))
    assert sorted((p.timestamp, threads[p.track_event.track_uuid], p.track_event.name) for p in instants) == expected
    if tool := shutil.which("trace_processor_shell"):
        query = (
            "select count(*) as n from thread_slice where dur = 0 and extract_arg(arg_set_id, 'debug.severity') != ''"
        )
        command = [tool, "query", tmp_path / "out.pftrace", f"include perfetto module slices.with_context; {query}"]
        assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()[-1] == "4"


def test_a_copy_holds_the_layers_that_were_asked_for_and_renumbers_zones(game, tmp_path):
    def saved(**filters):
        game.filter(**filters).save(tmp_path / "out.zones")
        with zonestore.open(tmp_path / "out.zones") as copy:
            return held(copy), marks(copy, "name", "zone_id")

    assert saved(of="zones") == ({"zones": 2, "marks": 0}, [])
    assert saved(of="marks", name="drawn") == ({"zones": 0, "marks": 1}, [("drawn", None)])
    assert saved(under="frame") == ({"zones": 1, "marks": 2}, [('no "a.png"', 0), ("drawn", None)])


def test_a_table_holds_one_layer_and_says_what_it_leaves_out(game, tmp_path, caplog):
    game.filter(of="marks", track="main").save(tmp_path / "marks.csv")
    with (tmp_path / "marks.csv").open() as file:
        assert [(row["name"], row["severity"]) for row in DictReader(file)][:2] == [
            ('no "a.png"', "error"),
            ("drawn", "info"),
        ]
    assert "marks," not in caplog.text
    game.save(tmp_path / "zones.csv")
    assert "cannot hold them: marks" in caplog.text
    with pytest.raises(zonestore.OutputError, match="speedscope cannot hold marks"):
        game.filter(of="marks").save(tmp_path / "marks.speedscope")


@pytest.mark.parametrize("jobs", [1, 2])
def test_the_marks_of_several_ranks_follow_their_zones_and_their_clocks(tmp_path, jobs):
    for rank in range(3):
        events = [zone(f"step {rank}", 10, 10), *[instant(f"mark {rank}", 12)] * (rank != 1)]
        opened(tmp_path, events, f"rank-{rank}.json", distributedInfo={"rank": rank}).close()
    with zonestore.open(tmp_path, offset={2: "1us"}, jobs=jobs) as trace:
        expected = [(0, 0, "rank 0: process 1", 2000), (1, 2, "rank 2: process 1", 3000)]
        assert marks(trace, "id", "zone_id", "context", "offset_ns") == expected
        assert marks(trace, "name", under="step 2") == [("mark 2",)]
        trace.save(tmp_path / "all.zones")
    with zonestore.open(tmp_path / "all.zones") as copy:
        assert marks(copy, "id", "zone_id", "context", "offset_ns") == expected


def test_a_cut_capture_keeps_the_messages_whose_thread_is_lost(tmp_path):
    body = tracy.body(
        {1: [tracy.Node("a", 1, 2)], 2: [tracy.Node("b", 1, 2)]}, messages=[(1, 1, "one", 2), (2, 1, "two", 2)]
    )
    second_thread = body.rindex((2).to_bytes(8, "little") + bytes(21))
    (tmp_path / "cut.tracy").write_bytes(tracy.packed(body[:second_thread]))
    with zonestore.open(tmp_path / "cut.tracy") as trace:
        assert sorted(marks(trace, "name", "track")) == [("one", "1"), ("two", "unknown thread")]


def test_damage_to_the_marks_is_found_and_spares_the_zones(game, tmp_path, cli):
    game.save(tmp_path / "t.zones")
    data = (tmp_path / "t.zones").read_bytes()
    (tmp_path / "t.zones").write_bytes(data.replace(b"drawn", b"drown"))
    assert "row group 0 of the marks" in cli("verify", tmp_path / "t.zones").err
    assert [cli("search", tmp_path / "t.zones", "--of", layer).status for layer in ("zones", "marks")] == [0, 2]


def test_a_file_of_version_1_says_that_it_kept_none_also_once_upgraded(tmp_path, cli):
    assert cli("convert", FROZEN_V1, tmp_path / "new.zones").status == 0
    assert "format 2" in cli("verify", tmp_path / "new.zones").out
    for path in (FROZEN_V1, tmp_path / "new.zones"):
        assert json.loads(cli("info", path, "--format", "json").out)["never_kept"] == [
            "marks",
            "counters",
            "allocations",
            "locks",
            "states",
            "samples",
        ]
        assert "version 1 did not keep marks" in cli("search", path, "--of", "marks").err


@pytest.mark.parametrize(
    ("filters", "names"),
    [
        ({"where": "name!=load"}, ["starting", "drawn", "bye"]),
        ({"where": pl.col("name") != "load"}, ["starting", "drawn", "bye"]),
        ({"shorter_than": 50}, ["starting", 'no "a.png"', "bye"]),
        ({"under": "frame", "where": "name!=load"}, ["drawn"]),
        ({"match": "png"}, ['no "a.png"']),
    ],
)
def test_an_excluded_zone_takes_its_marks_with_it(game, tmp_path, filters, names):
    game.filter(**filters).save(tmp_path / "out.json")
    with zonestore.open(tmp_path / "out.json") as copy:
        assert [name for (name,) in marks(copy, "name")] == names
    assert game.info(**filters)["layers"]["marks"] == len(names)


def test_a_filter_that_only_marks_pass_says_so(game, tmp_path, cli):
    capture = tmp_path / "game.tracy"
    assert "but marks do" in cli("convert", capture, tmp_path / "out.json", "--match", "png").err
    assert "--of marks selects them" in cli("search", capture, "--match", "png").err
    assert "add --of marks" in cli("search", capture, "--where", "severity=error").err
    assert "no mark has args.size" in cli("search", capture, "--of", "marks", "--where", "args.size=1").err


@pytest.mark.parametrize(("layer", "rows"), [("zones", {"zones": 2, "marks": 0}), ("marks", {"zones": 0, "marks": 4})])
def test_a_folder_takes_one_layer(game, tmp_path, layer, rows):
    game.filter(of=layer).save(f"{tmp_path}/out/")
    with zonestore.open(tmp_path / "out/game.zones") as copy:
        assert held(copy) == rows


@pytest.mark.parametrize("suffix", [".json", ".pftrace"])
@pytest.mark.parametrize("filters", [{}, {"of": "marks"}])
def test_a_recording_of_marks_alone_is_exported(game, tmp_path, suffix, filters):
    opened(tmp_path, [instant("alone", 5)], "only.json").close()
    with zonestore.open([tmp_path / "game.tracy", tmp_path / "only.json"]) as trace:
        trace.filter(**filters).save(out := tmp_path / f"out{suffix}")
    with zonestore.open(out) as copy:
        info = copy.info()
        assert info["layers"]["marks"] + info["skipped"].get("instants", 0) == 5
        assert info["layers"]["zones"] == (0 if filters else 2)


def test_marks_without_any_zone_have_no_derived_columns(tmp_path):
    with opened(tmp_path, [instant("alone", 5)]) as trace:
        assert trace.scan(of="marks").select("name", "op", "phase").collect().rows() == [("alone", None, None)]
        assert trace.search(of="marks", stack=True)["stack"].to_list() == [["alone"]]


def test_a_table_of_marks_gets_the_columns_that_were_asked_for(game, tmp_path):
    game.filter(of="marks").save(tmp_path / "marks.parquet", columns="op")
    assert pl.read_parquet(tmp_path / "marks.parquet").sort("start_ns")["op"].to_list() == [None, "load", "frame", None]


def test_a_trace_of_marks_is_shown_and_drawn_but_has_no_relatives(game):
    own = game.filter(of="marks")
    assert "drawn" in own._repr_html_()
    assert "<svg" in own.plot_histogram()._repr_svg_()
    for ask in (own.ancestors, own.children):
        with pytest.raises(zonestore.QueryError, match="zone_id"):
            ask(1)


@pytest.mark.parametrize(
    "args", [{"severity": "error"}, {"severity": "error", "x": 1}, {"zonestore_columns": {}, "x": 1}]
)
def test_an_argument_that_looks_like_a_severity_stays_an_argument(tmp_path, args):
    with opened(tmp_path, [instant("a", 1, args=args)]) as trace:
        trace.save(tmp_path / "out.json")
    with zonestore.open(tmp_path / "out.json") as copy:
        assert [(severity, json.loads(own)) for severity, own in marks(copy, "severity", "args")] == [(None, args)]


@pytest.mark.parametrize("suffix", [".json", ".pftrace"])
def test_a_mark_without_a_start_is_named_as_left_out(tmp_path, suffix, caplog):
    with opened(tmp_path, [instant("a", 1), instant("never", 1e30)]) as trace:
        trace.save(tmp_path / f"out{suffix}")
    assert "marks without a start" in caplog.text
