import json
from datetime import timedelta

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from building import budgets
from hypothesis import given, settings
from hypothesis import strategies as st

import zonestore
from zonestore import writer
from zonestore.ingest import feeding, limits


@pytest.fixture(autouse=True, params=[0, writer._FEW_ROWS], ids=["as columns", "as rows"])
def small_tables(request, monkeypatch):
    """Both ways must take and refuse the same."""
    monkeypatch.setattr(writer, "_FEW_ROWS", request.param)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "mine.zones"


def rows(path, *columns):
    with zonestore.open(path) as trace:
        return trace.scan().select(columns).collect().rows()


def test_zones_added_in_each_way_nest_together(path):
    with zonestore.Writer(path) as out:
        main = out.context("game").track("main")
        main.add("cull", start_ns=20, duration_ns=5, file="cull.c", line=7, args={"n": np.int64(3)})
        main.begin("frame", 10)
        main.add_table(pl.DataFrame({"name": ["draw"], "start_ns": [12], "end_ns": [30]}))
        main.end(50, category="loop")
        main.begin("exit", 60)
    assert rows(path, "name", "depth", "duration_ns", "self_ns", "category", "line", "args") == [
        ("frame", 0, 40, 22, "loop", None, None),
        ("draw", 1, 18, 13, None, None, None),
        ("cull", 2, 5, 5, None, 7, '{"n":3}'),
        ("exit", 0, None, None, None, None, None),
    ]


def test_of_equal_intervals_the_one_begun_first_is_the_parent(path):
    with zonestore.Writer(path) as out:
        main = out.context("p").track("t")
        main.begin("outer", 0)
        main.begin("inner", 0)
        main.end(5)
        main.end(5)
    assert rows(path, "name", "depth") == [("outer", 0), ("inner", 1)]


@pytest.mark.parametrize(("nested", "role", "depth"), [(None, "work", 0), (None, "annotation", 1), (True, "work", 1)])
def test_overlap_on_a_gpu_is_concurrency_unless_it_is_said_to_nest(path, nested, role, depth):
    with zonestore.Writer(path) as out:
        stream = out.context("GPU", kind="gpu").track("stream", nested=nested)
        stream.add("long", 0, 100, role=role)
        stream.add("short", 10, 5)
    assert rows(path, "name", "depth") == [("long", 0), ("short", depth)]


def test_a_correlation_id_ties_a_kernel_to_its_launch(path):
    with zonestore.Writer(path) as out:
        out.context("GPU", kind="gpu").track("stream").add("kernel", 30, 5, correlation_id=9)
        out.context("host").track("main").add("launch", 10, 5, correlation_id=9)
    assert rows(path, "id", "name", "launcher_id") == [(0, "launch", None), (1, "kernel", 0)]


@pytest.mark.parametrize(
    ("type", "value"),
    [
        (pa.float32(), 0.5),
        (pa.uint64(), 2**64 - 1),
        (pa.int8(), -128),
        (pa.bool_(), True),
        (pa.string(), "é"),
        (pa.binary(), b"\0"),
        (pa.duration("us"), timedelta(seconds=1)),
        (pa.list_(pa.int32()), [1, 2, 3]),
    ],
    ids=str,
)
def test_an_extension_column_keeps_its_values(path, type, value):
    with zonestore.Writer(path) as out:
        track = out.context("p", extensions={"extra": type}).track("t")
        track.add("a", 0, 1, extra=value)
        track.add("b", 2, 1)
        track.add_table(
            pa.table({"name": ["c"], "start_ns": [4], "duration_ns": [1], "extra": pa.array([value], type)})
        )
    assert rows(path, "extra") == [(value,), (None,), (value,)]


def test_kinds_and_api_columns_are_stored(path):
    with zonestore.Writer(path) as out:
        out.kinds["mine"].declare(3, "IO", ["read", "write"])
        out.context("p").track("t").add("write", 0, 1, api_kind="IO", operation="write", status="EIO")
    assert zonestore.open(path).kinds["mine"].operation_name(3, 1) == "write"
    assert rows(path, "api_kind", "status") == [("IO", "EIO")]


