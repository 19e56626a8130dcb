import io
import re
from datetime import timedelta

import duckdb
import polars as pl
import pyarrow as pa
import pytest
from building import TINY, Zone, build

import zonestore

ZONES = [
    Zone("frame", 1000, 5000, args={"n": 2**53 + 1, "a.b": "dot", "in": {"ner": 1.5}}),
    Zone("draw", 1500, 2000, link=1, args={"n": 2**53, "text": "x y", "grid": [1, 2, [3]]}),
    Zone("draw", 4000, 500),
    Zone("blur", 3000, 1000, "stream 7", "gpu", leaf=True, link=1),
    Zone("copy", 3500, 1000, "stream 9", "gpu", leaf=True),
]


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    with build(tmp_path_factory.mktemp("trace") / "t.zones", ZONES, TINY, frames=[(3, 1000, 3200)]) as trace:
        yield trace


@pytest.mark.parametrize(
    ("filters", "ids"),
    [
        ({"name": ["blur", "copy"]}, [3, 4]),
        ({"match": ["(?i)^BL", "py$", "DRAW"]}, [3, 4]),
        ({"match": []}, []),
        ({"under": ["frame", "blur"]}, [1, 2, 3]),
        ({"kind": "GPU", "track": "stream 9"}, [4]),
        ({"longer_than": "1 us", "shorter_than": timedelta(microseconds=5)}, [1]),
        ({"longer_than": "1.999µs"}, [0, 1]),
        ({"frame": "3..9"}, [0, 1, 3]),
        ({"frame": range(3, 5)}, [0, 1, 3]),
        ({"where": "args.grid[1]=2"}, [1]),
        ({"where": "args.grid[2][0]>2"}, [1]),
        ({"where": "duration_ns >= 2us"}, [0, 1]),
        ({"where": f"args.n={2**53 + 1}"}, [0]),
        ({"where": "args.text='x y'"}, [1]),
        ({"where": ["args.a.b=dot", "args.in.ner>1.25"]}, [0]),
        ({"where": "args.n>1MB"}, []),
        ({"where": "args.text>w"}, [1]),
        ({"where": "launch_delay_ns=1500"}, [3]),
        ({"where": "depth<0.5", "kind": "cpu"}, [0]),
        ({"where": (pl.col("name").str.len_chars() == 4) & (pl.col("self_ns") < 1000)}, [2]),
    ],
)
def test_filters_choose_these_zones(trace, filters, ids):
    assert sorted(trace.search(**filters)["id"]) == ids


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"longer_than": "50"}, "a number and a unit"),
        ({"longer_than": float("nan")}, "a number and a unit"),
        ({"kind": "tpu"}, "cpu, gpu"),
        ({"match": "("}, "missing \\)"),
        ({"frame": 4}, "the frames are 3..3"),
        ({"frame": [3, 5]}, "no frame 5"),
        ({"frame": []}, "empty"),
        ({"under_match": "("}, "missing \\)"),
        ({"frame_set": "nothing"}, "no frame set 'nothing', and no zone of that name"),
        ({"where": "dept>1"}, "did you mean depth"),
        ({"where": "depth>deep"}, "cannot be compared"),
        ({"where": "args.n>1 AND depth=0"}, "more than one condition"),
        ({"where": "depth"}, "COLUMN>VALUE"),
        ({"where": pl.col("duration_ns") > pl.col("duration_ns").mean()}, "compares zones with each other"),
        ({"where": pl.col("depth") + 1}, "not true or false"),
        ({"since": "2s", "until": "1s"}, "before it starts"),
        ({"match": re.compile("blur")}, "a string or a list"),
        ({"name": b"blur"}, "a string or a list"),
        ({"frame": 3, "frame_set": 1}, "the name of a set"),
        ({"nmae": "x"}, "no filter 'nmae'"),
    ],
)
def test_a_bad_filter_names_its_fault(trace, filters, message):
    with pytest.raises(zonestore.QueryError, match=message):
        trace.stats(**filters)


