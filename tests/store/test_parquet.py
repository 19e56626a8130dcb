"""Our own Parquet encoder, as other readers see it."""

from datetime import date
from decimal import Decimal
from unittest import mock

import duckdb
import fastparquet
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from building import budgets, build, zone_lists
from hypothesis import example, given
from hypothesis import strategies as st

import zonestore
from zonestore.store import writer
from zonestore.store.parquet import columns
from zonestore.store.parquet import file as parquet
from zonestore.store.parquet.decoding import decoded
from zonestore.store.parquet.reading import Footer


def by_fastparquet(path, names):
    with path.open("rb") as file:
        frame = fastparquet.ParquetFile(file).to_pandas(names)
    return {name: [None if pd.isna(value) else value for value in frame[name].tolist()] for name in names}


def by_duckdb(path, names):
    rows = duckdb.read_parquet(str(path)).select(*names).fetchall()
    return {name: [row[at] for row in rows] for at, name in enumerate(names)}


def by_zonestore(path, names):
    data = path.read_bytes()
    footer = Footer(data[-8 - int.from_bytes(data[-8:-4], "little") :])
    groups = range(footer.metadata.num_row_groups)
    return {name: [v for group in groups for v in footer.column(name, group, data, 0).to_pylist()] for name in names}


READERS = {
    "zonestore": by_zonestore,
    "pyarrow": lambda path, names: pq.read_table(path, columns=names).to_pydict(),
    "polars": lambda path, names: pl.read_parquet(path, columns=names).to_dict(as_series=False),
    "duckdb": by_duckdb,
    "fastparquet": by_fastparquet,
}
each_reader = pytest.mark.parametrize("read", READERS.values(), ids=READERS)


def written(folder, type, *groups):
    schema, data, entries = pa.schema({"value": type}), b"PAR1", []
    for values in groups:
        group = parquet.Group.of(len(values), parquet.chunks_of(schema[0], pa.array(values, type), len(values)))
        entries.append(group.described(len(data)))
        data += group.data
    (folder / "t.parquet").write_bytes(data + parquet.footer(schema, sum(map(len, groups)), entries, {}))
    return folder / "t.parquet"


