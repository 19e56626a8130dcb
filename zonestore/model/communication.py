"""What a name says about communication between ranks: which kernels communicate, and in which collective."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Mask, to_arrow, to_numpy


def _word(pattern: str) -> str:
    """At the start of a word, so that `small_reduce` is no all-reduce."""
    return rf"(?:^|[^a-z]|[nr]ccl)(?:{pattern})"


# All ranks of the group wait for the last, and end together.
SYMMETRIC = {
    "reduce_scatter": _word("reduce[-_ ]?scatter") + "|(?-i:ReduceScatter)",
    "barrier": _word("barrier"),
    "allreduce": _word("all[-_ ]?reduce") + "|(?-i:AllReduce)|cross_device_reduce_|quickreduce::",
    "allgather": _word("all[-_ ]?gather") + "|(?-i:AllGather)",
    "all_to_all": _word("all[-_ ]?to[-_ ]?all") + "|(?-i:AllToAll)",
}
# Between two ranks. A kernel that does both is also how NCCL runs an all-to-all.
POINT_TO_POINT = {
    "sendrecv": _word("send.*(?:recv|receive)|batch_isend_irecv"),
    "send": _word("[ibrs]?send(?:[^a-z]|$)") + "|(?-i:(?:^send|Send)(?:[A-Z]|$))",
    "recv": _word("i?(?:recv|receive)(?:anysource|[^a-z]|$)") + "|(?-i:(?:^re|Re)(?:cv|ceive)(?:[A-Z]|$))",
    "wait": _word("wait|m?probe"),
}
# One rank gives or takes, and may be done before the others have come.
ROOTED = {"broadcast": _word("i?(?:bcast|broadcast)")} | {
    name: _word(f"{name}v?(?:[^a-z]|$)") for name in ("reduce", "gather", "scatter")
}
_COLLECTIVES = SYMMETRIC | POINT_TO_POINT | ROOTED

_KERNELS = (
    r"^(?:void )?(?:[nr]ccl|msccl)\w*kernel",
    r"hccl::",
    # DeepEP, as it is published and within DeepSeek.
    r"deep_ep::|dpsk::ep::int(?:er|ra)node",
    # Transformer Engine.
    r"userbuffers_",
    # The frameworks' own, such as vLLM's `cross_device_reduce_1stage` and PyTorch's `multimem_all_reduce_kernel`.
    *(pattern for name, pattern in SYMMETRIC.items() if name != "barrier"),
)
# Inductor names a kernel after all operators around the ones that it fused.
_FUSED = r"^triton_(?:poi|red|per|for|spl|tem)_"


def communicates(kernels: pa.Array) -> Mask:
    """Which of these names of GPU work are communication."""
    found = to_numpy(pc.match_substring_regex(kernels, f"(?i){'|'.join(_KERNELS)}"))
    return found & ~to_numpy(pc.match_substring_regex(kernels, _FUSED)) if found.any() else found


def collectives_of(names: pa.Array) -> pa.Array:
    """The collective that each name tells, or null."""
    coded = names.dictionary_encode()
    found = [to_numpy(pc.match_substring_regex(coded.dictionary, f"(?i){one}")) for one in _COLLECTIVES.values()]
    first = np.append(np.select(found, range(len(found)), -1), -1)[to_numpy(coded.indices, -1)]
    return pa.array(list(_COLLECTIVES), TEXT).take(to_arrow(first, first >= 0))


def named_like(*collectives: str) -> str:
    """A regular expression for the names that tell one of these."""
    return f"(?i){'|'.join(_COLLECTIVES[name] for name in collectives)}"
