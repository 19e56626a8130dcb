"""An import on any number of threads."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.generate import perfetto, pytorch, tracy
from zonestore.native.arrays import Runs
from zonestore.store._indexer import Indexer

# Pieces, runs and row groups so small that these traces have dozens of each.
CONVERT = """
import sys
from zonestore import cli
from zonestore.formats.chrome import scanning
from zonestore.ingest import limits

scanning.PIECE_BYTES = 1 << 17
limits.DEFAULT = limits.Budget(group_rows=1500, group_bytes=1 << 17, sort_bytes=1 << 16, link_bytes=1 << 12)
sys.exit(cli.main(["convert", *sys.argv[1:]]))
"""


def run(threads, *arguments):
    environment = os.environ | {"ZONESTORE_THREADS": threads}
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(("generator", "size"), [(tracy, 50_000), (pytorch, 5), (perfetto, 30_000)])
def test_the_file_is_the_same_with_any_number_of_threads(tmp_path, generator, size):
    generator.generate(tmp_path / "trace", size)
    for threads in ("1", "3", "16"):
        assert run(threads, "-c", CONVERT, tmp_path / "trace", tmp_path / f"{threads}.zones").returncode == 0
    assert len({path.read_bytes() for path in tmp_path.glob("*.zones")}) == 1


@pytest.mark.parametrize("threads", ["0", "many", "-2"])
def test_a_wrong_number_of_threads_is_named(tmp_path, threads):
    tracy.generate(tmp_path / "trace", 1000)
    ended = run(threads, "-m", "zonestore", "stats", tmp_path / "trace")
    assert (ended.returncode, ended.stderr.count("\n")) == (2, 1)
    assert "ZONESTORE_THREADS must be a whole number" in ended.stderr


@given(st.integers(0, 9))
def test_paths_are_told_apart_where_there_are_too_many_to_hash(seed):
    rng, roots = np.random.default_rng(seed), 33_000
    # Many roots, and then walks under one more, whose children are listed.
    depths, labels = [0] * (roots + 1), [*range(roots + 1)]
    for step, label in zip(rng.integers(-1, 2, 2000).tolist(), rng.integers(0, 7, 2000).tolist(), strict=True):
        depths.append(min(max(depths[-1] + step, 1), 3))
        labels.append(label)
    known, stack, expected = {}, (), []
    for depth, label in zip(depths, labels, strict=True):
        stack = (*stack[:depth], label)
        expected.append(known.setdefault(stack, len(known)))
    zeros, flags = np.zeros(len(depths), np.int64), np.zeros(roots + 1, np.uint8)
    index = Indexer().index(
        *Runs.of(zeros.astype("i4")), np.array(labels, "i4"), np.array(depths, "i4"), zeros, zeros, flags, flags
    )
    assert index.present["path_id"][index.slots].tolist() == expected
