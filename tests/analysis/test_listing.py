from unittest import mock

import pytest
from building import TINY, build, zone_lists
from hypothesis import given, settings
from hypothesis import strategies as st

from zonestore.analysis import listing
from zonestore.cli import search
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


@settings(max_examples=15)
@given(zones=zone_lists(), sort=st.sampled_from(["start", "duration", "self"]), limit=st.integers(1, 30))
def test_a_long_limit_is_streamed_too(cli, tmp_path, zones, sort, limit):
    build(tmp_path / "t.zones", zones, TINY)
    command = "search", tmp_path / "t.zones", "--sort", sort, "--limit", limit, "--format", "json"
    with mock.patch.object(search, "_HELD_ROWS", 0), mock.patch.object(listing, "BATCH_BYTES", 10):
        streamed = cli(*command)
    assert streamed.json == cli(*command).json
