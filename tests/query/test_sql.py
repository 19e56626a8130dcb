"""SQL, against the same query on a plain table of all zones."""

import signal
import sys
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pytest
from building import TINY, Zone, budgets, build, zone_lists
from hypothesis import given
from hypothesis import strategies as st
from jobs import write_job
from programs import output_of, run_program

import zonestore
from zonestore.model.layers import LAYERS
from zonestore.store.reader import Store

TRAIN = Path(__file__).parents[2] / "examples/train.pt.trace.json.gz"
FRAMES = [(7, 0, 10), (8, 10, 25)]

terms = st.one_of(
    st.builds(
        "{} {} {}".format,
        st.sampled_from(["id", "start_ns", "offset_ns", "end_ns", "duration_ns", "self_ns", "depth", "frame"]),
        st.sampled_from(["=", "<", "<=", ">", ">=", "<>"]),
        st.integers(-3, 30),
    ),
    st.builds(
        "{} {}".format,
        st.sampled_from(["name", "parent", "category", "args"]),
        st.sampled_from(["= 'a'", "<> 'b'", "IN ('a', 'c')", "NOT IN ('a')", "> 'b'", "= 'depth'"]),
    ),
    st.builds(
        "{} IS {} NULL".format,
        st.sampled_from(["parent", "duration_ns", "end_ns", "launcher_id", "frame"]),
        st.sampled_from(["", "NOT"]),
    ),
    st.sampled_from(["kind = 'gpu'", "complete", "duration_ns NOT BETWEEN 2 AND 9"]),
)
tests = st.recursive(terms, lambda inner: st.builds("({} {} {})".format, inner, st.sampled_from(["AND", "OR"]), inner))


@pytest.fixture(scope="module")
def train():
    with zonestore.open(TRAIN) as trace:
        yield trace


@given(zone_lists(), budgets, st.lists(tests, min_size=1, max_size=6))
def test_what_is_pushed_down_changes_no_answer(tmp_path_factory, zones, budget, tests):
    query = " UNION ALL ".join(
        f"SELECT {n} AS test, id, name, parent, self_ns, frame FROM zones WHERE {test}" for n, test in enumerate(tests)
    )
    with build(tmp_path_factory.mktemp("sql") / "t.zones", zones, budget, frames=FRAMES) as trace:
        found, every = trace.sql(f"{query} ORDER BY 1, 2"), trace.scan().collect().to_arrow()
    with duckdb.connect() as plain:
        plain.register("every", every)
        plain.execute("CREATE TABLE zones AS FROM every")
        assert found.rows() == plain.execute(f"{query} ORDER BY 1, 2").fetchall()


@pytest.mark.parametrize(
    ("test", "count"),
    [
        ("name = 'rare'", 1),
        ("name = 'rare' AND duration_ns > 1", 1),
        ("start_ns BETWEEN 300 AND 310", 2),
        ("duration_ns > 6", 1),
        ("id = 5", 1),
    ],
)
def test_only_row_groups_that_can_match_are_read(tmp_path, monkeypatch, test, count):
    if "name" in test and int(pa.__version__.split(".")[0]) < 26:
        pytest.skip("DuckDB keeps tests of dictionaries to itself before pyarrow 26")
    zones = [Zone("rare", 10 * n, 7) if n == 50 else Zone("usual", 10 * n, 5) for n in range(90)]
    opened, open_group = set(), Store.open_group
    with build(tmp_path / "t.zones", zones, TINY) as trace:
        monkeypatch.setattr(Store, "open_group", lambda store, group: opened.add(group) or open_group(store, group))
        assert trace.sql(f"SELECT count(*) FROM zones WHERE {test}").item() == count
    assert len(opened) == 1


