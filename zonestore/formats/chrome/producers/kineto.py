"""Kineto, the profiler of PyTorch. On a GPU the `pid` is the device, and the `tid` the stream."""

import re

from zonestore.formats.chrome.metadata import Processes, Thread
from zonestore.formats.chrome.producer import (
    GPU_APIS,
    SYCL_APIS,
    Links,
    Memory,
    Place,
    Producer,
    Sign,
    When,
    process_fact,
)

_WORK = "kernel|Kernel|mtia_ccp_events"
_COPIES = "gpu_memcpy|gpu_memset|Memcpy|Memset"
_WAITS = "cuda_sync|cuda_event|graph_event_node|graph_host_node"
_ANNOTATIONS = "gpu_user_annotation|cuda_profiler_range|xpu_scope_profiler"
_OPERATORS = "cpu_op|Operator|python_function"
_PROFILER = "Trace|overhead"
_HOST = f"{_OPERATORS}|{_PROFILER}|user_annotation|[a-z0-9]+_(?:runtime|driver)|Runtime"
# `c10::DeviceType`, by its number.
_DEVICE_TYPES = (
    *("cpu", "cuda", "mkldnn", "opengl", "opencl", "ideep", "hip", "fpga", "maia", "xla", "vulkan", "metal", "xpu"),
    *("mps", "meta", "hpu", "ve", "lazy", "ipu", "mtia", "privateuseone"),
)


def _pool_name(type: int, index: int) -> str:
    """As `torch.device` spells it."""
    name = _DEVICE_TYPES[type] if 0 <= type < len(_DEVICE_TYPES) else f"device type {type}"
    return name if index < 0 else f"{name}:{index}"


def device_of(pool: str) -> tuple[int, int] | tuple[None, None]:
    """The reverse, for a pool that has such a name."""
    if (found := re.fullmatch(r"([a-z]+)(?::([0-9]{1,3}))?", pool)) and found[1] in _DEVICE_TYPES:
        return _DEVICE_TYPES.index(found[1]), int(found[2] or -1)
    return None, None


MEMORY = Memory(
    "[memory]",
    bytes="Bytes",
    address="Addr",
    pool=("Device Type", "Device Id"),
    pool_name=_pool_name,
    allocated="Total Allocated",
    reserved="Total Reserved",
    pools_without_reserve=["cpu"],
)


def _place(place: Place, thread: Thread, _: Processes) -> None:
    # Every device has the name of the program, and every process the label `CPU`.
    place.context = f"GPU {thread.process.pid}" if place.kind == "gpu" else thread.process.title


PRODUCER = Producer(
    "PyTorch",
    "pytorch",
    [
        Sign(member='"schemaVersion"'),
        Sign(category=f"{_WORK}|{_COPIES}|gpu_user_annotation|cuda_sync|python_function|user_annotation|cuda_runtime"),
    ],
    devices=[
        When(category=f"{_WORK}|{_COPIES}|{_WAITS}|{_ANNOTATIONS}"),
        # A category that is newer than this list. A process in a container can have the number of a GPU.
        When(
            test=process_fact("labels", r"(?:[GHNTX]PU|MTIA|MLU|MUSA) \d+"),
            unless=[When(category=_HOST), When(thread=r"thread \d.*")],
        ),
    ],
    roles={
        "annotation": [When(category=_ANNOTATIONS)],
        "wait": [When(category=f"{_WAITS}|xpu_sync")],
        "profiler": [When(category=_PROFILER)],
    },
    activities={"memory": [When(category=_COPIES)]},
    apis=GPU_APIS | {layer: SYCL_APIS[layer] for layer in ("PI", "UR", "L0")},
    links=Links(
        correlated=[When(unless=[When(category=f"{_OPERATORS}|{_PROFILER}|xpu_sync")])],
        external=[When(category="(?:gpu_)?user_annotation")],
        repeating_flows="ac2g|async_cpu_to_gpu|async_gpu|async",
        waits=[When(category="cuda_sync")],
    ),
    memory=MEMORY,
    severities={"[OutOfMemory]": "error"},
    epochs={"baseTimeNanoseconds": 1},
    place=_place,
)
