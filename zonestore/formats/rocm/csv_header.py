"""Tells rocprofv3's CSV files apart by their header, and finds the process in their names."""

import codecs
import re
from dataclasses import dataclass
from enum import Enum
from itertools import islice

from zonestore.model.errors import UnknownFormatError

_SEPARATORS = ",;\t|"
# A title may stand above the header.
_LINES_SEARCHED = 20
_BYTES_SEARCHED = 1 << 14
_TIMES = "start_timestamp end_timestamp"
_OUTPUT_NAME = re.compile(
    r"(?:^|_)(?:agent_info|counter_collection|pc_sampling_[a-z_]+"
    r"|(?:[a-z]+_api|kernel|memory_copy|memory_allocation|scratch_memory|regions|[a-z]+)_(?:trace|stats))"
    r"(?=[^_]*$)",
    re.IGNORECASE,
)


class Content(Enum):
    """What a file holds, with the columns that tell. The first that fits counts."""

    # It has the columns of a kernel trace, and each dispatch once for every counter.
    COUNTER_VALUES = "counter_name counter_value"
    CALLS = f"domain function {_TIMES}"
    KERNELS = f"kernel_name agent_id {_TIMES}"
    COPIES = f"direction source_agent_id destination_agent_id {_TIMES}"
    AGENTS = "logical_node_id agent_type"
    MEMORY_ALLOCATIONS = f"operation allocation_size {_TIMES}"
    SCRATCH_MEMORY_EVENTS = f"operation alloc_flags {_TIMES}"
    OTHER_EVENTS = f"kind operation {_TIMES}"
    PC_SAMPLES = "sample_timestamp exec_mask"
    STATISTICS = "name calls totaldurationns"


ZONES = (Content.CALLS, Content.KERNELS, Content.COPIES)


@dataclass(frozen=True)
class Header:
    content: Content
    # In lower case.
    columns: list[str]
    separator: str
    # Its line, from 1, and the byte after it.
    line: int
    end: int


def find_header(head: bytes) -> Header | None:
    lines = re.finditer(rb"([^\r\n]*)(?:\r\n?|\n|$)", head[:_BYTES_SEARCHED])
    for number, line in enumerate(islice(lines, _LINES_SEARCHED), 1):
        text = line[1].removeprefix(codecs.BOM_UTF8).decode(errors="replace").lower()
        separator = max(_SEPARATORS, key=text.count)
        columns = [re.sub(r"[\s-]+", "_", column.strip().strip('"').strip()) for column in text.split(separator)]
        for content in Content:
            if set(content.value.split()).issubset(columns):
                return Header(content, columns, separator, number, line.end())
        for content in ZONES if "correlation_id" in columns else ():
            if len(missing := set(content.value.split()).difference(columns)) == 1:
                raise UnknownFormatError(f"this CSV file of rocprofv3 lacks the column {missing.pop().title()}")
    return None


def prefix_of(file_name: str) -> str:
    """What the files of one process share: `4100` for `4100_kernel_trace.csv`."""
    return _OUTPUT_NAME.sub("", re.sub(r"(?i)(?:\.(?:csv|tsv|txt|gz|zst))+$", "", file_name), count=1)
