"""PyTorch's own export to a `.pftrace` path. GPU work is render stages, on a hardware queue for each stream."""

from zonestore.formats.perfetto.producers.producer import Producer, Rule

# The GPU's side of a synchronisation and CUPTI's overhead have no category.
_SYNCS = r"^(?:(?:Event|Stream|Context) Sync|Stream Wait Event|sync_\d+)$"
_OVERHEADS = (
    r"^(?:Driver Compiler|Buffer Flush|Instrumentation|Resource|Runtime Triggered Module Loading|Lazy Function Loading"
    r"|Command Buffer Full|Activity Buffer Request|UVM Activity Init|overhead_\d+)$"
)

PRODUCER = Producer(
    "PyTorch",
    categories=("cpu_op", "user_annotation", "python_function", "cuda_runtime", "cuda_driver"),
    api="CUDA",
    correlation=("correlation",),
    flat_stages=("Kernel", "Memcpy", "Memset", "EventRecord", "HostNode"),
    stream_name=r"stream -?\d+",
    calls={"CUDA_RUNTIME_API": Rule(("cuda_runtime",)), "CUDA_DRIVER_API": Rule(("cuda_driver",))},
    roles={"annotation": Rule(("Annotation",)), "wait": Rule(("",), _SYNCS), "profiler": Rule(("",), _OVERHEADS)},
    has_steps=True,
    ends_in_turn=True,
)
