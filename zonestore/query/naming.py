"""Stems: names without the counters and addresses that differ from call to call and from run to run."""

import pyarrow as pa
import pyarrow.compute as pc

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
