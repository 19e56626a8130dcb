from collections import Counter
from unittest import mock

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from zonestore.analysis.flame import Layout, arranged, inversion, widest
from zonestore.analysis.flame.difference import differences
from zonestore.analysis.flame.inversion import Shown
from zonestore.query.trees import CallTree, merge_trees

NAMES = pa.array(["a", "b", "c"], pa.large_string())
# How far back its parent is, its name and its self time.
nodes = st.tuples(st.sampled_from([1, 1, 1, 2, 3, 99]), st.integers(0, 2), st.integers(0, 3))
depths = st.sampled_from([1, 2, 3, 1000])


@st.composite
def trees(draw):
    drawn = np.array(draw(st.lists(nodes, min_size=1, max_size=30)))
    parents = np.maximum(np.arange(len(drawn)) - drawn[:, 0], -1).astype(np.int32)
    figures = np.column_stack([np.ones((len(drawn), 3), np.int64), drawn[:, 2], drawn[:, 2]])
    return merge_trees([CallTree(parents, drawn[:, 1].astype(np.int32), NAMES, np.zeros(len(drawn), bool), figures)])


def rows_of(pieces):
    return [row for piece in pieces for table in piece.tables() for row in table.to_pylist()]


def sparing():
    return mock.patch.multiple(inversion, _SPARE_NODES=0, _NODES_A_PIECE=3)


@given(trees(), depths)
def test_each_path_counts_on_every_start_of_its_reverse(tree, max_depth):
    counts, totals, selves = Counter(), Counter(), Counter()
    for row in rows_of([tree]):
        path = tuple(reversed(row["path"]))[:max_depth]
        selves[path] += row["self_ns"]
        for length in range(1, len(path) + 1):
            counts[path[:length]] += row["count"]
            totals[path[:length]] += row["self_ns"]
    order = sorted(counts, key=lambda path: [(-totals[path[: at + 1]], name) for at, name in enumerate(path)])
    with sparing():
        found = rows_of(arranged(tree, Layout(True, max_depth)))
    assert [(tuple(row["path"]), row["count"], row["total_ns"], row["self_ns"]) for row in found] == [
        (path, counts[path], totals[path], selves[path]) for path in order
    ]


@given(trees(), depths, st.integers(0, 6), st.sampled_from([widest, Shown]))
def test_the_nodes_that_are_shown_are_those_of_the_whole_tree(tree, max_depth, most, rule):
    (whole,) = arranged(tree, Layout(True, max_depth))
    with sparing():
        (cut,) = arranged(tree, Layout(True, max_depth), rule(most))
    assert cut.table(rule(most).of(cut)) == whole.table(rule(most).of(whole))
    assert cut.widths[cut.parents < 0].sum() == whole.widths[whole.parents < 0].sum()
    assert len(cut.parents) == len(whole.parents) or not cut.is_whole


@given(trees(), trees(), st.integers(1, 6))
def test_a_difference_has_each_side_as_it_is_inverted_alone(base, candidate, most):
    layout = Layout(inverted=True)
    rows = rows_of(differences(base, candidate, layout))
    for prefix, side in (("base_", base), ("", candidate)):
        alone = {tuple(row["path"]): row["total_ns"] for row in rows_of(arranged(side, layout))}
        assert {tuple(row["path"]): row[f"{prefix}total_ns"] for row in rows if row[f"{prefix}count"]} == alone
    with sparing():
        assert rows_of(differences(base, candidate, layout, Shown(most)))[:most] == rows[:most]


def test_a_deep_recursion_climbs_as_a_few():
    size = 50_000
    figures = np.ones((size, 5), np.int64)
    chain = CallTree(np.arange(-1, size - 1, dtype=np.int32), np.arange(size) % 3, NAMES, np.zeros(size, bool), figures)
    with mock.patch.object(inversion, "_level", wraps=inversion._level) as level:
        (tree,) = arranged(chain, Layout(True, 100), widest(1000))
    assert (len(tree.parents), tree.widths[tree.parents < 0].sum()) == (300, size)
    assert max(len(call.args[1].at) for call in level.call_args_list) < 200
