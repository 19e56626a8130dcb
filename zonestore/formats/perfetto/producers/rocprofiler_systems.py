"""rocprofiler-systems. Since ROCm 7 a HIP stream has a track, on which nothing names the device.

Work of the null stream stays on the track of its queue, as does whatever follows it in the same buffer of records.
"""

from zonestore.formats.perfetto.producers.producer import Locators, Producer, Rule
from zonestore.formats.perfetto.producers.rocm_calls import calls

_CALLS = {
    "hip": "rocm_hip_api",
    "hsa": "rocm_hsa_api",
    "roctx": "rocm_marker_api",
    "rccl": "rocm_rccl_api",
    "rocdecode": "rocm_rocdecode_api",
    "rocjpeg": "rocm_rocjpeg_api",
    "ompt": "rocm_ompt_api",
}

PRODUCER = Producer(
    "rocprofiler-systems",
    categories=("rocprofsys", *_CALLS.values()),
    kernels=("rocm_kernel_dispatch", "rocm_hip_stream"),
    copies=("rocm_memory_copy", "rocm_scratch_memory"),
    locators=Locators(
        device=("node_id",),
        stream=("stream_id",),
        queue=("queue",),
        agent=("node_id",),
        source=("src_agent", "src_agent_id"),
        target=("dst_agent", "dst_agent_id"),
        device_in_track=r"^GPU Kernel Dispatch \[(\d+)",
        stream_in_track=r"^HIP Activity Stream (\d+)",
        target_in_track=r"^GPU Memory Copy to Agent \[(\d+)",
    ),
    api="HIP",
    correlation=("corr_id", "stack_id"),
    calls=calls(**_CALLS),
    # A queue stands still while it gets scratch memory.
    roles={"wait": Rule(("rocm_hip_stream", "rocm_scratch_memory"), "^SCRATCH_MEMORY_")},
)