def test_every_column_is_that_of_a_search(train):
    columns = train.sql("FROM zones LIMIT 0").columns
    expected = train.search(columns=columns).select(columns).sort("id")
    assert {"frame", "end_ns", "launch_delay_ns", "rank", "api_kind", "op", "phase"} <= set(columns)
    assert train.sql("FROM zones ORDER BY id").equals(expected)
    assert train.scan().select(columns).collect().equals(expected)


def test_joins_windows_and_recursion(train):
    joined = train.sql("SELECT sum(k.start_ns - c.start_ns) FROM zones k JOIN zones c ON k.launcher_id = c.id")
    assert joined.item() == train.search(kind="gpu")["launch_delay_ns"].sum()
    deepest = """WITH RECURSIVE down AS (
        SELECT id, 0 AS level FROM zones WHERE parent_id IS NULL
        UNION ALL SELECT zones.id, level + 1 FROM zones JOIN down ON parent_id = down.id) SELECT max(level) FROM down"""
    assert train.sql(deepest).item() == train.search()["depth"].max()
    gaps = train.sql("SELECT start_ns - lag(start_ns) OVER (ORDER BY number) AS ns FROM frames ORDER BY number")
    assert gaps["ns"].to_list() == train.frames["start_ns"].diff().to_list()


def test_the_other_tables_agree_with_the_trace(train):
    assert train.sql("SELECT name, kind FROM contexts").rows() == [(one.name, one.kind) for one in train.contexts]
    assert sorted(train.sql("SELECT name FROM tracks")["name"]) == sorted(track.name for track in train.tracks)
    assert train.sql("SELECT count(*) FROM marks").item() == train.info()["layers"]["marks"]
    launches = train.search(kind="gpu").drop_nulls("launcher_id").select("launcher_id", "id").sort("id")
    assert (
        train.sql("SELECT source_id, target_id FROM edges WHERE type = 'launch' ORDER BY 2").rows() == launches.rows()
    )
    flows = "SELECT a.name, b.name FROM edges JOIN zones a ON source_id = a.id JOIN zones b ON target_id = b.id"
    assert ("aten::addmm", "AddmmBackward0") in train.sql(f"{flows} WHERE type = 'flow'").rows()


def test_filters_and_parameters_hold_across_ranks(tmp_path):
    with zonestore.open(write_job(tmp_path, 3), jobs=1) as job:
        found = job.sql("SELECT rank, count(*) FROM zones WHERE name = ? GROUP BY 1 ORDER BY 1", ["gemm"], frame=[0, 2])
        assert found.rows() == [(0, 2), (1, 2), (2, 2)]
        assert job.sql("SELECT DISTINCT host FROM contexts", rank=2).rows() == [("node1",)]
        assert job.sql("SELECT count(*), min(set) FROM frames", frame_set="load").rows() == [(12, "load")]


def test_numbers_stay_numbers_and_text_stays_text(cli, train):
    query = "SELECT sum(2), 1.5 AS f, sum(start_ns) * 10000000 AS big, '\"}' AS args, 1 AS a, 2 AS a FROM zones"
    zones = train.search()
    expected = [2 * len(zones), 1.5, sum(zones["start_ns"]) * 10**7, '"}', 1, 2]
    assert list(cli("sql", TRAIN, query, "--format", "json").json[0].values()) == expected
    assert train.sql(query).dtypes[:2] == [pl.Int64, pl.Float64]
    assert train.sql("SELECT to_seconds(90), 'a'::BLOB, 1").row(0) == ("00:01:30", "a", 1)
    assert train.sql("SELECT max((args->>'bytes')::BIGINT) > 1000000 FROM zones").item()


