import json

import duckdb
import polars as pl
import pyarrow as pa
import pytest
from building import TINY, Zone, build
from hypothesis import given
from hypothesis import strategies as st

import zonestore
from zonestore.ingest.limits import Budget
from zonestore.store import versions
from zonestore.store.args import pack_args, unpack_args

ZONES = [Zone("frame", 2**60, 50), Zone("blur", 2**60 + 9, 7, "queue", "gpu"), Zone("draw", 2**60 + 1, 5)]

values = st.recursive(
    st.none() | st.integers(-(10**20), 10**20) | st.integers(0, 9) | st.floats() | st.text('":\x01 0a'),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=4,
)
texts = st.dictionaries(st.sampled_from("abc"), values).map(json.dumps) | st.text('":\x01 019,}\xff')


@given(st.lists(st.none() | texts), st.integers(0, 2))
def test_any_arguments_survive_packing(texts, first):
    column = pa.array(texts, pa.large_string())[first:]
    assert unpack_args(pack_args(column).dictionary_decode()).equals(column)


def test_duckdb_and_polars_open_the_file_without_help(tmp_path):
    path = tmp_path / "t.zones"
    build(path, ZONES).close()
    test = f"kind = 'gpu' and context = 'GPU' and track = 'queue' and name like 'bl%' and start_ns > {2**60}"
    assert duckdb.sql(f"select name, duration_ns from read_parquet('{path}') where {test}").fetchall() == [("blur", 7)]
    assert pl.scan_parquet(path).sql(f"select name, duration_ns from self where {test}").collect().rows() == [
        ("blur", 7)
    ]


def test_a_newer_version_is_refused_by_naming_both(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(versions, "FORMAT_VERSION", 7)
        build(tmp_path / "t.zones", ZONES).close()
    with pytest.raises(zonestore.FormatVersionError, match=f"t.zones.*version 7.*version {versions.FORMAT_VERSION}"):
        zonestore.open(tmp_path / "t.zones")


def test_an_older_file_passes_through_each_upgrade_in_turn(tmp_path, monkeypatch):
    def renaming(suffix):
        class Step(versions.Upgrade):
            def table(self, layer, name):
                table = self.older.table(layer, name)
                if name != "labels":
                    return table
                return table.set_column(0, "name", pa.array([f"{old}{suffix}" for old in table["name"]], table[0].type))

        return Step

    build(tmp_path / "t.zones", ZONES).close()
    written = versions.FORMAT_VERSION
    monkeypatch.setattr(versions, "UPGRADES", {written: renaming(" 2"), written + 1: renaming(" 3")})
    monkeypatch.setattr(versions, "FORMAT_VERSION", written + 2)
    with zonestore.open(tmp_path / "t.zones") as trace:
        trace.save(tmp_path / "new.zones")
    with zonestore.open(tmp_path / "new.zones") as trace:
        assert trace.search()["name"].to_list() == ["frame 2 3", "draw 2 3", "blur 2 3"]


def test_queries_read_only_the_row_groups_that_the_indexes_allow(tmp_path, monkeypatch):
    zones = [Zone("main", 0, 10_000), *(Zone("rare" if n == 30 else "tick", 100 * n, n) for n in range(1, 60))]
    read = set()
    with build(tmp_path / "t.zones", zones, TINY) as trace:
        store = trace._dataset.parts[0].store
        open_group = store.open_group
        monkeypatch.setattr(store, "open_group", lambda group: read.add(group) or open_group(group))

        def groups_read(query):
            read.clear()
            assert query().height
            return len(read)

        assert groups_read(trace.search) == len(store.table("groups")) > 15
        assert groups_read(trace.stats) == groups_read(lambda: trace.flame(under="main")) == 0
        assert groups_read(lambda: trace.search(name="rare")) == 1
        assert groups_read(lambda: trace.stats(since=3000, until=3010)) == 2
        assert groups_read(lambda: trace.search(longer_than=58)) == 2
        assert groups_read(trace.scan().filter(pl.col("name") == "rare").collect) == 1
        assert groups_read(trace.scan().filter(pl.col("start_ns") > 5800, pl.col("kind") == "cpu").collect) == 2


def test_long_names_are_spread_over_row_groups_and_batches(tmp_path):
    names = [f"{number}{2_000_000 * 'x'}" for number in range(6)]
    zones = [Zone(name, number, 1) for number, name in enumerate(names)]
    with build(tmp_path / "t.zones", zones, Budget(name_bytes=3_000_000)) as trace:
        assert trace.search()["name"].to_list() == names
        assert trace._dataset.parts[0].store.array("groups", "zones").max() == 2
