"""Which pool a row of `allocations`, or a counter with a pool's total, belongs to."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from zonestore.model.layers import ALLOCATIONS, POOL_TOTAL, allocated
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints
from zonestore.query.conditions import holds
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.selection import Selection

# Filters on these choose whole pools.
_OF_POOL = ("name", "context", "rank", "host", "source")


class Pool(NamedTuple):
    context: str
    name: str


class Pools(NamedTuple):
    """Those of a part that a query chooses."""

    pools: list[Pool]
    # The row of each in the part's contexts.
    contexts: list[int]
    # For each path, a position in `pools` or -1.
    of_path: Ints

    @classmethod
    def of(cls, part: Part, query: Query) -> "Pools":
        has_blocks = part.store.layer == ALLOCATIONS
        paths = np.flatnonzero(part.path_has_rows if has_blocks else part.paths_with("category", POOL_TOTAL))
        combinations = part.path_rows(["context", "name"])[1][paths]
        _, firsts, numbers = np.unique(combinations, return_index=True, return_inverse=True)
        facts = {name: part.path_column(name).take(paths[firsts]) for name in _OF_POOL}
        if not has_blocks:
            facts["name"] = pa.array([name.removesuffix(allocated("")) for name in facts["name"].to_pylist()], TEXT)
        chosen = np.ones(len(firsts), bool)
        for condition in (one for one in query.selection.conditions if one.column in _OF_POOL):
            chosen &= holds(condition, facts[condition.column])
        of_path = np.full(len(part.path_parents), -1, np.int32)
        of_path[paths] = np.where(chosen, np.cumsum(chosen) - 1, -1)[numbers]
        pools = map(Pool, *(facts[name].filter(chosen).to_pylist() for name in Pool._fields))
        return cls(list(pools), part.path_contexts[paths[firsts[chosen]]].tolist(), of_path)


def only_window(query: Query) -> Query:
    return Query(query.selection.only_window, query.extensions, keeps_last_points=query.keeps_last_points)


def at_moment(query: Query, offset_ns: int) -> Query:
    return Query(Selection(since_ns=(offset_ns,), until_ns=(offset_ns + 1,)), query.extensions)
