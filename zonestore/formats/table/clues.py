"""Tells whether a row that states no `kind` is GPU work, from its device and its stream."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from zonestore.formats.table.columns import words_of
from zonestore.formats.table.devices import stated
from zonestore.model.errors import InputError
from zonestore.model.zone_event import Kind

_STREAM_TITLE = re.compile(r"(?:(?:cuda|hip|gpu)_)?stream(?:_id)?")
_GPU_TITLE = re.compile(r"(?:cuda|hip|gpu)(?:_|$)")
# Titles that only a table of GPU work has.
_KERNEL_TITLE = re.compile(r"kernel(?:_name)?|(?:grid|grd)_?(?:[xyz]|size|dim(?:_[xyz])?)|registers_per_thread")

_SEARCHED = 200
# These are searched in the words of a cell: `nvidia_a100_sxm4` for `NVIDIA A100-SXM4`.
_CPU = re.compile(r"(?:^|_)(?:cpu\d*|xeon|epyc|ryzen)(?:_|$)|^(?:host|false|no)$")
# A machine that has a GPU.
_MACHINE = re.compile(
    r"(?:^|_)(?:jetson|tegra|shield|dgx)|gpu_?(?:node|server|host|worker|box)|(?:node|server|host)\d*_?gpu"
)
_GPU = re.compile(
    r"(?:^|_)(?:[id]?gpu\d*|cuda\d*|nvidia|ge_?force|quadro|[gr]tx\d*|tesla_[a-z]\d+\w*|radeon|instinct|adreno\d*"
    r"|mali_[gt]\d+|immortalis|power_?vr|xclipse|ascend_?[39]\d\d\w*|intel_\w*(?:arc|iris|graphics)|gaudi\d*)(?:_|$)"
    r"|^(?:hip|rocm|xpu|npu|tpu|mps|metal|vulkan|dml|musa|mlu|hpu)_?\d*$|device_tpu_\d+$"
    r"|^(?:amd_)?(?:g?[abhpv][1-8]00|a10g|l40s?|a[2-6]000|mi[1-4]\d\d[ax]?|gfx\d{2,4}[a-f]?|titan_(?:v|xp?))(?:_|$)"
    r"|^(?:amd_)?(?:rx_?\d{3,4}|arc_(?:pro_)?[ab]\d{2,3}m?|gb10|h20_3e)(?:_|$)"
)
# A number or an API's name may be a CPU's or a sensor's, and a short model's name a phone's.
_ANY_DEVICE = re.compile(r"(?:dev|device|xla|opencl|sycl|accelerator|true|yes|)_?\d{0,2}|[aklpt]\d\d?|h20|apple_m\d\w*")
_GPU_STREAM = re.compile(r"(?:^|_)(?:cuda|hip|gpu)_?(?:stream|\d|$)")
# Logs, codecs and HTTP/2 number their streams too.
_ANY_STREAM = re.compile(r"(?:stream_?|s)?\d+|0x[0-9a-f]+|(?:compute|copy|memcpy|h2d|d2h|nccl|comm)(?:_stream)?_?\d*")


def is_stream(title: str) -> bool:
    return bool(_STREAM_TITLE.fullmatch(words_of(title)))


class Clues:
    """`devices` and `streams` have the titles of such columns, by their names in a row."""

    def __init__(
        self, devices: Mapping[str, str], streams: Mapping[str, str], titles: Sequence[str], *, has_kind: bool
    ) -> None:
        self._devices = devices
        self._streams = streams
        self._has_kind = has_kind
        self._of_kernels = any(_KERNEL_TITLE.fullmatch(words_of(title)) for title in titles)

    def kind_of(self, row: Mapping[str, Any]) -> Kind:
        if not (self._devices or self._streams):
            return "cpu"
        devices, streams = (
            {title: cell[:_SEARCHED] for name, title in columns.items() if (cell := stated(row[name]))}
            for columns in (self._devices, self._streams)
        )
        on_device = {title: self._device_is_gpu(title, cell) for title, cell in devices.items()}
        on_stream = {title: self._stream_is_gpu(title, cell) for title, cell in streams.items()}
        if any(_CPU.search(words_of(cell)) for cell in devices.values()):
            # A column such as `gpu` may only say what the machine has, but a CUDA stream contradicts it.
            doubts = [title for title, cell in streams.items() if _is_cuda_stream(title, cell)]
        elif any(on_stream.values()) or (any(on_device.values()) and False not in on_device.values()):
            return "gpu"
        elif False in on_device.values():
            # Beside a phone's name a number is no GPU's, and a GPU's name may only be the phone's.
            doubts = [title for title, clue in on_device.items() if clue]
        else:
            doubts = [title for title, clue in (on_device | on_stream).items() if clue is None]
        # Where other rows state their kind, an empty cell has the default.
        if doubts and not self._has_kind:
            raise InputError(
                f"rows with {(devices | streams)[doubts[0]][:60]!r} in the column {doubts[0]!r} could be CPU or GPU "
                "work; add a column 'kind' that says cpu or gpu in every row"
            )
        return "cpu"

    def _device_is_gpu(self, title: str, cell: str) -> bool | None:
        """None if it could be either."""
        words = words_of(cell)
        if _MACHINE.search(words):
            return None
        if _GPU.search(words):
            return True
        if _GPU_TITLE.match(words_of(title)):
            # A number under `gpu` alone may be a load or a flag.
            is_bare = words_of(title) == "gpu" and words.isdigit() and not (self._of_kernels or self._streams)
            return None if is_bare or words in ("true", "yes") else True
        return (self._of_kernels or None) if _ANY_DEVICE.fullmatch(words) else False

    def _stream_is_gpu(self, title: str, cell: str) -> bool | None:
        if _is_cuda_stream(title, cell):
            return True
        return (self._of_kernels or None) if _ANY_STREAM.fullmatch(words_of(cell)) else False


def _is_cuda_stream(title: str, cell: str) -> bool:
    return bool(_GPU_TITLE.match(words_of(title)) or _GPU_STREAM.search(words_of(cell)))
