"""`nvprof --print-gpu-trace --csv`. With `--print-api-trace` it also has calls, which name no device."""

from zonestore.formats.table.producer import Producer, Rows

GPU_TRACE = Producer(
    "nvprof",
    signs="grid_x grid_y registers_per_thread context stream",
    # CUDA's, and no process.
    ordinary="context",
    units_below=True,
    track="stream {}",
    labels={"activity": {"memory": Rows("name", r"\[(?:CUDA mem|Unified Memory)")}},
    # In versions without a column for it.
    id_in_name=r" \[(?P<id>\d{1,18})\]$",
    waits_by_name=True,
    # Such as NVTX's marks.
    without_duration="instants",
)

TABLES = (GPU_TRACE,)
