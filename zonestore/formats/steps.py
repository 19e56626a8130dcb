"""Frames from the zones that mark steps."""

import numpy as np

from zonestore.native.arrays import Ints, run_starts


def merged_steps(numbers: Ints, starts: Ints, ends: Ints) -> tuple[Ints, Ints, Ints]:
    """In order. A step that several threads or devices mark at once is one frame."""
    order = np.lexsort((starts, numbers))
    numbers, starts, ends = numbers[order], starts[order], ends[order]
    firsts = run_starts(numbers, np.cumsum(np.append(False, starts[1:] > ends[:-1])))
    order = np.argsort(starts[firsts], kind="stable")
    return numbers[firsts][order], starts[firsts][order], np.maximum.reduceat(ends, firsts)[order]