@pytest.mark.parametrize(
    "query",
    [
        "FROM read_text('{}/secret.csv')",
        "FROM '{}/secret.csv'",
        "FROM glob('{}/*')",
        "COPY zones TO '{}/out.csv'; SELECT 1",
        "ATTACH '{}/out.db'; SELECT 1",
        "SET enable_external_access = true; FROM '{}/secret.csv'",
        "RESET lock_configuration; SELECT 1",
        "SET extension_directory = '{}'; SELECT 1",
        "LOAD '{}/secret.csv'; SELECT 1",
        "CREATE PERSISTENT SECRET s (TYPE http); SELECT 1",
        "FROM variable",
    ],
)
def test_a_query_reaches_nothing_but_the_trace(train, tmp_path, monkeypatch, query):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "secret.csv").write_text("a\n1\n")
    variable = pl.DataFrame({"a": [1]})  # noqa: F841
    with pytest.raises(zonestore.QueryError):
        train.sql(query.format(tmp_path))
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["secret.csv"]


def test_no_extension_can_be_fetched(train):
    names = ("enable_external_access", "autoinstall_known_extensions", "autoload_known_extensions")
    assert train.sql(f"SELECT value FROM duckdb_settings() WHERE name IN {names}")["value"].to_list() == ["false"] * 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["SELEC 1"], "syntax error"),
        (["SELECT nmae FROM zones"], '"name"'),
        (["SELECT name::INT FROM zones"], "Could not convert"),
        ([" "], "no rows"),
        ([], "give a trace and then a query"),
    ],
)
def test_a_bad_query_gets_one_line(cli, arguments, cause):
    outcome = cli("sql", TRAIN, *arguments)
    assert (outcome.status, cause in outcome.err, outcome.err.count("\n"), outcome.out) == (2, True, 1, "")


def test_damage_is_reported_as_damage(tmp_path):
    build(path := tmp_path / "t.zones", [Zone("a", n, 1) for n in range(50)]).close()
    path.write_bytes(path.read_bytes()[:8] + b"\xff\xff" + path.read_bytes()[10:])
    with zonestore.open(path) as trace, pytest.raises(zonestore.DamagedFileError):
        trace.sql("SELECT sum(duration_ns) FROM zones")


def test_the_schema_describes_each_column_with_or_without_a_trace(cli, train):
    for arguments in ([], [TRAIN]):
        rows = cli("sql", "--schema", *arguments, "--format", "json").json
        assert {row["table"] for row in rows} == {*LAYERS, "frames", "edges", "contexts", "tracks"}
        assert {row["column"] for row in rows if row["table"] == "zones"} == set(train.sql("FROM zones").columns)
        assert not [row for row in rows if "trace's own" in row["meaning"]]


def test_a_query_that_stops_early_lets_its_program_end_quietly(tmp_path):
    build(tmp_path / "t.zones", [Zone("a", n, 1) for n in range(600)], TINY).close()
    program = """
        import sys, zonestore
        from zonestore.cli import run_as_process
        print(zonestore.open("t.zones").sql("SELECT name FROM zones LIMIT 1").item(), flush=True)
        sys.argv[1:] = ["sql", "t.zones", "SELECT id FROM zones", "--limit", "1", "--format", "csv"]
        run_as_process()
    """
    assert output_of(tmp_path, program) == ["a", "id", "0"]


@pytest.mark.skipif(sys.platform == "win32", reason="it needs signals")
@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM"])
def test_a_signal_ends_a_query_that_would_never_end(tmp_path, ending):
    build(tmp_path / "t.zones", [Zone("a", 0, 1)]).close()
    program = f"""
        import os, signal, sys
        from zonestore.cli import run_as_process
        from zonestore.query.sql import database

        def scanner(*arguments, real=database._Source.scanner, **options):
            os.kill(os.getpid(), signal.{ending})
            return real(*arguments, **options)

        database._Source.scanner = scanner
        endless = "WITH RECURSIVE r(n) AS (SELECT id FROM zones UNION ALL SELECT n + 1 FROM r) SELECT max(n) FROM r"
        sys.argv[1:] = ["sql", "t.zones", endless]
        run_as_process()
    """
    done = run_program(tmp_path, program)
    assert (done.returncode, done.stderr) == (128 + getattr(signal, ending), "")
