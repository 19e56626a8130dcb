"""`ZoneEvent`, the one Arrow schema of CPU and GPU zones, and its built-in extensions."""

from typing import Literal

import pyarrow as pa

Kind = Literal["cpu", "gpu"]
KINDS = ("cpu", "gpu")
ROLES = ("work", "annotation", "wait", "profiler")
ACTIVITIES = ("compute", "communication", "memory")
NESTINGS = ("stated", "contained", "concurrent")

TEXT = pa.large_string()
# In place of a name, for time that no zone covers.
NO_ZONE = "(no zone)"
# In place of the names that a filter hides, where their time must still be accounted for.
FILTERED_OUT = "(filtered out)"


def column(name: str, type: pa.DataType, doc: str, *, nullable: bool = True) -> pa.Field:
    """A field that carries its own description, from which `schema/` is generated."""
    return pa.field(name, type, nullable, metadata={"doc": doc})


def undocumented(schema: pa.Schema) -> pa.Schema:
    """The same columns without their descriptions."""
    return pa.schema(field.remove_metadata() for field in schema)


ZONE_EVENT = pa.schema(
    [
        column("id", pa.int64(), "The zone's row number in its trace."),
        column("parent_id", pa.int64(), "The id of the parent zone; null at depth 0."),
        column("kind", TEXT, "`cpu` or `gpu`: the kind of the zone's context."),
        column("context", TEXT, "The process, or the GPU as one process sees it."),
        column("track", TEXT, "The thread, stream or queue."),
        column("name", TEXT, "The name that the profiler displays."),
        column("category", TEXT, "The profiler's own category."),
        column("role", TEXT, "`work`, `annotation` (a range around work), `wait` or `profiler`."),
        column("complete", pa.bool_(), "False if the start or the end was not recorded."),
        column("start_ns", pa.int64(), "The start, on the file's own clock."),
        column("offset_ns", pa.int64(), "The start, counted from the trace's origin."),
        column("duration_ns", pa.int64(), "Null for an incomplete zone and in a log without timestamps."),
        column("self_ns", pa.int64(), "The duration minus the time in children, and in later zones that overlap it."),
        column("depth", pa.int32(), "The number of its ancestors; 0 for an outermost zone."),
        column("lane_id", pa.int32(), "Its lane. Zones nest only within one lane of a track."),
        column("path_id", pa.int64(), "Equal for zones of one lane with the same call path."),
        column("file", TEXT, "The source file."),
        column("line", pa.int32(), "The line in the source file."),
        column("function", TEXT, "The function whose source code contains the zone."),
        column("args", TEXT, "Text, values and parameters, as one JSON object."),
    ]
)

GPU = pa.schema(
    [
        column("launcher_id", pa.int64(), "The CPU zone that launched this one."),
        column("correlation_id", pa.int64(), "The profiler's number for the launch."),
        column("cpu_start_ns", pa.int64(), "When the CPU began to record the commands."),
        column("cpu_end_ns", pa.int64(), "When the CPU finished recording them."),
        column("query_id", pa.int32(), "The timestamp query that measured the zone."),
        column("stream", TEXT, "The stream, even if its track merges several."),
        column("activity", TEXT, "For work: `compute`, `communication` or `memory`."),
    ]
)

API = pa.schema(
    [
        column("api_kind", TEXT, "The tracing kind of a call, such as `HIP_RUNTIME_API`."),
        column("operation", TEXT, "The operation within that kind."),
        column("status", TEXT, "What the call returned, as the profiler wrote it."),
    ]
)

LOG = pa.schema([column("sequence", pa.int64(), "The zone's place in a log without timestamps.")])

SERVING = pa.schema(
    [
        column("step_kind", TEXT, "The type of an inference server's step, such as `prefill`, `decode` or `mixed`."),
        column("batch_size", pa.int64(), "The requests in that step."),
        column("tokens", pa.int64(), "The tokens that it computes."),
    ]
)

_OF_CODE = pa.schema(
    [
        column("op", TEXT, "The innermost zone at or above the launcher, other than API calls and Python frames."),
        column("shape", TEXT, "That operator's input sizes, as JSON."),
        column("module", TEXT, "The innermost `nn.Module`, or XLA's scope."),
        column("source_line", TEXT, "The innermost frame of the user's own code, as `file:line`."),
        column("phase", TEXT, "The outermost marked range on the stack."),
        column("direction", TEXT, "`forward` or `backward`."),
        column("kernel_class", TEXT, "What a kernel does, by its name: `gemm`, `attention`, `collective` and others."),
    ]
)
DERIVED = tuple(_OF_CODE.names)

# Worked out by queries, and never stored unless a user asks for that.
WORKED_OUT = pa.schema(
    [
        *_OF_CODE,
        column("end_ns", pa.int64(), "The end, on the clock of `start_ns`."),
        column("frame", pa.int64(), "The frame in which the zone starts, or in which it was launched."),
        column("launch_delay_ns", pa.int64(), "The start minus the launcher's start."),
        column("parent", TEXT, "The name of the parent zone."),
        column("stem", TEXT, "The name without a counter or an address."),
        column("location", TEXT, "`file:line`."),
        column("rank", pa.int32(), "The process's rank in its job."),
        column("host", TEXT, "The machine."),
        column("source", TEXT, "The name of the file that it came from."),
        column("native_id", TEXT, "The profiler's own id of the thread or stream."),
        *SERVING,
    ]
)

EXTENSIONS = {"gpu": GPU, "api": API, "log": LOG}
