import json
import runpy
from pathlib import Path

import described_reader
import pytest
from building import budgets, build, zone_lists
from hypothesis import given

import zonestore
from zonestore.model.layers import LAYERS
from zonestore.store.versions import FORMAT_VERSION

SCHEMA = Path(__file__).parents[1] / "schema"
each_version = pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))


def frozen(version):
    folder = SCHEMA / f"v{version}"
    return folder / "frozen.zones", json.loads((folder / "frozen.json").read_text(encoding="utf-8"))


def zones_of(trace):
    rows = trace.scan().select(trace.schema.names).drop("offset_ns", "lane_id").collect().to_dicts()
    return [{column: value for column, value in row.items() if value is not None} for row in rows]


def test_the_generated_schema_is_current():
    for path, text in runpy.run_path(SCHEMA / "generate.py")["generated"]().items():
        assert path.read_text(encoding="utf-8") == text, "run `make schema`"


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


@each_version
def test_the_description_suffices_to_read_the_frozen_file(version):
    path, expected = frozen(version)
    assert described_reader.read(path) == expected


@given(zone_lists(), budgets)
def test_the_description_suffices_to_read_what_is_written_today(tmp_path_factory, zones, budget):
    path = tmp_path_factory.mktemp("described") / "t.zones"
    with build(path, zones, budget) as trace:
        assert described_reader.read(path)["zones"] == zones_of(trace)
