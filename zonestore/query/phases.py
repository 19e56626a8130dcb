"""Which marked ranges are the phases of a step, such as `forward`, and which only wrap them."""

import numpy as np

from zonestore.model import conventions
from zonestore.native.arrays import Ints, Mask, group_rows
from zonestore.query import _trees
from zonestore.query.part import Part

_COMPILED_GRAPH = r"^## Call "
# PyTorch marks these itself, so they show nothing of how the program divides a step.
_AUTOMATIC = r"^(?:nccl|gloo|mpi|xccl|ucc):|^enumerate\(Data"
_LIKE_A_STEP = (
    r"(?i)(?:^|[^a-z])(?:step|iter|iteration|epoch|frame|loop|train_batch)[ _#=:]*\d*(?:/\d+)?$|^batch[ _#=:]*\d+$"
)
_PART_OF_A_STEP = r"(?i)optim|sched|scaler|(?:^|[^a-z])opt[^a-z]|forward|backward"
_ALL, _MOST, _SOME = 0.99, 0.5, 0.1


def phase_paths(part: Part) -> Ints:
    """For each path, and last for none, the outermost range at or above it that is a phase, or -1."""
    steps = part.cpu_paths(conventions.steps)
    ranges = part.cpu_paths(conventions.marked_ranges) & ~steps & ~part.cpu_paths_named(_COMPILED_GRAPH)
    phases = ranges & ~_wrappers(part, ranges, steps) if ranges.any() else ranges
    return part.innermost(phases & (_trees.sum_above(part.path_parents, phases) == 1))


def _wrappers(part: Part, ranges: Mask, steps: Mask) -> Mask:
    """The ranges around whole steps. A name is judged as a whole, within its thread and the range around it.

    Such a range holds steps. Or it is named like one, holds further ranges and has most of the time of those beside it.
    Or it has all of that time and most of a step's, and further ranges fill over a tenth of it.
    """
    parents, lanes = part.path_parents, part.store.array("paths", "lane_id")
    stems = np.append(part.path_column("stem").distinct_codes(), -1)
    ranges = ranges & ~part.cpu_paths_named(_AUTOMATIC)
    paths = np.flatnonzero(ranges)
    around = part.innermost(ranges)[parents[paths]]
    levels, _ = group_rows([lanes[paths], stems[around]])
    names, _ = group_rows([levels, stems[paths]])

    def of_name(values: np.ndarray) -> np.ndarray:
        return np.bincount(names, values[paths])[names]

    times = part.store.array("totals", "total_ns")
    own, beside = of_name(times), np.bincount(levels, times[paths])[levels]
    inner = of_name(np.bincount(around + 1, times[paths], len(times) + 1)[1:])
    in_steps = np.bincount(lanes, times * steps)[lanes[paths]]
    like_a_step = (part.cpu_paths_named(_LIKE_A_STEP) & ~part.cpu_paths_named(_PART_OF_A_STEP))[paths]
    wrappers = np.zeros_like(ranges)
    wrappers[paths] = (
        (of_name(_trees.sum_below(parents, steps)) > 0)
        | (like_a_step & (inner > 0) & (own >= _MOST * beside))
        | ((own >= _ALL * beside) & (own >= _MOST * in_steps) & (inner > _SOME * own))
    )
    return wrappers
