import ctypes
import os

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from zonestore.native._buffers import Buffer, TextView, gathered
from zonestore.native.arrays import Runs
from zonestore.store._indexer import Indexer


def test_the_paths_of_an_indexer_outlive_it_and_its_further_work():
    def index(indexer, labels):
        zeros, times = np.zeros(len(labels), np.int32), np.arange(len(labels))
        flags = np.zeros(labels.max() + 1, np.uint8)
        indexer.index(*Runs.of(zeros), labels, zeros, times, times + 1, flags, flags)

    indexer = Indexer()
    index(indexer, np.array([4, 7, 4], np.int32))
    paths, _ = indexer.finish()
    index(indexer, np.arange(100_000, dtype=np.int32))
    del indexer
    assert [paths[name].tolist() for name in ("label_id", "count", "total_ns")] == [[4, 7], [2, 1], [4, 2]]


def test_a_copy_cannot_start_outside_its_buffer():
    for first_byte in (-1, 1):
        with pytest.raises(IndexError):
            Buffer().copy(np.uint8, first_byte)


def test_a_view_of_texts_needs_wide_offsets():
    assert len(TextView(pa.array(["a", None, "b"], pa.large_string())[1:])) == 2
    with pytest.raises(TypeError, match="64-bit offsets"):
        TextView(pa.array(["a"]))


@pytest.mark.skipif("asan" not in os.environ.get("LD_PRELOAD", ""), reason="runs under `make test-sanitized`")
def test_the_sanitizer_watches_the_spare_room_of_a_buffer():
    array = Buffer().detach(np.uint8)
    owner = array.base
    assert ctypes.CDLL(None).__asan_address_is_poisoned(ctypes.c_void_p(owner.address + 8))


@given(st.lists(st.lists(st.none() | st.text(max_size=3), min_size=1), min_size=1), st.lists(st.integers(0)))
def test_texts_are_gathered_from_sliced_chunks(chunks, picks):
    texts = pa.chunked_array([pa.array(["before", *chunk], pa.large_string())[1:] for chunk in chunks])
    rows = [pick % len(texts) for pick in picks]
    found = gathered(texts, np.array(rows, np.int64))
    found.validate(full=True)
    assert found.to_pylist() == [texts[row].as_py() for row in rows]


def test_no_text_is_gathered_from_outside():
    with pytest.raises(IndexError):
        gathered(pa.chunked_array([["a"]], pa.large_string()), np.array([1]))
