"""The kernel tables of rocprof-compute, formerly Omniperf: `pmc_perf.csv` and `timestamps.csv`.

They have rocprofv2's titles, whichever profiler made them. `pmc_perf.csv` names no queue.
"""

from dataclasses import replace

from zonestore.formats.table.producer import Repeats
from zonestore.formats.table.producers import rocprofv2

KERNELS = replace(rocprofv2.RESULTS, name="rocprof-compute", signs="dispatch_id gpu_id kernel_name")
# What it makes of a rocpd database has a row for each counter of a dispatch.
BY_COUNTER = replace(
    KERNELS,
    signs=f"{KERNELS.signs} counter_name",
    repeats=Repeats("gpu_id dispatch_id start_timestamp", "counter values"),
)

TABLES = (BY_COUNTER, KERNELS)
