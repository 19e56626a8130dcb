"""The Perfetto plugin of rocprofv2. Its copies have a track for each thread, and name no device."""

from zonestore.formats.perfetto.producers.producer import Locators, Producer, Rule
from zonestore.formats.perfetto.producers.rocm_calls import calls

_RANGES = "ROCTX_API", "ROCTX_RANGE_PUSH_POP", "ROCTX_RANGE_START_STOP"

PRODUCER = Producer(
    "rocprofv2",
    categories=("HIP_API", "HSA_API", *_RANGES),
    kernels=("KERNELS", "HIP_OPS", "HSA_OPS"),
    copies=("MEM_COPIES",),
    locators=Locators(device=("Agent ID",), device_in_track=r"^Dev (\d+)"),
    api="HIP",
    calls=calls(hip="HIP_API", hsa="HSA_API", roctx=_RANGES),
    roles={"wait": Rule(("HIP_OPS", "HSA_OPS"), "^(?:Marker|Barrier|BARRIER)$")},
)
