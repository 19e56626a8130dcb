"""The trace reports of `nsys stats --format csv`."""

from zonestore.formats.table.producer import Producer, Repeats, Rows

_NAME = "Nsight Systems"
_CALLS = {"CUDA_RUNTIME_API": Rows("name", r"^\s*cuda"), "CUDA_DRIVER_API": Rows("name", r"^\s*cu[A-Z]")}

# Earlier versions call it `gputrace`.
CUDA_GPU_TRACE = Producer(
    _NAME,
    signs="corr_id strm",
    titles={"track": "strm", "correlation_id": "corr_id"},
    kind="gpu",
    track="stream {}",
    # That of unified memory's migrations, which the report leaves empty.
    default_track="stream 0",
    labels={
        "category": {
            "MEMCPY": Rows("name", r"\[CUDA .*memcpy"),
            "MEMSET": Rows("name", r"\[CUDA memset"),
            "KERNEL": Rows("name"),
        },
        "activity": {"memory": Rows("name", r"\[CUDA .*mem(?:cpy|set)")},
    },
)
# It names no stream. The times of the launch stay further columns.
CUDA_KERN_EXEC_TRACE = Producer(
    _NAME,
    signs="api_start kernel_start kernel_dur",
    titles={"start": "kernel_start", "duration": "kernel_dur"},
    ordinary="tid",
    kind="gpu",
    device="dev_id",
    default_track="kernels",
    labels={"category": {"KERNEL": Rows("kernel_name")}},
)
CUDA_API_TRACE = Producer(
    _NAME,
    signs="result corr_id t_pri",
    titles={"status": "result"},
    kind="cpu",
    labels={"category": _CALLS, "api_kind": _CALLS},
    waits_by_name=True,
)
VULKAN_API_TRACE = Producer(_NAME, signs="event_class corr_id t_pri", ordinary="context", kind="cpu")
NVTX_PUSHPOP_TRACE = Producer(
    _NAME, signs="dur_non_child range_stack pid tid", kind="cpu", labels={"category": {"NVTX": Rows("name")}}
)
# A call of `MPI_Sendrecv` may have a row for each direction.
MPI_EVENT_TRACE = Producer(
    _NAME, signs="event peer_rank root_rank", kind="cpu", repeats=Repeats("pid tid rank start", "second directions")
)

TABLES = (CUDA_GPU_TRACE, CUDA_KERN_EXEC_TRACE, CUDA_API_TRACE, VULKAN_API_TRACE, NVTX_PUSHPOP_TRACE, MPI_EVENT_TRACE)
