"""`tracy-csvexport`. No version of it puts text in quotes."""

from zonestore.formats.table.producer import Producer, Rows

_NAME = "tracy-csvexport"
# A template's arguments can look like the fields after a name, but not like a path.
_SOURCE = {"name": ".*?", "src_file": r"(?:{field}[./\\]{field})?"}

# With `-u`. `thread` came in 0.10. `value` came in 0.12: a zone's text, which may have several lines.
CPU_ZONES = Producer(
    _NAME,
    signs="src_file src_line ns_since_start exec_time_ns",
    unquoted=_SOURCE | {"value": ".*"},
    kind="cpu",
    waits_by_name=True,
    # With `-p`.
    without_duration="plots",
)
# With `-g`. It names no context.
GPU_ZONES = Producer(
    _NAME,
    signs="time_from_start_of_program gpu_execution_time",
    titles={"start": "time_from_start_of_program", "duration": "gpu_execution_time"},
    unit="ns",
    unquoted=_SOURCE,
    kind="gpu",
    # The kernels of the back end for CUDA, and of that for ROCm, which gives no file.
    nests_except=Rows("src_file", r"TracyCUDA\.hpp|^(?:\?\?\?)?$"),
    waits_by_name=True,
)
SUMMARY = Producer(_NAME, signs="src_line total_ns total_perc", advice="export with `-u`, or read the capture itself")

TABLES = (CPU_ZONES, GPU_ZONES, SUMMARY)
