import hashlib
import json
import runpy
from pathlib import Path

import described_reader
import pytest
from building import budgets, build, zone_lists
from hypothesis import given

import zonestore
from zonestore.model.layers import LAYERS
from zonestore.model.zone_event import EXTENSIONS, ZONE_EVENT
from zonestore.store.tables import DECLARED, OF_SEGMENT, OF_TRACE
from zonestore.store.versions import FORMAT_VERSION

SCHEMA = Path(__file__).parents[1] / "schema"
each_version = pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))


def frozen(version):
    folder = SCHEMA / f"v{version}"
    return folder / "frozen.zones", json.loads((folder / "frozen.json").read_text(encoding="utf-8"))


def zones_of(trace):
    rows = trace.scan().select(trace.schema.names).drop("offset_ns", "lane_id").collect().to_dicts()
    return [{column: value for column, value in row.items() if value is not None} for row in rows]


def columns_with_values(rows):
    return {column for row in rows for column, value in row.items() if value is not None}


def assert_holds(table, rows):
    """Later versions may add columns."""
    columns = [column for column in table.column_names if column in columns_with_values(rows)]
    assert table.select(columns).to_pylist() == [{column: row.get(column) for column in columns} for row in rows]
    assert columns_with_values(rows) - {"buckets"} <= set(columns)


def test_the_generated_schema_is_current():
    for path, text in runpy.run_path(SCHEMA / "generate.py")["generated"]().items():
        assert path.read_text(encoding="utf-8") == text, "a change needs a new format version, and `make schema`"


def test_no_file_of_a_frozen_version_has_changed():
    lines = (SCHEMA / "SHA256SUMS").read_text(encoding="ascii").splitlines()
    found = {path.relative_to(SCHEMA).as_posix(): path.read_bytes() for path in SCHEMA.glob("v*/*")}
    assert {name: hashlib.sha256(data).hexdigest() for name, data in found.items()} == {
        name: checksum for checksum, name in map(str.split, lines)
    }


def test_the_newest_frozen_file_has_a_value_in_every_column_of_every_table_and_layer():
    _, expected = frozen(FORMAT_VERSION)
    rows = {name: expected[name] for name in ("contexts", *OF_TRACE)}
    for name in OF_SEGMENT.keys() - {"contexts"}:
        rows[name] = [row for own in expected["side_tables"].values() for row in own.get(name, [])]
    rows["buckets"] = [row for node in rows["pyramid"] for row in node["buckets"]]
    # The described reader follows these, and checks what it finds there.
    places = {"offset", "length", "crc32"}
    for name, table in DECLARED.items():
        assert set(table.names) - places <= columns_with_values(rows[name]), name
    for name, layer in LAYERS.items():
        assert {"name", *layer.extensions.names} <= columns_with_values(expected[name]), name
    of_zones = {name for schema in (ZONE_EVENT, *EXTENSIONS.values()) for name in schema.names}
    assert of_zones - {"offset_ns", "lane_id"} <= columns_with_values(expected["zones"])


@each_version
def test_the_frozen_file_opens_whole(version):
    path, expected = frozen(version)
    with zonestore.open(path) as trace:
        assert zones_of(trace) == expected["zones"]
        for layer in LAYERS:
            assert zones_of(trace.filter(of=layer)) == expected.get(layer, [])
        assert trace.origin_ns == expected["origin_ns"]
        assert [(c.name, c.kind, c.host, c.rank) for c in trace.contexts] == [
            (c["name"], c["kind"], c["host"], c["rank"]) for c in expected["contexts"]
        ]
        assert sorted(track.name for track in trace.tracks) == sorted(track["name"] for track in expected["tracks"])
        assert sorted(trace.frames.select("set", "number", "start_ns").rows()) == sorted(
            (frame["set"], frame["number"], frame["start_ns"]) for frame in expected["frames"]
        )
        for type, table in (("flow", "flows"), ("sync", "syncs")):
            assert trace.edges.filter(type=type).drop("type").to_dicts() == expected.get(table, [])
        assert list(map(vars, trace.warnings)) == expected["warnings"]
        assert trace.info()["skipped"] == {row["type"]: row["count"] for row in expected["skipped"]}
        assert trace.kinds["buffer"].operation_name(6, 1) == "hipLaunchKernel"
        assert trace.search(name="copy", stack=True)["stack"].to_list() == [["step", "hipLaunchKernel", "copy"]]
        assert trace.stats(name="step").select("count", "total_ns", "self_ns").rows() == [(1, 100, 65)]
        assert trace.stats(name="step", since=1012, until=1065)["self_ns"].to_list() == [20]


@pytest.mark.parametrize("version", range(2, FORMAT_VERSION + 1))
def test_the_frozen_file_gives_its_side_tables(version):
    path, expected = frozen(version)
    with zonestore.open(path) as trace:
        store = trace._dataset.parts[0].store
        store.verify()
        assert_holds(store.table("contexts"), expected["contexts"])
        assert vars(trace.contexts[1].device_properties) == json.loads(expected["contexts"][1]["device_properties"])
        for layer, tables in expected["side_tables"].items():
            for name, rows in tables.items():
                assert_holds(store.of(layer).table(name), rows)
            for number, node in enumerate(tables.get("pyramid", [])):
                assert_holds(store.of(layer).node(number), node["buckets"])


@each_version
def test_the_description_suffices_to_read_the_frozen_file(version):
    path, expected = frozen(version)
    assert described_reader.read(path) == expected


@given(zone_lists(), budgets)
def test_the_description_suffices_to_read_what_is_written_today(tmp_path_factory, zones, budget):
    path = tmp_path_factory.mktemp("described") / "t.zones"
    with build(path, zones, budget) as trace:
        assert described_reader.read(path)["zones"] == zones_of(trace)
