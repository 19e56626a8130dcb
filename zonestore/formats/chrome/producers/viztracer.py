"""VizTracer."""

from zonestore.formats.chrome.producer import Producer, Signs

PRODUCER = Producer(
    "VizTracer",
    signs=Signs(member='"viztracer_metadata"', category="FEE|fee"),
    epochs={"viztracer_metadata.baseTimeNanoseconds": 1},
)
