"""Bazel's `--profile`."""

from zonestore.formats.chrome.producer import Producer, Signs, When

_CRITICAL_PATH = "critical path component"

PRODUCER = Producer(
    "Bazel",
    signs=Signs(member='"otherData":{.*"output_base":', category=_CRITICAL_PATH),
    # It repeats actions of other threads.
    roles={"profiler": [When(category=_CRITICAL_PATH)]},
    epochs={"otherData.profile_start_ts": 10**6},
)