@pytest.mark.parametrize("as_table", [False, True])
@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("small", 300),
        ("small", 1.5),
        ("small", "1"),
        ("ratio", 1e300),
        ("ratio", "high"),
        ("sizes", [1.5]),
        ("sizes", ["1"]),
        ("name", 5),
        ("name", None),
        ("start_ns", 0.5),
        ("start_ns", 2**63 - 1),
        ("duration_ns", -1),
        ("role", "boss"),
        ("args", "[1]"),
        ("undeclared", 1),
    ],
)
def test_a_value_that_does_not_fit_is_refused_with_its_column(path, column, value, as_table):
    types = {"small": pa.int8(), "ratio": pa.float32(), "sizes": pa.list_(pa.int32())}
    zone = {"name": "bad", "start_ns": 0, "duration_ns": 1, column: value}
    with zonestore.Writer(path) as out:
        track = out.context("p", extensions=types).track("t")
        with pytest.raises(zonestore.OutputError, match=f"column '{column}'"):
            track.add_table(pa.Table.from_pylist([zone])) if as_table else track.add(**zone)
        track.add("good", 0, 1)
    assert rows(path, "name") == [("good",)]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda out: out.context("p", kind="tpu"), "'cpu' or 'gpu'"),
        (lambda out: out.context("p", extensions={"depth": pa.int8()}), "'depth' is built in"),
        (lambda out: [out.context("p", extensions={"x": type}) for type in (pa.int8(), pa.bool_())], "'x'"),
        (lambda out: out.context("p", extensions={"": pa.int8()}), "is empty or is used twice"),
        (lambda out: out.context("p").track("t").end(5), "no open zone"),
        (lambda out: out.context("p").track("t").end(5, start_ns=1), "neither 'start_ns'"),
        (lambda out: out.context("p").track("t").begin("a", 5, duration_ns=1), "no 'duration_ns'"),
        (lambda out: [(track := out.context("p").track("t")).begin("a", 5), track.end(4)], "starts later, at 5"),
        (lambda out: out.kinds["mine"].declare("IO", 1), "column 'number'"),
        (lambda out: out.kinds["mine"].declare(1, "IO", "read"), "list of names"),
        (lambda out: out.kinds["mine"].declare(1, "IO", [1]), "column 'operations'"),
        (lambda out: out.context("p").track("t").add_table([1]), "Arrow table"),
        (lambda out: out.context("p").track("t").add_table(pa.table({"name": ["a"]})), "'start_ns'"),
    ],
)
def test_a_mistake_is_named_and_leaves_an_earlier_file_as_it_was(path, mistake, message):
    path.write_text("earlier")
    with pytest.raises(zonestore.OutputError, match=message), zonestore.Writer(path) as out:
        mistake(out)
    assert path.read_text() == "earlier"


def test_a_table_may_have_both_durations_and_ends_if_they_agree(path):
    table = pl.DataFrame({"name": ["a", "b", "c"], "start_ns": [0, 10, 20], "duration_ns": [1, 2, None]})
    with zonestore.Writer(path) as out:
        track = out.context("p").track("t")
        with pytest.raises(zonestore.OutputError, match=r"'end_ns'.*disagrees"):
            track.add_table(table.with_columns(end_ns=pl.Series([1, 13, 23])))
        track.add_table(table.with_columns(end_ns=pl.Series([1, None, 23])))
    assert rows(path, "duration_ns") == [(1,), (2,), (3,)]


def test_a_time_in_an_extension_keeps_its_nanoseconds(path):
    with zonestore.Writer(path) as out:
        track = out.context("p", extensions={"wait": pa.duration("ns")}).track("t")
        track.add("a", 0, 1, wait=np.timedelta64(1_001, "ns"))
    assert rows(path, pl.col("wait").dt.total_nanoseconds()) == [(1_001,)]


@pytest.mark.parametrize("name", ["mine.json", "mine.PFTRACE", "mine.zones.gz"])
def test_the_suffix_of_another_format_is_refused(tmp_path, name):
    with pytest.raises(zonestore.OutputError, match=r"makes a \.zones file"):
        zonestore.Writer(tmp_path / name)


def test_the_callers_own_error_passes_through(path):
    with pytest.raises(FileNotFoundError), zonestore.Writer(path):
        raise FileNotFoundError
    assert not list(path.parent.iterdir())


def test_the_file_appears_on_close_and_takes_nothing_after(path):
    out = zonestore.Writer(path)
    track = out.context("p").track("t")
    assert not path.exists()
    out.close()
    out.close()
    assert rows(path, "name") == []
    with pytest.raises(zonestore.OutputError, match="closed"):
        track.add("late", 0, 1)