@st.composite
def walks(draw):
    """Stretches with steps of any width, across the ends of blocks and pages."""
    rng, values = draw(st.randoms(use_true_random=True)), []
    for bits, count in draw(
        st.lists(st.tuples(st.integers(0, 64), st.sampled_from([1, 2, 32, 33, 128, 129, 300])), min_size=1, max_size=4)
    ):
        base = rng.randrange(-(2**63), 2**63 - 2**bits + 1) if rng.random() < 0.3 else -(2**bits // 2)
        values += [base + rng.getrandbits(bits) for _ in range(count)]
    missing = draw(st.sampled_from([0, 0, 0.3]))
    return [None if rng.random() < missing else value for value in values]


@each_reader
@given(st.lists(walks(), min_size=1, max_size=2), st.booleans())
@example([[0, 2**27 - 1, -1, 2**27 - 2] * 40], False)
@example([[0, 2**28, 0, 2**29, 5] * 40], False)
def test_integers_of_any_size_are_read_back(tmp_path_factory, read, groups, narrow):
    if narrow:
        groups = [[None if value is None else (value + 2**31) % 2**32 - 2**31 for value in own] for own in groups]
    # Small columns get several pages of differences too.
    with mock.patch.object(columns, "_VALUES_A_PAGE", 20):
        path = written(tmp_path_factory.mktemp("parquet"), pa.int32() if narrow else pa.int64(), *groups)
    assert read(path, ["value"]) == {"value": [value for own in groups for value in own]}
    for number, own in enumerate(groups):
        stated = pq.read_metadata(path).row_group(number).column(0).statistics
        known = [value for value in own if value is not None]
        assert (stated.min, stated.max, stated.null_count) == (
            min(known, default=None),
            max(known, default=None),
            own.count(None),
        )


def decoded_by_us(field, rows, chunk, cut=0):
    *_, is_compressed = (group := parquet.Group.of(rows, [chunk])).place_of(0)
    return decoded(field, rows, memoryview(group.data)[: len(group.data) - cut], is_compressed=is_compressed)


@pytest.mark.parametrize("rows", [1, 2, 33, 129, 5000])
@pytest.mark.parametrize("paths", [2, 256, 257])
def test_times_and_paths_are_decoded_without_pyarrow_unless_they_are_cut(rows, paths):
    rng, start, path = np.random.default_rng(rows), pa.field("start", pa.int64()), pa.field("path", pa.int32(), False)
    starts, picks = 2**60 + rng.integers(-(2**20), 2**20, rows), rng.integers(0, paths, rows, np.int32)
    ids = np.arange(paths, dtype=np.int32)
    for field, chunk, values in (
        (start, columns.integers(start, starts), starts.tolist()),
        (start, columns.integers(start, starts << 30), (starts << 30).tolist()),
        (start, columns.nulls(start, rows), [None] * rows),
        (path, columns.coded(path, pa.array(ids * 7)[:rows], ids % rows, picks), (picks % rows * 7).tolist()),
    ):
        # A single path is one run, which is left to pyarrow.
        if field is start or rows > 1:
            assert decoded_by_us(field, rows, chunk).to_pylist() == values
        assert decoded_by_us(field, rows, chunk, cut=9) is None


@each_reader
@pytest.mark.parametrize("distinct", [0, 1, 2, 256, 257, 65_537])
def test_texts_are_read_back_however_many_differ(tmp_path, read, distinct):
    values = [None, *(f"é{number}" for number in range(distinct)), None, *["é0"] * bool(distinct)]
    assert read(written(tmp_path, pa.large_string(), values), ["value"]) == {"value": values}


@pytest.mark.parametrize("reader", ["pyarrow", "polars", "duckdb"])
@pytest.mark.parametrize(
    ("type", "value"),
    [
        (pa.float32(), 0.5),
        (pa.float64(), 1e300),
        (pa.bool_(), True),
        (pa.uint8(), 200),
        (pa.date32(), date(2026, 1, 2)),
        (pa.decimal128(9, 2), Decimal("1.25")),
        (pa.list_(pa.list_(pa.int16())), [[1, None], []]),
    ],
)
def test_a_column_of_another_type_is_read_back(tmp_path, reader, type, value):
    path = written(tmp_path, type, [value, None], [None], [value] * 20)
    assert READERS[reader](path, ["value"]) == {"value": [value, None, None, *[value] * 20]}


@each_reader
@pytest.mark.parametrize("type", [pa.int8(), pa.int16()])
def test_many_small_integers_with_nulls_are_read_back(tmp_path, read, type):
    values = [None if number % 3 else number % 256 - 128 for number in range(60_000)]
    assert read(written(tmp_path, type, values), ["value"]) == {"value": values}


@each_reader
@given(zone_lists(base=2**60, as_imported=True).filter(bool), budgets)
def test_other_readers_see_each_zone(tmp_path_factory, read, zones, budget):
    path, names = (
        tmp_path_factory.mktemp("zones") / "t.zones",
        ["kind", "context", "track", "name", "role", "start_ns", "duration_ns"],
    )
    with build(path, zones, budget) as trace:
        assert read(path, names) == trace.scan().select(names).collect().to_dict(as_series=False)


@given(zone_lists())
def test_large_side_tables_give_the_same_answers(tmp_path_factory, zones):
    folder = tmp_path_factory.mktemp("zones")
    with mock.patch.object(writer, "_BATCH_ROWS", 2):
        build(folder / "large.zones", zones).close()
    with build(folder / "small.zones", zones) as small, zonestore.open(folder / "large.zones") as large:
        assert large.flame().equals(small.flame())
        assert large.search().equals(small.search())
