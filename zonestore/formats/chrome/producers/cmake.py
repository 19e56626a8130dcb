"""CMake's `--profiling-format=google-trace`."""

from zonestore.formats.chrome.producer import ANY_TEXT, Producer, Sign, argument

PRODUCER = Producer(
    "CMake",
    signs=[Sign(opening=[r'"functionArgs"\s*:']), Sign(category="cmake")],
    from_arguments={"location": argument("location", ANY_TEXT)},
)