@settings(max_examples=25)
@given(st.lists(st.tuples(st.text(max_size=2), st.integers(-(2**61), 2**61), st.integers(0, 2**50), st.booleans())))
def test_single_zones_and_batches_in_any_order_all_arrive(tmp_path_factory, zones):
    path = tmp_path_factory.mktemp("writer") / "any.zones"
    with pytest.MonkeyPatch.context() as patch, zonestore.Writer(path) as out:
        patch.setattr(writer, "_HELD_BYTES", 1200)
        track = out.context("GPU", kind="gpu").track("stream")
        for name, start_ns, duration_ns, batched in zones:
            zone = {"name": name, "start_ns": start_ns, "duration_ns": duration_ns, "args": {"of": name}}
            track.add_table(pl.DataFrame([zone])) if batched else track.add(**zone)
    found = rows(path, "name", "start_ns", "duration_ns", "args")
    assert sorted(row[:3] for row in found) == sorted(zone[:3] for zone in zones)
    assert all(json.loads(row[3]) == {"of": row[0]} for row in found)


def test_a_caller_may_fill_the_memory_of_a_batch_again(tmp_path):
    starts = np.zeros(2, np.int64)
    with zonestore.Writer(tmp_path / "run.zones") as out:
        track = out.context("app").track("main")
        for first in (10, 30):
            starts[:] = first, first + 10
            names = pa.array(["a", "b"]).dictionary_encode()
            track.add_table(pa.table({"name": names, "start_ns": starts, "duration_ns": starts // 10}))
    found = zonestore.open(tmp_path / "run.zones").search().select("name", "start_ns", "duration_ns").rows()
    assert found == [("a", 10, 1), ("b", 20, 2), ("a", 30, 3), ("b", 40, 4)]


VALUES = {
    pa.int64(): st.integers(-9, 9),
    pa.string(): st.text("ab", max_size=2),
    pa.list_(pa.int32()): st.lists(st.integers(0, 9), max_size=2),
    pa.bool_(): st.booleans(),
}
EXTENSIONS = {f"e{number}": type for number, type in enumerate(2 * list(VALUES))}
settings_of_zone = st.fixed_dictionaries({}, optional={name: VALUES[type] for name, type in EXTENSIONS.items()})


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(0, 3), st.booleans(), settings_of_zone), min_size=1, max_size=12), budgets)
def test_sparse_extensions_stay_with_their_zones(tmp_path_factory, zones, budget):
    path = tmp_path_factory.mktemp("writer") / "sparse.zones"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(feeding, "_WHOLE_EXTENSIONS", 1)
        patch.setattr(writer, "_HELD_BYTES", 2000)
        patch.setattr(limits, "DEFAULT", budget)
        with zonestore.Writer(path) as out:
            contexts = [out.context(kind, kind, extensions=EXTENSIONS) for kind in ("cpu", "gpu")]
            tracks = [context.track("track") for context in 2 * contexts]
            for number, (track, batched, values) in enumerate(zones):
                zone = {"name": "a", "start_ns": -number, "duration_ns": 1}
                columns = {name: pa.array([value], EXTENSIONS.get(name)) for name, value in (zone | values).items()}
                tracks[track].add_table(pa.table(columns)) if batched else tracks[track].add(**zone, **values)
    found = {-start: values for start, *values in rows(path, "start_ns", *EXTENSIONS)}
    assert found == {number: list(map(values.get, EXTENSIONS)) for number, (_, _, values) in enumerate(zones)}


def test_zones_are_passed_on_by_their_bytes(path, monkeypatch):
    batches, real = [], feeding.Feeder.add_zones
    monkeypatch.setattr(
        feeding.Feeder, "add_zones", lambda self, zones: batches.append(len(zones)) or real(self, zones)
    )
    monkeypatch.setattr(writer, "_HELD_BYTES", 100_000)
    with zonestore.Writer(path) as out:
        tracks = [out.context("app").track("thread") for _ in range(30)]
        for track in tracks:
            track.add("query", 0, 1, args={"sql": 10_000 * "x"})
    assert batches == [10, 10, 10, 0]


def test_a_list_of_text_views_is_stored(path):
    with zonestore.Writer(path) as out:
        track = out.context("app", extensions={"tags": pa.list_(pa.string_view())}).track("main")
        track.add("late", 5, 1, tags=["a"])
        track.add("early", 0, 1)
    assert rows(path, "name", "tags") == [("early", None), ("late", ["a"])]
