"""Tells rocprofv3's CSV files apart by their header, and finds the process in their names."""

import re
from enum import Enum

from zonestore.formats.csv.header import Header, possible_headers
from zonestore.model.errors import UnknownFormatError

_TIMES = "start_timestamp end_timestamp"
# The subjects of more than one word. Any other word before them belongs to the prefix.
_SUBJECT = (
    r"[a-z]+_api|memory_cop(?:y|ies)|memory_allocations?|scratch_memory|counter_collection|graph_launch(?:es)?"
    r"|hip_events?|[a-z]+"
)
_OUTPUT_NAME = re.compile(
    r"(?:^|_)(?:agent_info|(?:spm_)?counter_collection|pc_sampling_[a-z_]+"
    rf"|(?:{_SUBJECT})_(?:trace|stats|summary(?:_by_rank)?))(?=[^_]*$)",
    re.IGNORECASE,
)


class FileKind(Enum):
    """What a file holds. Each value lists the columns that identify it, and the first kind that matches wins."""

    # These come first because they also have a kernel trace's columns, with each dispatch repeated for every counter.
    DISPATCH_COUNTERS = f"counter_name counter_value agent_id {_TIMES}"
    COUNTER_VALUES = "counter_name counter_value"
    CALLS = f"domain function {_TIMES}"
    KERNELS = f"kernel_name agent_id {_TIMES}"
    COPIES = f"direction source_agent_id destination_agent_id {_TIMES}"
    AGENTS = "logical_node_id agent_type"
    MEMORY_ALLOCATIONS = f"operation allocation_size {_TIMES}"
    SCRATCH_MEMORY_EVENTS = f"operation alloc_flags {_TIMES}"
    # These repeat the call of `hipGraphLaunch`. The graph's kernels are in the kernel trace.
    GRAPH_LAUNCHES = f"graph_exec_id kernel_dispatch_count {_TIMES}"
    HIP_EVENTS = f"event_handle source_queue_id {_TIMES}"
    OTHER_EVENTS = f"kind operation {_TIMES}"
    PC_SAMPLES = "sample_timestamp exec_mask"
    STATISTICS = "name calls totaldurationns"
    SUMMARIES = "name calls duration_(nsec) percent_(inc)"


ZONES = (FileKind.CALLS, FileKind.KERNELS, FileKind.COPIES)
FURTHER_LAYERS = (FileKind.DISPATCH_COUNTERS, FileKind.MEMORY_ALLOCATIONS)


def find_header(head: bytes) -> tuple[FileKind, Header] | None:
    """What a file holds, and its header with titles in the form `start_timestamp`."""
    for header in possible_headers(head):
        titles = [re.sub(r"[\s-]+", "_", title.strip().strip('"').strip().lower()) for title in header.titles]
        # The earlier profilers and rocprof-compute name a kernel's GPU so. The table reader takes their files.
        if {"gpu_id", "kernel_name"}.issubset(titles) and "agent_id" not in titles:
            return None
        for kind in FileKind:
            if set(kind.value.split()).issubset(titles):
                return kind, header._replace(titles=titles)
        for kind in ZONES if "correlation_id" in titles else ():
            if len(missing := set(kind.value.split()).difference(titles)) == 1:
                raise UnknownFormatError(f"this CSV file of rocprofv3 lacks the column {missing.pop().title()}")
    return None


def prefix_of(file_name: str) -> str:
    """What the files of one process share: `4100` for `4100_kernel_trace.csv`."""
    return _OUTPUT_NAME.sub("", re.sub(r"(?i)(?:\.(?:csv|tsv|txt|gz|zst))+$", "", file_name), count=1)
