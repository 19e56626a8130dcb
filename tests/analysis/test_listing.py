from unittest import mock

import pytest
from building import TINY, build, zone_lists
from hypothesis import given, settings
from hypothesis import strategies as st

from zonestore.analysis import listing
from zonestore.runtime.merge import MergeSizes


@pytest.mark.parametrize("sort", ["start", "duration", "self"])
@settings(max_examples=6)
@given(parts=st.lists(zone_lists(names=["a", "=b", 'c,"']), min_size=1, max_size=2))
def test_a_streamed_search_prints_what_one_with_a_limit_prints(cli, tmp_path, parts, sort):
    paths = [tmp_path / f"{number}.zones" for number in range(len(parts))]
    for path, zones in zip(paths, parts, strict=True):
        build(path, zones, TINY)
    for options in (["--format", "csv"], ["--format", "json", "--stack", "--longer-than", "3ns"]):
        with mock.patch.object(listing, "_SIZES", MergeSizes(held_bytes=0, block_rows=2)):
            streamed = cli("search", *paths, "--sort", sort, *options)
        assert streamed.status == 0
        assert streamed == cli("search", *paths, "--sort", sort, *options, "--limit", 100)
