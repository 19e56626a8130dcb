"""The kernel dispatches of rocprofv2's file plugin, `results_*.csv`."""

from dataclasses import replace

from zonestore.formats.table.producer import Producer, Repeats, Rows

RESULTS = Producer(
    "rocprofv2",
    signs="dispatch_id gpu_id queue_id pid tid kernel_name",
    titles={"track": "queue_id"},
    # The thread that dispatched the kernel.
    ordinary="tid",
    unit="ns",
    kind="gpu",
    track="queue {}",
    default_track="kernels",
    # Beside counters, some versions write no start.
    without_start=Rows("start_timestamp", "^0$"),
)
# With `ROCPROFILER_INDIVIDUAL_XCC_MODE`, a dispatch has a row for each die of the GPU.
BY_DIE = replace(
    RESULTS, signs=f"{RESULTS.signs} xcc_index", repeats=Repeats("gpu_id queue_id start_timestamp", "counter values")
)

TABLES = (BY_DIE, RESULTS)
