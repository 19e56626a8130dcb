import numpy as np

from zonestore.native._hashing import hash_rows


def test_rows_of_small_numbers_get_equal_hashes_only_if_they_are_equal():
    columns = np.indices((40, 40, 40)).reshape(3, -1) - 1
    hashes = hash_rows(*columns)
    assert len(np.unique(hashes)) == 40**3
    assert (hash_rows(*columns.astype(np.int32)[:, ::-1]) == hashes[::-1]).all()
