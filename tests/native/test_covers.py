"""Covers, against sets of nanoseconds."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from zonestore.native.covers import Cover

intervals = st.lists(st.tuples(st.integers(-20, 40), st.integers(0, 15)), max_size=8)


def both(spans):
    starts, lengths = np.array(spans, np.int64).reshape(-1, 2).T
    return Cover.of(starts, starts + lengths), {
        time for start, length in spans for time in range(start, start + length)
    }


@given(intervals, intervals)
def test_covers_join_and_subtract_like_sets(first, second):
    (one, times), (other, other_times) = both(first), both(second)
    ends = np.arange(-25, 60)
    for cover, expected in (
        (Cover.joined([one, other]), times | other_times),
        (one.without(other), times - other_times),
    ):
        assert cover.before(ends).tolist() == [sum(time < end for time in expected) for end in ends]
