"""omnitrace, whose categories rocprofiler-systems kept as long as it was built on roctracer."""

from zonestore.formats.perfetto.producers.producer import Locators, Producer
from zonestore.formats.perfetto.producers.rocm_calls import calls

PRODUCER = Producer(
    "omnitrace",
    categories=("omnitrace", "rocm_hip", "rocm_hsa", "rocm_roctx"),
    kernels=("device_hip", "device_hsa"),
    locators=Locators(
        device=("device",),
        stream=("stream",),
        device_in_track=r"\bDevice (\d+)",
        stream_in_track=r"\bStream (\w+)",
        names_device=True,
    ),
    api="HIP",
    correlation=("corr_id",),
    calls=calls(hip="rocm_hip", hsa="rocm_hsa", roctx="rocm_roctx", rccl="rccl"),
    # A call prints the null stream as `0`, and a kernel and its track as `0x0`.
    respellings={f'"{name}":"0"': f'"{name}":"0x0"' for name in ("stream", "hStream")},
)
