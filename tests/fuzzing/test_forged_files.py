"""A `.zones` file whose checksums are right and whose contents are not is refused, and the piece is named."""

from pathlib import Path

import pyarrow as pa
import pytest
from building import TINY, Zone, build

import zonestore
from fuzz.forging import Contents

ZONES = [
    Zone("frame", 0, 100),
    *(Zone("draw", 10 * n, 5, args={"n": n}, link=n) for n in range(1, 8)),
    Zone("blur", 20, 7, "queue", "gpu", link=1),
]


@pytest.fixture(scope="module")
def contents(tmp_path_factory):
    path = tmp_path_factory.mktemp("forged") / "t.zones"
    build(path, ZONES, TINY, frames=[(1, 0, 100)]).close()
    return Contents.of(path)


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "t.zones").write_bytes(data)
        with zonestore.open(tmp_path / "t.zones") as trace:
            trace.filter(where="id>=0").save(tmp_path / "copy.zones")
            return trace.stats()["total_ns"].to_list(), trace.search().height, trace.flame(under_launch=True).height

    return read


def test_sealing_alone_changes_nothing(contents, read):
    assert read(contents.sealed()) == ([100, 35, 7], 9, 3)


@pytest.mark.parametrize(
    ("table", "column", "row", "value"),
    [
        ("contexts", "kind", 0, "tpu"),
        ("contexts", "extensions", 0, ["absent"]),
        ("contexts", "recording", 0, 2**30),
        ("tracks", "context_id", 0, 2),
        ("lanes", "track_id", 0, -1),
        ("paths", "lane_id", 0, 2),
        ("paths", "label_id", 0, -1),
        ("paths", "parent_id", 0, 1),
        ("paths", "parent_id", 1, 2**31 - 1),
        ("paths", "depth", 1, -5),
        ("paths", "depth", 1, 2**31 - 1),
        ("paths", "depth", 1, None),
        ("paths", "ending", 0, 1),
        ("totals", "count", 0, 2),
        ("totals", "min_ns", 0, -1),
        ("groups", "zones", 0, -1),
        ("groups", "recording", 0, 7),
        ("presence", "path_id", 0, 3),
        ("carried", "id", 0, 8),
        ("carried", "depth", 0, -1),
        ("carried", "depth", 0, 2**40),
    ],
)
def test_a_wrong_value_in_a_side_table(contents, read, table, column, row, value):
    with pytest.raises(zonestore.DamagedFileError, match=f"t.zones: .*the table '{table}' is not valid"):
        read(contents.with_cell(table, column, row, value).sealed())


@pytest.mark.parametrize(
    ("column", "row", "value", "fault"),
    [
        ("path_id", 0, 3, "a path that does not exist"),
        ("path_id", 0, None, "a path that does not exist"),
        ("start_ns", 1, -(2**63), "outside the group's times"),
        ("start_ns", 1, None, "no start"),
        ("duration_ns", 1, 2**63 - 1, "out of range"),
        ("duration_ns", 1, None, "durations and endings differ"),
        ("launcher_id", 8, 9, "a launcher does not exist"),
        ("packed_args", 1, b'{"n":"\xff"}', "UTF8"),
    ],
)
def test_a_wrong_value_in_a_row_group(contents, read, column, row, value, fault):
    with pytest.raises(zonestore.DamagedFileError, match=rf"row group \d is not valid: .*{fault}"):
        read(contents.with_cell("zones", column, row, value).sealed())


def test_a_zone_without_a_parent_is_not_copied(contents, read):
    with pytest.raises(zonestore.DamagedFileError, match="no parent"):
        read(contents.with_cell("zones", "path_id", 8, 1).with_cell("zones", "path_id", 7, 2).sealed())


@pytest.mark.parametrize(
    ("table", "column", "row", "value"), [("zones", "duration_ns", 8, 2**40), ("presence", "path_id", -1, 0)]
)
def test_percentiles_of_zones_that_contradict_their_totals(contents, tmp_path, table, column, row, value):
    (tmp_path / "t.zones").write_bytes(contents.with_cell(table, column, row, value).sealed())
    with zonestore.open(tmp_path / "t.zones") as trace, pytest.raises(zonestore.DamagedFileError, match="'totals'"):
        trace.stats(kind="gpu", percentiles=50)


def test_a_launcher_on_the_gpu_is_none_in_a_tracy_capture(contents, tmp_path):
    (tmp_path / "t.zones").write_bytes(contents.with_cell("zones", "launcher_id", 8, 8).sealed())
    with zonestore.open(tmp_path / "t.zones") as trace:
        trace.save(tmp_path / "t.tracy")
    with zonestore.open(tmp_path / "t.tracy") as trace:
        assert trace.search(kind="gpu").select("name", "duration_ns").rows() == [("blur", 7)]


def test_a_table_of_another_shape(contents, read):
    paths, totals = contents.tables["paths"], contents.tables["totals"]
    for name, table in (
        ("paths", paths.drop_columns("depth")),
        ("totals", totals[1:]),
        ("presence", contents.tables["presence"][1:]),
        ("flows", pa.table({"source_id": [0], "target_id": [9]})),
        ("syncs", pa.table({"source_id": [9], "target_id": [0]})),
    ):
        with pytest.raises(zonestore.DamagedFileError, match=f"the table '{name}' is not valid"):
            read(contents.with_table(name, table).sealed())


@pytest.mark.parametrize("piece", ["paths", "paths.zst", "zones", "footer", "directory"])
def test_a_piece_that_cannot_be_decoded(contents, read, piece):
    with pytest.raises(zonestore.DamagedFileError, match="is not valid"):
        read(contents.sealed(lambda name, data: b"\xf7" * len(data) if name == piece else data))


@pytest.mark.parametrize(
    "fields", [{"origin_ns": 2**70}, {"origin_ns": "0"}, {"format": None}, {"tables": []}, {"tables": {}}, {"other": 1}]
)
def test_a_wrong_directory(contents, read, fields):
    with pytest.raises(zonestore.DamagedFileError, match="directory"):
        read(Contents(contents.tables, contents.group_rows, contents.directory | fields).sealed())


@pytest.mark.parametrize(
    ("table", "column", "value", "piece"),
    [("marks/zones", "zone_id", 10**6, "row group 0"), ("marks/lanes", "track_id", 99, "the table 'lanes'")],
)
def test_a_wrong_value_in_the_marks(tmp_path, table, column, value, piece):
    contents = Contents.of(Path(__file__).parents[2] / "schema/v2/frozen.zones")
    (tmp_path / "t.zones").write_bytes(contents.with_cell(table, column, 0, value).sealed())
    with zonestore.open(tmp_path / "t.zones") as trace:
        assert trace.stats(name="step")["total_ns"].to_list() == [100]
        with pytest.raises(zonestore.DamagedFileError, match=f"{piece} of the marks is not valid"):
            trace.search(of="marks")
