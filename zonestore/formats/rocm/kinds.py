"""rocprofiler-sdk's numberings of tracing kinds, for outputs that carry no tables of their own."""

from collections.abc import Collection, Mapping, Sequence

from zonestore.model.kinds import Kinds

_SHARED = (
    *("NONE", "HSA_CORE_API", "HSA_AMD_EXT_API", "HSA_IMAGE_EXT_API", "HSA_FINALIZE_EXT_API"),
    *("HIP_RUNTIME_API", "HIP_COMPILER_API", "MARKER_CORE_API", "MARKER_CONTROL_API", "MARKER_NAME_API"),
)
_AFTER_6_3 = ("OMPT", "MEMORY_ALLOCATION", "RUNTIME_INITIALIZATION", "ROCDECODE_API", "ROCJPEG_API", "HIP_STREAM")
_CALLBACK = (*_SHARED, "CODE_OBJECT", "SCRATCH_MEMORY", "KERNEL_DISPATCH", "MEMORY_COPY", "RCCL_API")

# A kind's number is its position.
ROCM_6 = {
    "buffer": (
        *_SHARED,
        *("MEMORY_COPY", "KERNEL_DISPATCH", "PAGE_MIGRATION", "SCRATCH_MEMORY"),
        *("CORRELATION_ID_RETIREMENT", "RCCL_API"),
    ),
    "callback": _CALLBACK,
}
ROCM_7 = {
    "buffer": (
        *_SHARED,
        *("MEMORY_COPY", "KERNEL_DISPATCH", "SCRATCH_MEMORY", "CORRELATION_ID_RETIREMENT", "RCCL_API"),
        *_AFTER_6_3,
        *("HIP_RUNTIME_API_EXT", "HIP_COMPILER_API_EXT", "ROCDECODE_API_EXT"),
        *("KFD_EVENT_PAGE_MIGRATE", "KFD_EVENT_PAGE_FAULT", "KFD_EVENT_QUEUE", "KFD_EVENT_UNMAP_FROM_GPU"),
        *("KFD_EVENT_DROPPED_EVENTS", "KFD_PAGE_MIGRATE", "KFD_PAGE_FAULT", "KFD_QUEUE"),
        "MARKER_CORE_RANGE_API",
    ),
    "callback": (*_CALLBACK, *_AFTER_6_3, "MARKER_CORE_RANGE_API"),
}

# The functions of the other APIs differ between releases.
_OPERATIONS = {
    "MEMORY_COPY": [
        f"MEMORY_COPY_{name}"
        for name in ("NONE", "HOST_TO_HOST", "HOST_TO_DEVICE", "DEVICE_TO_HOST", "DEVICE_TO_DEVICE")
    ],
    "KERNEL_DISPATCH": [f"KERNEL_DISPATCH_{name}" for name in ("NONE", "ENQUEUE", "COMPLETE")],
    "MARKER_CORE_API": [
        f"roctx{name}" for name in ("MarkA", "RangePushA", "RangePop", "RangeStartA", "RangeStop", "GetThreadId")
    ],
    "MARKER_CORE_RANGE_API": ["roctxMarkA", "roctxThreadRangeA", "roctxProcessRangeA", "roctxGetThreadId"],
}


# The kinds whose operations are not built in.
OPEN_ENDED = sorted({*ROCM_6["buffer"], *ROCM_7["buffer"], *ROCM_7["callback"]}.difference(_OPERATIONS))


def built_in(names: Sequence[str], called: Mapping[str, Collection[str]] | None = None) -> Kinds:
    """`called` has the operations that occur, by kind. They are numbered in sorted order where none are built in."""
    kinds, called = Kinds(), called or {}
    for number, name in enumerate(names):
        # A kind and its `_EXT` twin, whose records also have the arguments, are the same functions.
        plain = name.removesuffix("_EXT")
        kinds.declare(
            number, name, _OPERATIONS.get(name) or sorted({*called.get(plain, ()), *called.get(f"{plain}_EXT", ())})
        )
    return kinds
