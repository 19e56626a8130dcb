import gzip
import sqlite3
from contextlib import closing

import pytest
from rocm_outputs import Call, Process, broken_off, write_rocpd

import zonestore
from zonestore.model.errors import InputError


@pytest.fixture
def database(tmp_path):
    folder = tmp_path / "a #1? 100%"
    folder.mkdir()
    return write_rocpd(folder, Process(1, [Call("hipFree", 10, 20, 1)]))


def change(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def test_a_database_in_wal_mode_is_read_without_a_file_beside_it(database):
    change(database, "PRAGMA journal_mode = WAL")
    before = database.read_bytes()
    assert len(zonestore.open(database).search()) == 1
    assert [path.read_bytes() for path in database.parent.iterdir()] == [before]


def test_rows_that_are_only_in_the_log_are_read(database, tmp_path):
    left = tmp_path / "left"
    left.mkdir()
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; UPDATE rocpd_region SET [end] = 35")
        for name in ("results.db", "results.db-wal"):
            (left / name).write_bytes((database.parent / name).read_bytes())
    assert zonestore.open(left / "results.db").search()["duration_ns"].to_list() == [25]
    assert len(list(left.iterdir())) == 2


def test_a_compressed_database_is_read(database, tmp_path):
    (tmp_path / "packed").write_bytes(gzip.compress(database.read_bytes()))
    assert len(zonestore.open(tmp_path / "packed").search()) == 1


def test_a_cut_database_is_refused(database):
    database.write_bytes(database.read_bytes()[:5000])
    with pytest.raises(InputError, match="cut short"):
        zonestore.open(database)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("UPDATE rocpd_metadata SET value = '5.0.0'", r"schema 5\.0\.0"),
        ("UPDATE rocpd_region SET start = 'soon'", "not integers"),
        ("DROP TABLE rocpd_event", "no such table: rocpd_event"),
    ],
)
def test_a_database_that_cannot_be_read_names_the_cause(database, script, cause):
    change(database, script)
    with pytest.raises(InputError, match=cause):
        zonestore.open(database)


@pytest.mark.parametrize(
    ("tables", "name"),
    [
        ("StringTable CUPTI_ACTIVITY_KIND_RUNTIME", "nvprof"),
        ("HIP KERN", "rocprof version 1"),
        ("rocpd_metadata rocpd_api rocpd_op", r"\.rpd file"),
        ("compute_kernel", "rocprof-compute"),
    ],
)
def test_look_alikes_are_refused_by_name(tmp_path, tables, name):
    change(tmp_path / "other.db", "".join(f"CREATE TABLE {table} (id);" for table in tables.split()))
    with pytest.raises(InputError, match=name):
        zonestore.open(tmp_path / "other.db")


@pytest.mark.parametrize("packed", [False, True])
def test_rows_of_a_transaction_that_was_broken_off_do_not_count(database, tmp_path, packed):
    for name, content in broken_off(database).items():
        (tmp_path / f"{name}{'.gz' * packed}").write_bytes(gzip.compress(content) if packed else content)
    before = {path: path.read_bytes() for path in tmp_path.glob("results*")}
    with zonestore.open(tmp_path / f"results.db{'.gz' * packed}") as trace:
        assert trace.search()["duration_ns"].to_list() == [10]
        assert [warning.code for warning in trace.warnings] == ["truncated"]
    assert {path: path.read_bytes() for path in tmp_path.glob("results*")} == before


def test_a_journal_that_has_done_its_work_changes_nothing(database):
    change(database, "PRAGMA journal_mode = PERSIST; UPDATE rocpd_region SET [end] = 35")
    assert database.with_name("results.db-journal").stat().st_size
    assert zonestore.open(database, strict=True).search()["duration_ns"].to_list() == [25]
