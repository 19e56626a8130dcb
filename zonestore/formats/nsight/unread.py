"""Accounts for the rows of event tables that are not kept."""

from collections.abc import Collection, Mapping

from zonestore.formats.sqlite import Database, identifier
from zonestore.ingest.report import Report
from zonestore.model.warnings import Problem

_NOT_ZONES = {
    "CUPTI_ACTIVITY_KIND_OVERHEAD": "profiler overheads",
    "PROFILER_OVERHEAD": "profiler overheads",
    "COMPOSITE_EVENTS": "samples",
    "SAMPLING_CALLCHAINS": "call chain frames",
    "OSRT_CALLCHAINS": "call chain frames",
    "CUDA_CALLCHAINS": "call chain frames",
    "SCHED_EVENTS": "scheduling events",
    "CUDA_GPU_MEMORY_USAGE_EVENTS": "memory allocations",
    "CUDA_UM_CPU_PAGE_FAULT_EVENTS": "page faults",
    "CUDA_UM_GPU_PAGE_FAULT_EVENTS": "page faults",
    "CUDA_GRAPH_EVENTS": "graph definitions",
    "CUDA_GRAPH_NODE_EVENTS": "graph definitions",
    "GPU_METRICS": "counters",
    "DIAGNOSTIC_EVENT": "messages",
}


def report_unread(database: Database, read: Collection[str], kept: Mapping[str, int], report: Report) -> None:
    """Counts the rows of the tables that are not `read`, less those that are `kept` in a further layer.

    Intervals of other libraries (MPI, cuBLAS) are a loss, so they warn.
    """
    lost = {}
    for table in sorted(database.relations.difference(read)):
        if table in _NOT_ZONES:
            report.skip(_NOT_ZONES[table], max(database.count(table) - kept.get(table, 0), 0))
        elif times := database.columns(table) & {"start", "end", "timestamp"}:
            rows = max(database.count(identifier(table)) - kept.get(table, 0), 0)
            report.skip(f"rows of {table}", rows)
            if rows and "end" in times:
                lost[table] = rows
    report.warn(Problem.UNREAD_TABLE, sum(lost.values()), example=", ".join(lost))
