"""What a name says about a zone, whichever profiler recorded it."""

import pyarrow as pa
import pyarrow.compute as pc

from zonestore.model.communication import communicates
from zonestore.model.conventions import LOCK_CONTENTION
from zonestore.model.zone_event import TEXT

_WAITS = (
    r"^(?:(?:cuda|cu|hip|ze)\w*Synchronize\w*|hsa_signal_wait\w*|hsa_amd_signal_wait\w*"
    r"|(?:pi|ur)QueueFinish|piEventsWait|urEventWait|clFinish|clWaitForEvents|CUDA::(?:Context|Stream|Event)::sync)$"
    f"|{LOCK_CONTENTION}"
)
_MEMORY = (
    r"(?i)^(?:\[CUDA |CUDA::|hip|zeCommandListAppend|clEnqueue|__amd_rocclr_)?"
    r"(?:mem(?:ory)?_?(?:cpy|copy|set|fill)|copy(?:host|device|buffer)|(?:fill|read|write)Buffer)"
)


def roles_of(names: pa.Array) -> pa.Array:
    """`wait` for a GPU API's synchronising call, its GPU side, and Android's lock contention; else `work`."""
    return pc.if_else(pc.match_substring_regex(names, _WAITS), "wait", "work").cast(TEXT)


def activities_of(names: pa.Array) -> pa.Array:
    """For GPU work: `communication` for collectives, `memory` for copies and fills, otherwise `compute`."""
    local = pc.if_else(pc.match_substring_regex(names, _MEMORY), "memory", "compute")
    return pc.if_else(communicates(names), "communication", local).cast(TEXT)
