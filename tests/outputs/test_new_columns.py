"""`Trace.with_columns`, and traces and files as inputs and outputs."""

import gzip
import io
from pathlib import Path

import duckdb
import polars as pl
import pytest
from building import Zone, budgets, build, zone_lists
from hypothesis import given
from hypothesis import strategies as st
from jobs import answers, write_job

import zonestore

TRAIN = Path(__file__).parents[2] / "examples/train.pt.trace.json.gz"
CHANGES = {
    "late": pl.col("start_ns") > 10,
    "name": pl.when(pl.col("duration_ns") > 5).then(pl.lit("long")).otherwise("name"),
    "category": pl.col("track") + "!",
    "args": '{"frame":' + pl.col("frame").fill_null(0).cast(pl.String) + "}",
}


def zones_of(trace):
    return trace.scan().drop("path_id", "lane_id", "parent", "stem", "op", "kernel_class", "activity").collect()


@given(
    zone_lists(),
    budgets,
    st.sets(st.sampled_from(list(CHANGES))),
    st.sampled_from([{}, {"kind": "cpu"}, {"longer_than": 3, "since": 5}, {"name": "a"}, {"under": "b"}]),
)
def test_the_result_is_what_polars_makes_of_a_scan(tmp_path_factory, zones, budget, names, chosen):
    changes = {name: CHANGES[name] for name in sorted(names)}
    with build(tmp_path_factory.mktemp("new") / "t.zones", zones, budget, frames=[(4, 0, 20)]) as trace:
        expected = zones_of(trace.filter(**chosen)).with_columns(**changes)
        changed = trace.filter(**chosen).with_columns(**changes)
    with changed:
        assert (
            zones_of(changed).select(expected.columns).equals(expected) if len(expected) else not len(zones_of(changed))
        )


def test_frames_ranks_epochs_flows_and_marks_are_kept(tmp_path):
    with zonestore.open(write_job(tmp_path, 3, slow={(1, 2): 500_000}), jobs=1) as job:
        tagged = job.with_columns(odd=pl.col("rank") % 2 == 1)
        assert tagged.stats(by="odd", name="gemm")["odd", "count"].rows() == [(False, 8), (True, 4)]
        assert tagged.frames.equals(job.frames)
        assert [one.epoch_ns for one in tagged.contexts] == [one.epoch_ns for one in job.contexts]
        assert answers(tagged) | {"search": None} == answers(job) | {"search": None}
    with zonestore.open(TRAIN) as trace:
        renamed = trace.with_columns(pl.col("name").str.replace("load_batch", "loader"))
        for table in ("edges", "frames", "contexts", "tracks"):
            assert renamed.sql(f"FROM {table}").equals(trace.sql(f"FROM {table}"))
        assert renamed.info()["layers"] == trace.info()["layers"]
        assert renamed.stats(name="loader")["total_ns"].equals(trace.stats(name="load_batch")["total_ns"])


def test_no_old_name_stays_in_the_file(tmp_path):
    with build(tmp_path / "t.zones", [Zone("old", 0, 9)]) as trace:
        assert trace.with_columns(name=pl.lit("new"))._dataset.parts[0].labels["name"].to_pylist() == ["new"]


