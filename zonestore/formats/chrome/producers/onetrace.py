"""onetrace, ze_tracer and cl_tracer, of Intel's profiling tools for GPUs."""

from zonestore.formats.chrome.metadata import NUMBER, Processes, Thread, integer
from zonestore.formats.chrome.producer import ALL, SYCL_APIS, Links, Place, Producer, Sign, When, argument


def _place(place: Place, thread: Thread, _: Processes) -> None:
    place.epoch_ns = integer(thread.process.facts.get("CLOCK_REALTIME"))
    if place.kind == "gpu":
        place.context = "GPU"


PRODUCER = Producer(
    "onetrace",
    "onetrace",
    [Sign(metadata=["start_time{"])],
    # A queue's address, or a kernel's name.
    devices=[When(unless=[When(tid=NUMBER)])],
    roles={"wait": [When(kind="gpu", name=r".* \((?:Appended|Queued|Submitted)\)")]},
    calls=ALL,
    apis=SYCL_APIS,
    # The call that appends a command has the id `K`. Its runs have `K.N`, as has the call that executes its list.
    links=Links(
        correlated=[When(unless=[When(name="zeCommandQueueExecuteCommandLists")])],
        correlation=argument("id", r"[1-9]\d{0,11}", after=r"(?:\.\d+)?"),
        scope=".*",
    ),
    place=_place,
)
