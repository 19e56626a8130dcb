"""Bazel's `--profile`."""

from zonestore.formats.chrome.producer import Producer, Sign, When

_CRITICAL_PATH = "critical path component"

PRODUCER = Producer(
    "Bazel",
    signs=[Sign(member='"otherData":{.*"output_base":'), Sign(category=_CRITICAL_PATH)],
    # It repeats actions of other threads.
    roles={"profiler": [When(category=_CRITICAL_PATH)]},
    epochs={"otherData.profile_start_ts": 10**6},
)
