"""rocprofv3 and `rocpd convert`. A stream's track is shared by all GPUs, since the null stream is 0 on each."""

from zonestore.formats.perfetto.producers.producer import Locators, Producer
from zonestore.formats.perfetto.producers.rocm_calls import calls

_CALLS = {
    "hip": "hip_api",
    "hsa": "hsa_api",
    "roctx": "marker_api",
    "rccl": "rccl_api",
    "rocdecode": "rocdecode_api",
    "rocjpeg": "rocjpeg_api",
    "rocshmem": "rocshmem_api",
    "hipfile": "hipfile_api",
}

PRODUCER = Producer(
    "rocprofv3",
    categories=tuple(_CALLS.values()),
    kernels=("kernel_dispatch",),
    copies=("memory_copy",),
    locators=Locators(
        device=("agent",),
        stream=("stream_ID", "stream_id"),
        source=("src_agent",),
        target=("dst_agent",),
        device_in_track=r"^COMPUTE \w+ \[(\d+)",
        stream_in_track=r'^STREAM \[[" ]*(\d+)',
        target_in_track=r"^COPY to AGENT \[(\d+)",
        agents_are_devices=True,
    ),
    api="HIP",
    correlation=("corr_id",),
    # Other programs may call a category `openmp`, so that one shows nothing.
    calls=calls(**_CALLS, ompt="openmp"),
)
