"""What differs in a name from call to call and from run to run: counters, addresses and the lines of functions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.native.arrays import distinct_texts, to_numpy

# In RE2's syntax. A number is replaced only where the text around it says that it counts.
_RULES = (
    # What PyTorch's `emit_nvtx` appends to an operator.
    (r", (?:stashed seq|seq|op_id) = -?\d+|, input_op_ids = \[[^\]]*\]", ""),
    # `ProfilerStep#12`, but not the `{lambda()#2}` of a C++ name.
    (r"#\d+($|[\s:,\])])", r"#N\1"),
    (r"(?i)((?:frames?|\bstep|\biter|\biteration|\bepoch|\bbatch|\brequest)(?: | ?= ?|: ?))\d+($|[\s:,\])])", r"\1N\2"),
    # `train_step 12`, `iteration7` and `Epoch 3/10`. A bare `step1` may be a stage.
    (r"(?i)(_(?:step|iter|iteration|epoch|batch) |(?:\b|_)(?:iter|iteration|epoch|frame)_?)\d+$", r"\1N"),
    (r"(?i)(\b(?:step|iter|iteration|epoch|batch|frame) )\d+/\d+$", r"\1N"),
    (r"(?i)((?:\b|_)(?:id|pid|tid|seq)(?: ?= ?|: ?))\d+\b", r"\1N"),
    # After `<` or a comma, a hexadecimal number is a template's argument.
    (r"(^|[^,] |[(\[@=:])0x[0-9a-fA-F]{6,16}\b", r"\10x..."),
)
_ANY_RULE = "|".join(f"(?:{pattern})" for pattern, _ in _RULES)
# What no kernel is called.
_RANGE = r"^(?:ProfilerStep#|(?i:frame|step|iteration) #?)\d+$|, op_id = \d| at 0x[0-9a-fA-F]+>"
# `train.py(41): step`, `$train.py:41 step` and `step (train.py:41)`.
_FUNCTION = r"^(?P<before>.*(?:\.py|>)\(|\$\S+:|.* \(.*\.py:)(?P<line>\d{1,9})(?P<after>\): .*| \S.*|\))$"


def stems(names: pa.Array, *, gpu_work: bool = False) -> pa.Array:
    """The stem of each name. Most names are their own, and so is any that might be a kernel's.

    A digit may be all that tells two kernels apart.
    """
    affected = pc.match_substring_regex(names, _RANGE if gpu_work else _ANY_RULE)
    changed = names.filter(affected)
    if not len(changed):
        return names
    for pattern, replacement in _RULES:
        changed = pc.replace_substring_regex(changed, pattern, replacement)
    return pc.replace_with_mask(names, affected, changed)


def without_counter(stems: pa.Array) -> pa.Array:
    """A user may leave out the number at the end, and write `ProfilerStep` for `ProfilerStep#3`."""
    return pc.replace_substring_regex(stems, r"(?:[ _]?#?\d+|[ _]?#N|[ _]N)$", "")


def moved_functions(runs: Sequence[pa.Array]) -> list[dict[str, str]]:
    """Takes the names of some runs. For each, gives the Python functions that have another line in the last run.

    Functions of one file and name, such as `forward` in several classes, are paired in order. If they have moved and
    their number has changed too, they are merged, with `N` for the line.
    """
    moves: list[dict[str, str]] = [{} for _ in runs]
    names, numbers = distinct_texts(runs)
    present = np.zeros((len(runs), len(names)), bool)
    present[np.repeat(np.arange(len(runs)), [len(run) for run in runs]), numbers] = True
    if present.all():
        return moves
    functions = np.flatnonzero(to_numpy(pc.match_substring_regex(names, _FUNCTION)))
    places = defaultdict(list)
    for at, found in zip(functions, pc.extract_regex(names.take(functions), _FUNCTION).to_pylist(), strict=True):
        places[found["before"], found["after"]].append((int(found["line"]), at))
    for (before, after), lines in places.items():
        own = [at for _, at in sorted(lines)]
        counts = present[:, own].sum(axis=1)
        if counts.max() == len(own):
            continue
        texts, holders = np.array(names.take(own).to_pylist(), object), np.flatnonzero(counts)
        are_paired = (counts[holders] == counts.max()).all()
        for run in holders:
            targets = texts[present[holders[-1], own]] if are_paired else [f"{before}N{after}"] * counts[run]
            moves[run] |= {old: new for old, new in zip(texts[present[run, own]], targets, strict=True) if old != new}
    return moves


def renamed(names: pa.Array, new_names: Mapping[str, str], *, keep_others: bool = True) -> pa.Array:
    if not new_names and keep_others:
        return names
    found = pa.array(new_names.values(), names.type).take(pc.index_in(names, pa.array(list(new_names), names.type)))
    return pc.coalesce(found, names) if keep_others else found