def test_a_column_can_be_changed_again_and_be_made_from_arguments(tmp_path):
    with build(tmp_path / "t.zones", [Zone("a", 0, 9, args={"n": 4}), Zone("b", 1, 2)]) as trace:
        once = trace.with_columns(twice=pl.col("args.n") * 2, one=1)
        again = once.with_columns(pl.col("twice").cast(pl.String), args=pl.struct(size="one"))
        assert again.search()["twice", "args"].rows() == [("8.0", '{"size":1}'), (None, '{"size":1}')]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"start_ns": pl.col("start_ns") + 1}, "cannot be changed"),
        ({"x": pl.col("duration_ns").mean()}, "compares zones"),
        ({"x": pl.col("name").shift()}, "compares zones"),
        ({"x": pl.int_range(pl.len())}, "compares zones"),
        ({"x": pl.all()}, "several columns"),
        ({"x": pl.col("nmae")}, "did you mean name"),
        ({"name": pl.lit(None, pl.String)}, "nulls"),
        ({"name": pl.col("depth")}, "does not fit"),
        ({"args": pl.lit("[")}, "does not fit"),
        ({"frame": 7}, "cannot be changed"),
        ({"Name": 1}, "could not tell"),
        ({"args.n": 1}, "one argument"),
    ],
)
def test_a_change_that_cannot_be_made_names_its_fault(tmp_path, changes, cause):
    with build(tmp_path / "t.zones", [Zone("a", 0, 9)]) as trace, pytest.raises(zonestore.QueryError, match=cause):
        trace.with_columns(**changes)


@pytest.mark.parametrize(
    ("test", "names"),
    [
        (pl.col("args.n") > 9, "bd"),
        (pl.col("args.n") == 2**60, ""),
        (pl.col("args.n") > pl.col("args.m"), "bd"),
        ((pl.col("args.n") < 10) | (pl.col("args.m") == "x"), "ac"),
        (~(pl.col("args.n") <= pl.col("args.m")), "bd"),
        (pl.col("args.n") + pl.col("args.m") == 19, "ab"),
        (pl.col("args.n").is_in([9, 11]), "a"),
        (pl.col("args.n").str.starts_with("l"), "c"),
        (pl.col("args.n").is_not_null(), "abcd"),
    ],
)
def test_an_argument_is_a_number_where_an_expression_needs_one(tmp_path, test, names):
    args = [{"n": 9, "m": 10}, {"n": 10, "m": 9}, {"n": "lots", "m": "x"}, {"n": 2**60 + 1, "m": 2**60}]
    with build(tmp_path / "t.zones", [Zone("abcd"[n], n, 1, args=own) for n, own in enumerate(args)]) as trace:
        assert "".join(trace.search(where=test)["name"]) == names


def test_open_traces_join_as_their_files_do(tmp_path):
    files = sorted(write_job(tmp_path, 3, slow={(1, 2): 500_000}).iterdir())
    with zonestore.open(list(map(zonestore.open, files)), jobs=1) as joined, zonestore.open(files, jobs=1) as job:
        assert (joined.frames.equals(job.frames), joined.contexts) == (True, job.contexts)
        assert answers(joined) | {"clocks": None} == answers(job) | {"clocks": None}
    with zonestore.open(TRAIN) as trace:
        assert zonestore.open([trace]).sql("FROM edges").equals(trace.sql("FROM edges"))
        halves = zonestore.open([trace.filter(kind="cpu"), trace.filter(kind="gpu")], jobs=1)
        assert halves.info()["zones"] == trace.info()["zones"]


@pytest.mark.parametrize("format", [None, "chrome", "tracy", "parquet"])
def test_a_trace_goes_through_a_file_object(format):
    with TRAIN.open("rb") as file, zonestore.open(file) as trace:
        trace.save(out := io.BytesIO(), format=format)
        out.seek(0)
        assert zonestore.open(out).stats(kind="gpu").equals(trace.stats(kind="gpu"))


def test_a_file_object_gets_the_format_of_its_name_and_is_not_compressed_twice(tmp_path):
    with zonestore.open(TRAIN) as trace, gzip.open(tmp_path / "t.json.gz", "wb") as out:
        trace.save(out)
    assert gzip.decompress((tmp_path / "t.json.gz").read_bytes()).startswith(b"{")


def test_a_duckdb_relation_opens_and_a_mean_is_a_time():
    with zonestore.open(
        duckdb.sql("SELECT 'a' AS name, 10 * n AS start_ns, n AS duration_ns FROM range(4) t(n)")
    ) as one:
        assert one.search(longer_than=one.search()["duration_ns"].mean())["duration_ns"].to_list() == [2, 3]
