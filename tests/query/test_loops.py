"""The compiled loops take no index on trust."""

import numpy as np
import pytest

from zonestore.query import _totals, _trees
from zonestore.store import _tree


def ints(*values):
    return np.array(values, np.int32)


def longs(*values):
    return np.array(values, np.int64)


ONE, YES = longs(1), np.ones(1, np.uint8)


@pytest.mark.parametrize("index", [-2, 1, 2**31 - 1])
@pytest.mark.parametrize(
    "loop",
    [
        lambda index: _totals.add_up(ints(index), ONE, ONE, ONE, np.zeros(1, _totals.SUMS)),
        lambda index: _trees.paths_of(ints(-1), longs(index), ONE),
        lambda index: _trees.kept_depths(ints(index), 0 * YES, YES, ints(0)),
        lambda index: _tree.derive(
            0, ints(index), ONE, ONE, ints(0), YES.view(np.int8), 1, np.zeros(0, _tree.CARRIED), 0, 9, 0, 1
        ),
    ],
)
def test_an_index_outside_its_array_is_refused(loop, index):
    loop(0)
    with pytest.raises(IndexError):
        loop(index)
