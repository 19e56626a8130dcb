"""The Perfetto plugin of rocprofv2. Its copies have a track for each thread, and name no device."""

from zonestore.formats.perfetto.producers.producer import Locators, Producer
from zonestore.formats.perfetto.producers.rocm_calls import calls

PRODUCER = Producer(
    "rocprofv2",
    categories=("HIP_API", "HSA_API", "ROCTX_API", "ROCTX_RANGE_PUSH_POP", "ROCTX_RANGE_START_STOP"),
    kernels=("KERNELS", "HIP_OPS", "HSA_OPS"),
    copies=("MEM_COPIES",),
    locators=Locators(device=("Agent ID",), device_in_track=r"^Dev (\d+)"),
    api="HIP",
    calls=calls(hip="HIP_API", hsa="HSA_API"),
)
