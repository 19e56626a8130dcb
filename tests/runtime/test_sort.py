from contextlib import closing

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from zonestore.runtime import merge
from zonestore.runtime.merge import Unsorted, merged
from zonestore.runtime.order import Order, sorting
from zonestore.runtime.sort import Sizes, Sorter

SCHEMA = pa.schema(dict.fromkeys(("key", "then", "number"), pa.int64()))
ORDER = Order(*SCHEMA.names)
BYTES = st.sampled_from([1, 100, 1 << 20])
MERGE_SIZES = st.builds(merge.MergeSizes, BYTES, st.integers(1, 4), st.integers(1, 9))
SIZES = st.builds(Sizes, BYTES, st.integers(1, 9), BYTES, st.sampled_from([2, 128]))
PAIRS = st.lists(st.lists(st.tuples(st.integers(0, 3), st.integers(-2, 2)), max_size=12), max_size=8)


def numbered(pairs):
    return [[(*pair, -100 * number - row) for row, pair in enumerate(own)] for number, own in enumerate(pairs)]


def table_of(rows):
    return pa.Table.from_pylist([dict(zip(SCHEMA.names, row, strict=True)) for row in rows], SCHEMA)


def rows_of(tables):
    return [tuple(row.values()) for table in tables for row in table.to_pylist()]


def few_of(*bits):
    """Numbers that repeat, from ranges of these widths."""
    ranges = st.sampled_from(bits).map(lambda width: st.integers(-(1 << width - 1), (1 << width - 1) - 1))
    return ranges.flatmap(lambda numbers: st.lists(numbers, min_size=1, max_size=4)).map(st.sampled_from)


@given(st.tuples(few_of(2, 16, 17, 64), few_of(2, 46, 48, 64)).flatmap(lambda both: st.lists(st.tuples(*both))))
def test_keys_of_any_width_are_sorted_and_equal_rows_keep_their_order(rows):
    keys, minors = np.array(rows, np.int64).reshape(-1, 2).T.copy()
    assert sorting(keys, minors).tolist() == sorted(range(len(rows)), key=rows.__getitem__)


@given(PAIRS, MERGE_SIZES, st.integers(0, 2))
def test_blocks_merge_into_the_order_of_all_their_rows(pairs, sizes, slack):
    tables = numbered(pairs)
    floors = [min(rows, default=(0, 0)) for rows in tables]
    blocks = [
        Unsorted((floor[0] - slack, floor[1]), table_of(rows).slice) for floor, rows in zip(floors, tables, strict=True)
    ]
    assert rows_of(merged(blocks, ORDER, sizes)) == sorted(row for rows in tables for row in rows)


@given(PAIRS, SIZES, st.lists(st.booleans(), min_size=4, max_size=4))
def test_a_sorter_gives_all_rows_or_those_of_some_keys(pairs, sizes, wanted):
    tables = numbered(pairs)
    everything = sorted(row for rows in tables for row in rows)
    with closing(Sorter(ORDER, sizes)) as sorter:
        for rows in tables:
            sorter.add(table_of(rows))
        assert rows_of(sorter.sorted(np.array(wanted))) == [row for row in everything if wanted[row[0]]]
        assert rows_of(sorter.sorted()) == everything


def test_a_merge_of_blocks_that_all_overlap_holds_few_of_them():
    rows, before, most = 1000, pa.total_allocated_bytes(), 0

    def load(number):
        nonlocal most
        most = max(most, pa.total_allocated_bytes() - before)
        return table_of((row, number, 0) for row in range(rows))

    blocks = [Unsorted((0, number), lambda number=number: load(number)) for number in range(100)]
    assert sum(map(len, merged(blocks, ORDER, merge.MergeSizes(held_bytes=48 * rows)))) == 100 * rows
    assert most < 30 * 24 * rows


@given(st.lists(st.lists(st.tuples(st.integers(0, 2), st.none() | st.text(max_size=3)), max_size=9), max_size=6), SIZES)
def test_texts_go_with_their_rows_and_are_null_where_a_table_lacks_them(batches, sizes):
    schema, expected = SCHEMA.append(pa.field("text", pa.large_string())), []
    with closing(Sorter(ORDER, sizes)) as sorter:
        for batch in batches:
            rows = [
                {"key": 0, "then": then, "number": len(expected) + at, "text": text}
                for at, (then, text) in enumerate(batch)
            ]
            expected += rows
            sorter.add(pa.Table.from_pylist(rows, schema if any(row["text"] is not None for row in rows) else SCHEMA))
        found = [{"text": None} | row for table in sorter.sorted() for row in table.to_pylist()]
    assert found == sorted(expected, key=lambda row: row["then"])
