from unittest import mock

import pyarrow as pa
import pytest
from building import TINY, build, zone_lists
from hypothesis import given, settings
from hypothesis import strategies as st

from zonestore.analysis import merging

SPILLING = {"HELD_BYTES": 0, "SPILLED_ROWS": 2, "FEWEST_SORTED_ROWS": 1}


@given(st.lists(st.lists(st.integers(0, 9), max_size=12), max_size=8), st.sampled_from([{"HELD_BYTES": 99}, SPILLING]))
def test_tables_merge_into_the_order_of_all_their_rows(keys, limits):
    tables = [[(key, 100 * number + row) for row, key in enumerate(listed)] for number, listed in enumerate(keys)]
    tables.sort(key=lambda rows: min(rows, default=(0, 0)))
    schema = pa.schema({"key": pa.int64(), "id": pa.int64()})
    given = (pa.table([[key for key, _ in rows], [id for _, id in rows]], schema=schema) for rows in tables)
    with mock.patch.multiple(merging, **limits):
        found = list(merging.merged([min(rows, default=(0, 0)) for rows in tables], given))
    assert [tuple(row.values()) for table in found for row in table.to_pylist()] == sorted(sum(tables, []))  # noqa: RUF017


@pytest.mark.parametrize("sort", ["start", "duration", "self"])
@settings(max_examples=6)
@given(parts=st.lists(zone_lists(names=["a", "=b", 'c,"']), min_size=1, max_size=2))
def test_a_streamed_search_prints_what_one_with_a_limit_prints(cli, tmp_path, parts, sort):
    paths = [tmp_path / f"{number}.zones" for number in range(len(parts))]
    for path, zones in zip(paths, parts, strict=True):
        build(path, zones, TINY)
    for options in (["--format", "csv"], ["--format", "json", "--stack", "--longer-than", "3ns"]):
        with mock.patch.multiple(merging, **SPILLING):
            streamed = cli("search", *paths, "--sort", sort, *options)
        assert streamed.status == 0
        assert streamed == cli("search", *paths, "--sort", sort, *options, "--limit", 100)
