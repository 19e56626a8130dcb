"""PaddlePaddle's profiler."""

from zonestore.formats.chrome.metadata import Processes, Thread
from zonestore.formats.chrome.producer import FinerTimes, Links, Place, Producer, Sign, Steps, When, argument

_MICROSECONDS = r"\d{1,15}\.\d{3}"


def _place(place: Place, thread: Thread, _: Processes) -> None:
    if place.kind == "gpu":
        place.context = f"GPU {thread.process.pid}"


PRODUCER = Producer(
    "PaddlePaddle",
    signs=[Sign(member='"span_inde?x"')],
    # A name ends in its zone's duration.
    trimmed={"name": r"\[\d+\.\d+ [mu]s\]$"},
    # They count from the first event, in a 32-bit float.
    finer_times=FinerTimes(
        argument("start_time", _MICROSECONDS, " us"), argument("end_time", _MICROSECONDS, " us"), are_rounded=True
    ),
    devices=[When(category="Kernel|Memcpy|Memset")],
    activities={"memory": [When(category="Memcpy|Memset")]},
    calls=[When(category="CudaRuntime")],
    links=Links(correlation=argument("correlation id"), repeating_flows="async"),
    steps=[Steps("ProfileStep", "name", r"^ProfileStep#(?P<value>\d{1,18})$")],
    place=_place,
)
