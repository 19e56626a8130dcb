"""The `results.csv` of the first rocprof. Omniperf 1 has the same columns."""

from zonestore.formats.table.producer import Producer

RESULTS = Producer(
    "rocprof",
    signs="kernel_name gpu_id grd wgr index",
    advice="record with `rocprof --timestamp on`",
    titles={
        "name": "kernel_name",
        "start": "begin_ns",
        "duration": "duration_ns",
        "end": "end_ns",
        "track": "queue_id",
    },
    # The thread that dispatched the kernel.
    ordinary="tid",
    unit="ns",
    kind="gpu",
    track="queue {}",
    default_track="kernels",
)

TABLES = (RESULTS,)
