"""VizTracer."""

from zonestore.formats.chrome.producer import Producer, Sign

PRODUCER = Producer(
    "VizTracer",
    signs=[Sign(member='"viztracer_metadata"')],
    epochs={"viztracer_metadata.baseTimeNanoseconds": 1},
)
