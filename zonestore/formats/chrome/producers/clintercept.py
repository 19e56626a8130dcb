"""Intel's Intercept Layer for OpenCL Applications."""

import re

from zonestore.formats.chrome.metadata import Processes, Thread
from zonestore.formats.chrome.producer import ALL, SYCL_APIS, Links, Move, Place, Producer, Sign, When, argument

# In order or out of order, the queue's address, the numbers of its platform and device, and the device's name and type.
_QUEUE = r"[IO]OQ \w+\.(?P<device>\d[\d.]*) (?P<name>.+) \(CL_DEVICE_TYPE"


def _place(place: Place, thread: Thread, _: Processes) -> None:
    if place.kind == "gpu":
        place.context = "GPU"
        if queue := re.match(_QUEUE, thread.name):
            place.context = "{name} ({device})".format_map(queue.groupdict())
            place.context_key, place.device = (thread.process.pid, queue["device"]), place.context


PRODUCER = Producer(
    "Intercept Layer for OpenCL",
    signs=[Sign(metadata=["clintercept_start_time"])],
    # In stages, each command has a tid of its own, `COUNT.QUEUE`.
    move=Move([When(name=r".* \((?:Queued|Submitted|Execution)\)")], "tid", r"^\d+\.(?P<value>\d+)$", ".1"),
    # A queue is `QUEUE.1`, and was `-QUEUE` until 2023. A kernel can also have a row under its name.
    devices=[When(unless=[When(tid=r"\d+")])],
    roles={"wait": [When(kind="gpu", name=r".* \((?:Queued|Submitted)\)")]},
    calls=ALL,
    apis={"CL": SYCL_APIS["CL"]},
    links=Links(correlation=argument("id", r"\d{1,12}"), scope=".*", repeating_flows="Commands"),
    place=_place,
)
