"""rocprofiler-sdk's tracing kinds. A library has one category, so a function's name tells its kind."""

from zonestore.formats.perfetto.producers.producer import Rule

_KINDS = {
    "hip": {"HIP_RUNTIME_API": "^hip[A-Z_]", "HIP_COMPILER_API": "^__hip"},
    "hsa": {
        "HSA_AMD_EXT_API": "^hsa_amd_",
        "HSA_IMAGE_EXT_API": "^hsa_ext_(?:image|sampler)_",
        "HSA_FINALIZE_EXT_API": "^hsa_ext_program_",
        "HSA_CORE_API": "^hsa_",
    },
    # A range has its message in place of the function's name.
    "roctx": {
        "MARKER_CONTROL_API": "^roctxProfiler(?:Pause|Resume)$",
        "MARKER_NAME_API": "^roctxName[A-Z]",
        "MARKER_CORE_API": "",
    },
    "rccl": {"RCCL_API": "^[nr]ccl[A-Z]|^msccl[A-Z]"},
    "rocdecode": {"ROCDECODE_API": ""},
    "rocjpeg": {"ROCJPEG_API": ""},
    "rocshmem": {"ROCSHMEM_API": ""},
    "hipfile": {"HIPFILE_API": ""},
    "ompt": {"OMPT": ""},
}


def calls(**categories: str | tuple[str, ...]) -> dict[str, Rule]:
    """The rules for a profiler that gives each library this category, or these."""
    return {
        kind: Rule((own,) if isinstance(own, str) else own, name)
        for library, own in categories.items()
        for kind, name in _KINDS[library].items()
    }
