"""Frames from the zones that mark steps."""

import numpy as np
import pyarrow as pa

from zonestore.ingest import Ingest
from zonestore.native.arrays import Ints, group_rows, split_by, unique


def add_steps(
    ingest: Ingest, set: str, numbers: Ints, starts: Ints, ends: Ints, *, names: pa.Array | None = None
) -> None:
    """Makes one set of frames, unless steps of several `names` overlap or repeat a number, as `train` and `eval` may.

    Then the commonest name has that set, and each other name its own.
    """
    frames = _merged(numbers, starts, ends)
    is_one_series = (frames[1][1:] >= frames[2][:-1]).all() and len(unique(frames[0])) == len(frames[0])
    if names is not None and not is_one_series:
        main, *others = sorted(split_by(group_rows([names])[0]), key=len, reverse=True)
        # Names that never repeat, such as `step 7`, make no series.
        if len(main) > 1:
            for name, rows in [(set, main), *((names[rows[0]].as_py(), rows) for rows in others)]:
                ingest.add_frames(name, *_merged(numbers[rows], starts[rows], ends[rows]))
            return
    ingest.add_frames(set, *frames)


def _merged(numbers: Ints, starts: Ints, ends: Ints) -> tuple[Ints, Ints, Ints]:
    """In order. A step that several threads or devices mark at once is one frame."""
    order = np.lexsort((starts, numbers))
    numbers, starts, ends = numbers[order], starts[order], ends[order]
    # Ranks in place of times leave room to keep a running maximum within each number.
    _, ranks = np.unique(np.append(starts, ends), return_inverse=True)
    first_ranks, last_ranks = ranks.reshape(2, -1) + len(ranks) * np.unique(numbers, return_inverse=True)[1]
    firsts = np.flatnonzero(np.append(True, first_ranks[1:] > np.maximum.accumulate(last_ranks)[:-1]))
    order = np.argsort(starts[firsts], kind="stable")
    return numbers[firsts][order], starts[firsts][order], np.maximum.reduceat(ends, firsts)[order]
