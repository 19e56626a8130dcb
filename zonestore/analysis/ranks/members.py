"""Which contexts of a part make one rank of a job."""

import numpy as np

from zonestore.native.arrays import Ints, to_numpy
from zonestore.query.lookup import gather
from zonestore.query.part import Part
from zonestore.query.scan import Scan


def members(part: Part) -> Ints:
    """For each context, the one that stands for its rank.

    That is the first context with the same rank. Where no rank is known, each process is one, with the GPUs that
    it launches work on.
    """
    recordings, ranks = to_numpy(part.contexts["recording"]), to_numpy(part.contexts["rank"], -1)
    on_cpu = np.array([kind == "cpu" for kind in part.contexts["kind"].to_pylist()], bool)
    firsts: dict[tuple[int, int], int] = {}
    owners = np.arange(len(ranks))
    for context in np.argsort(~on_cpu, kind="stable").tolist():
        if ranks[context] >= 0:
            owners[context] = firsts.setdefault((recordings[context], ranks[context]), context)
        elif not on_cpu[context]:
            processes = np.flatnonzero(on_cpu & (recordings == recordings[context]))
            launcher = processes[0] if len(processes) == 1 else _launching_context(part, context)
            owners[context] = context if launcher is None else owners[launcher]
    return owners


def _launching_context(part: Part, gpu: int) -> int | None:
    scan = Scan.whole(part)
    scan.paths &= (part.path_contexts == gpu) & (part.store.array("totals", "linked") > 0)
    if not len(scan.groups):
        return None
    rows = scan.rows(scan.groups[0])
    launchers = rows.launchers[rows.launchers >= 0]
    return int(part.path_contexts[gather(part, launchers[:1], "path")[0, 0]]) if len(launchers) else None
