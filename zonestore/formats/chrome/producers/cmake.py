"""CMake's `--profiling-format=google-trace`."""

from zonestore.formats.chrome.producer import ANY_TEXT, Producer, Signs, argument

PRODUCER = Producer(
    "CMake",
    signs=Signs(opening=[r'"functionArgs"\s*:'], category="cmake"),
    from_arguments={"location": argument("location", ANY_TEXT)},
)
