"""The programs that write Chrome JSON, a module each. Adding one takes its module and a line here."""

from importlib import import_module

from zonestore.formats.chrome.producer import Producer

# Of those whose signs a file shows, the first counts. So one that borrows another's categories stands before it.
_MODULES = (
    "own",
    "sycl_prof",
    "xpti",
    "kokkos",
    "onetrace",
    "unitrace",
    "clintercept",
    "paddle",
    "onnxruntime",
    "proton",
    "rocprof",
    "rocprofv2",
    "rpd",
    "caliper",
    "ascend",
    "tensorflow",
    "xla",
    "sglang",
    "kineto",
    "clang",
    "bazel",
    "cmake",
    "py_spy",
    "viztracer",
    "node",
    "chromium",
)

PRODUCERS: list[Producer] = [import_module(f"{__name__}.{name}").PRODUCER for name in _MODULES]
UNKNOWN = Producer()
