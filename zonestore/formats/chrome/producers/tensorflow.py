"""The timelines of TensorFlow 1. A device's own process only times how the host schedules its operators."""

from zonestore.formats.chrome.producer import Producer, Sign, When, named

PRODUCER = Producer(
    "TensorFlow",
    signs=[Sign(metadata=[named("process", r'[^"]*/(?:device:)?(?i:[cg]pu):\d+[^"]* Compute')])],
    devices=[When(process=r".*/(?:stream:\w+|memcpy) Compute")],
    # It repeats the work of all streams.
    roles={"annotation": [When(process=".*/stream:all Compute")]},
)