@pytest.mark.parametrize(
    "call",
    [
        lambda trace: zonestore.open(3),
        lambda trace: zonestore.open(io.StringIO("[]")),
        lambda trace: zonestore.open(trace, offset=3),
        lambda trace: zonestore.compare(trace, 3),
        lambda trace: trace.stats(by=3),
        lambda trace: trace.search(limit=2.5),
        lambda trace: trace.histogram(bins="3"),
        lambda trace: trace.flame(max_depth=None),
        lambda trace: trace.flame(base="base.zones"),
        lambda trace: trace.ancestors("a"),
        lambda trace: trace.calls(layer=3),
        lambda trace: trace.save(io.StringIO()),
        lambda trace: trace.save(3),
        lambda trace: trace.save(io.BytesIO(), redact="all"),
        lambda trace: trace.sql(3),
        lambda trace: trace.with_columns(x=object()),
        lambda trace: trace.frame_times(sort="name"),
    ],
)
def test_an_argument_of_the_wrong_type_raises_one_of_our_errors(trace, call):
    with pytest.raises(zonestore.ZonestoreError):
        call(trace)


def test_arguments_take_their_natural_forms(trace):
    assert trace.stats(percentiles="95").columns[-2:] == ["counted", "p95_ns"]
    assert trace.children({0})["id"].to_list() == [1, 2]
    table = trace.scan().collect()
    result = zonestore.compare(table, trace, also_base=table, also_candidate=None)
    assert set(result.rows["verdict"]) == {"same"}
    assert zonestore.compare(trace, trace, name="absent").shifts.schema == result.shifts.schema


def test_filters_add_up_and_move_nothing(trace):
    narrowed = trace.filter(kind="cpu").filter(since=2800)
    assert narrowed.origin_ns == 1000
    assert narrowed.search(name="draw").select("id", "offset_ns", "depth").rows() == [(2, 3000, 1)]
    assert [track.name for track in narrowed.tracks] == ["main"]


def test_scan_and_the_arrow_stream_give_zone_events(trace):
    table = pa.table(trace)
    assert table.schema == trace.schema
    assert table.column_names[: len(zonestore.ZoneEvent)] == zonestore.ZoneEvent.names
    assert trace.scan().select(trace.schema.names).collect().equals(pl.DataFrame(table))
    assert trace.scan().select(pl.len()).collect().item() == 5
    assert trace.scan().head(4).collect().height == 4
    assert trace.scan().filter(pl.col("duration_ns") < 2000).select("name").head(2).collect().rows() == [
        ("draw",),
        ("blur",),
    ]
    assert duckdb.sql("select sum(self_ns) from trace where kind = 'cpu'").fetchall() == [(5000,)]


def test_a_filter_after_head_sees_only_those_rows(trace):
    assert trace.scan().head(2).filter(pl.col("depth") > 0).select("id").collect().rows() == [(1,)]


def test_merged_streams_give_one_track_and_keep_the_stream(tmp_path, monkeypatch):
    with build(tmp_path / "t.zones", ZONES) as split:
        totals = split.stats()
    monkeypatch.setenv("ZONESTORE_MERGE_STREAMS", "1")
    with zonestore.open(tmp_path / "t.zones") as merged:
        merged.save(tmp_path / "merged.zones")
    for name, merge in (("t.zones", None), ("merged.zones", False)):
        with zonestore.open(tmp_path / name, merge_streams=merge) as merged:
            assert [(track.kind, track.zones) for track in merged.tracks] == [("cpu", 3), ("gpu", 2)]
            assert merged.search(kind="gpu")["stream"].to_list() == ["stream 7", "stream 9"]
            assert merged.stats().equals(totals)


def test_an_unknown_id_and_a_closed_trace_are_errors(tmp_path):
    trace = build(tmp_path / "t.zones", ZONES)
    with pytest.raises(zonestore.QueryError, match="no zone has the id 5"):
        trace.children([5])
    trace.close()
    with pytest.raises(zonestore.InputError, match="closed"):
        trace.search()
