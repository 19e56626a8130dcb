"""The peaks of known GPUs, as their makers publish them: dense arithmetic by type, and the bandwidth of memory."""

import re
from typing import NamedTuple

from zonestore.model.device_properties import DeviceProperties

# Float32 that may have been multiplied as TF32.
UNSURE_FLOAT32 = "float32 or tf32"
_TYPES = ("float64", "float32", "tf32", "float16", "bfloat16", "int8", "float8", "float4")


class _Device(NamedTuple):
    pattern: str
    # A partition of the GPU has fewer, and so another peak.
    multiprocessors: int
    gb_per_s: float
    # In the order of `_TYPES`, on the matrix units where they have the type. 0 where it has no such figure.
    tflops_per_s: tuple[float, ...]


_A100 = 19.5, 19.5, 156, 312, 312, 624
_HOPPER = 66.9, 66.9, 494.7, 989.4, 989.4, 1978.9, 1978.9
_HOPPER_NVL = 60, 60, 417.5, 835.5, 835.5, 1670.5, 1670.5
_MI300 = 163.4, 163.4, 653.7, 1307.4, 1307.4, 2614.9, 2614.9
# The first whose pattern is in a device's name counts.
_DEVICES = (
    _Device(r"V100-SXM2", 80, 900, (7.8, 15.7, 0, 125)),
    _Device(r"V100-PCIE", 80, 900, (7, 14, 0, 112)),
    _Device(r"T4", 40, 320, (0, 8.1, 0, 65, 0, 130)),
    _Device(r"A[18]00 80GB PCIe", 108, 1935, _A100),
    _Device(r"A[18]00.*80GB", 108, 2039, _A100),
    _Device(r"A[18]00.*40GB", 108, 1555, _A100),
    _Device(r"A10", 72, 600, (0, 31.2, 62.5, 125, 125, 250)),
    _Device(r"A40", 84, 696, (0, 37.4, 74.8, 149.7, 149.7, 299.3)),
    _Device(r"L4", 58, 300, (0, 30.3, 60, 121, 121, 242.5, 242.5)),
    _Device(r"L40S", 142, 864, (0, 91.6, 183, 362, 362, 733, 733)),
    _Device(r"H100 PCIe", 114, 2000, (51.2, 51.2, 378, 756, 756, 1513, 1513)),
    _Device(r"H100 NVL", 132, 3900, _HOPPER_NVL),
    _Device(r"H100 80GB HBM3", 132, 3350, _HOPPER),
    _Device(r"H800", 132, 3350, (0, *_HOPPER[1:])),
    _Device(r"H200 NVL", 132, 4800, _HOPPER_NVL),
    _Device(r"H200", 132, 4800, _HOPPER),
    _Device(r"GH200 144G", 132, 4900, _HOPPER),
    _Device(r"GH200", 132, 4000, _HOPPER),
    _Device(r"B200", 148, 8000, (37, 75, 1125, 2250, 2250, 4500, 4500, 9000)),
    _Device(r"GB200", 152, 8000, (40, 80, 1250, 2500, 2500, 5000, 5000, 10000)),
    # A trace shows each half of an MI250 as a GPU. The driver gives the MI250 and the MI250X one name.
    _Device(r"MI210|MI250X?", 104, 1638.4, (45.3, 45.3, 0, 181, 181, 181)),
    _Device(r"MI250X?", 110, 1638.4, (47.9, 47.9, 0, 191.5, 191.5, 191.5)),
    _Device(r"MI300A", 228, 5300, (122.6, 122.6, 490.3, 980.6, 980.6, 1961.2, 1961.2)),
    _Device(r"MI300X", 304, 5300, _MI300),
    _Device(r"MI325X", 304, 6000, _MI300),
    _Device(r"MI350X", 256, 8000, (72.1, 144.2, 0, 2309.6, 2309.6, 4614, 4614, 9228)),
    _Device(r"MI355X", 256, 8000, (78.6, 157.3, 0, 2516.6, 2516.6, 5033.2, 5033.2, 10066.3)),
)
# For a GPU whose name does not tell: by its compute capability, multiprocessors and memory in GiB, rounded to 8.
_UNNAMED: dict[object, str] = {
    ("8.0", 108, 40): "A100 40GB",
    ("9.0", 104, 64): "MI210",
    ("9.0", 110, 64): "MI250X",
    ("9.4", 304, 192): "MI300X",
    ("9.4", 304, 256): "MI325X",
}


class Peaks(NamedTuple):
    tflops_per_s: float | None = None
    gb_per_s: float | None = None


def peaks_of(device: DeviceProperties | None, type: str | None) -> Peaks:
    """For arithmetic in a type. What the table lacks is taken from the trace."""
    if device is None:
        return Peaks()
    if (known := _known(device)) is None:
        return Peaks(device.peak_tflops_per_s, device.peak_gb_per_s)
    by_type = dict(zip(_TYPES, known.tflops_per_s, strict=False))
    if type == UNSURE_FLOAT32 and not by_type["tf32"]:
        type = "float32"
    return Peaks(device.peak_tflops_per_s or by_type.get(type or "") or None, known.gb_per_s)


def _known(device: DeviceProperties) -> _Device | None:
    make = device.compute_capability, device.multiprocessors, 8 * round((device.memory_bytes or 0) / 2**33)
    for name in () if "MIG" in (device.name or "") else (device.name or "", _UNNAMED.get(make, "")):
        for known in _DEVICES:
            if re.search(rf"\b(?:{known.pattern})\b", name) and device.multiprocessors in (None, known.multiprocessors):
                return known
    return None
