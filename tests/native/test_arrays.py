import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from zonestore.native._columns import ties_if_sorted
from zonestore.native.arrays import distinct_texts, group_rows, slices_of
from zonestore.native.joining import joined

ids = st.sampled_from([-1, 0, 1, 2**31 - 1])
rows = st.tuples(ids, ids, ids, st.sampled_from([None, "", "a"]), st.sampled_from([None, True, False]))


@given(st.lists(rows, max_size=30), st.lists(st.integers(0, 4), min_size=1, unique=True))
def test_groups_are_numbered_as_their_rows_first_appear(rows, chosen):
    columns = [np.array([row[at] for row in rows], np.int32) for at in range(3)]
    columns += [pa.array([row[3] for row in rows], pa.string()), pa.array([row[4] for row in rows], pa.bool_())]
    keys = [tuple(row[at] for at in chosen) for row in rows]
    distinct = list(dict.fromkeys(keys))
    groups, firsts = group_rows([columns[at] for at in chosen])
    assert (groups.tolist(), firsts.tolist()) == (list(map(distinct.index, keys)), list(map(keys.index, distinct)))


@given(st.lists(st.tuples(ids, ids), max_size=8), st.booleans())
def test_ties_are_found_only_in_sorted_rows(rows, sort):
    rows = sorted(rows) if sort else rows
    ties = ties_if_sorted(np.array([row[0] for row in rows], np.int32), np.array([row[1] for row in rows], np.int64))
    if rows == sorted(rows):
        assert ties.tolist() == [at for at in range(1, len(rows)) if rows[at] == rows[at - 1]]
    else:
        assert ties is None


texts = st.lists(st.none() | st.text("ab", max_size=3) | st.text("a", min_size=7, max_size=18), max_size=20)


@given(st.lists(texts, min_size=1, max_size=3), st.integers(0, 2))
def test_distinct_texts_stand_for_all_rows(columns, skipped):
    distinct, codes = distinct_texts([pa.array(column, pa.large_string())[skipped:] for column in columns])
    every = [text for column in columns for text in column[skipped:]]
    assert distinct.to_pylist() == list(dict.fromkeys(every))
    assert distinct.take(codes).to_pylist() == every


@given(st.lists(st.integers(0, 9)), st.integers(1, 12))
def test_slices_take_all_rows_and_pass_their_size_by_less_than_one(sizes, most):
    runs = [sizes[some] for some in slices_of(np.array(sizes, np.int64), most)]
    assert [size for run in runs for size in run] == sizes
    assert all(run and sum(run[:-1]) < most for run in runs)


@given(st.lists(texts, max_size=4), st.integers(0, 2))
def test_joined_batches_keep_their_rows(pieces, skipped):
    schema = pa.schema({"text": pa.large_string(), "size": pa.int64()})
    batches = [pa.record_batch([own, [(text and len(text)) or None for text in own]], schema=schema) for own in pieces]
    batches = [batch[skipped:] for batch in batches]
    table = joined(schema, batches)
    table.validate(full=True)
    assert table == pa.Table.from_batches(batches, schema)
    assert all(column.num_chunks <= 1 for column in table.columns)
