"""The steps of an inference server, from the names of the ranges that vLLM and SGLang mark."""

import re
from typing import NamedTuple

import pyarrow as pa

from zonestore.model.zone_event import SERVING, undocumented

FRAME_SET = "Serving steps"
# `execute_context_2(6144)_generation_3(3)`, or in full `execute_6147_context_2(sq6144sk…)_generation_3(sq3sk…)`.
VLLM_STEP = r"execute_(?:\d+_)?context_(\d{1,9})\((?:sq)?(\d{1,12})\w*\)_generation_(\d{1,9})\((?:sq)?(\d{1,12})\w*\)"
# `step[EXTEND bs=2 toks=14721]`, `step[DECODE bs=64]`.
_SGLANG = r"step\[([A-Z_0-9]+) (bs=\d[^\]]*)\]"
STEP_NAMES = f"^(?:{VLLM_STEP}|{_SGLANG})$"
_SGLANG_MODES = {"EXTEND": "prefill"}


class _Step(NamedTuple):
    step_kind: str
    batch_size: int | None
    tokens: int | None


def columns_of(names: pa.Array) -> pa.Table:
    """The columns of `SERVING` for names that match `STEP_NAMES`."""
    coded = names.dictionary_encode()
    steps = [_step(name)._asdict() for name in coded.dictionary.to_pylist()]
    return pa.Table.from_pylist(steps, undocumented(SERVING)).take(coded.indices)


def _step(name: str) -> _Step:
    if counts := re.fullmatch(VLLM_STEP, name):
        prompts, prompt_tokens, decodes, decoded_tokens = map(int, counts.groups())
        kind = ("idle", "decode", "prefill", "mixed")[2 * bool(prompts) + bool(decodes)]
        return _Step(kind, prompts + decodes, prompt_tokens + decoded_tokens)
    mode, _, rest = name.removeprefix("step[").partition(" ")
    stated = {key: int(number) for key, number in re.findall(r"(\w+)=([0-9]{1,12})\b", rest)}
    tokens = stated.get("toks") or stated.get("c_sq", 0) + stated.get("g_sq", 0) or None
    # Without speculation, a request decodes one token a step.
    tokens = tokens or (stated.get("bs") if mode == "DECODE" else None)
    return _Step(_SGLANG_MODES.get(mode, mode.lower()), stated.get("bs"), tokens)
