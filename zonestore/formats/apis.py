"""The tracing kinds that several profilers record, so that each has one name and one number in every format."""

import pyarrow as pa

from zonestore.ingest.interface import Ingest
from zonestore.model.kinds import Kinds

CUDA_DRIVER, CUDA_RUNTIME, OS_RUNTIME = "CUDA_DRIVER_API", "CUDA_RUNTIME_API", "OS_RUNTIME"
# As `sycl-trace` tags them, and OpenCL.
SYCL_LAYERS = ("PI", "UR", "L0", "CU", "CL")

_NUMBERINGS = {
    # CUPTI's callback domains.
    "cuda": {1: CUDA_DRIVER, 2: CUDA_RUNTIME},
    # Nsight's event class.
    "os": {27: OS_RUNTIME},
    "sycl": dict(enumerate(SYCL_LAYERS)),
}


def declare_calls(ingest: Ingest, api_kinds: pa.Array, operations: pa.Array) -> None:
    """For a file without numbers: the operations that have occurred so far are numbered in sorted order."""
    calls = pa.table([api_kinds, operations], ["kind", "operation"]).drop_null()
    found = calls.group_by("kind", use_threads=False).aggregate([("operation", "distinct")])
    new = dict(zip(found["kind"].to_pylist(), found["operation_distinct"].to_pylist(), strict=True))
    for numbering, names in _NUMBERINGS.items():
        if not new.keys().isdisjoint(names.values()):
            kinds = ingest.kinds[numbering]
            for number, name in names.items():
                kinds.declare(number, name, sorted({*_operation_names(kinds, number), *new.get(name, ())}))


def _operation_names(kinds: Kinds, kind: int) -> list[str]:
    return [kinds.operation_name(kind, number) for number in kinds.operations(kind)] if kind in kinds else []
