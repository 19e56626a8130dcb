"""The `results.json` of AMD's first rocprof. A process is a section of the timeline, and a GPU's thread a stream."""

import re

from zonestore.formats.chrome.metadata import Processes, Thread
from zonestore.formats.chrome.producer import (
    ROCM_APIS,
    FinerTimes,
    LaunchFlows,
    Links,
    Move,
    Place,
    Producer,
    Sign,
    When,
    argument,
    named,
)

_CALLS = "CPU (?:HIP|HSA|KFD) API"
_GPU = r"GPU(?P<barriers> Barriers)?(?P<number>\d+)"


def _place(place: Place, thread: Thread, _: Processes) -> None:
    if gpu := re.fullmatch(_GPU, thread.process.name):
        place.context_key = place.context = place.device = f"GPU {gpu['number']}"
        place.track += " (barriers)" if gpu["barriers"] else ""
    elif thread.part:
        place.context_key = place.context = place.device = f"GPU {thread.part}"
        place.track += " (copies)"


PRODUCER = Producer(
    "rocprof",
    signs=[Sign(opening=[r'"BeginNs"\s*:', r'"DurationNs"\s*:']), Sign(metadata=[named("process", _CALLS)])],
    # The copies of all GPUs share a section. Those that HIP made name their GPU.
    move=Move([When(name="Copy.*|Fill.*")], "args", argument("dev-id"), splits=True),
    finer_times=FinerTimes(argument("BeginNs"), argument("EndNs")),
    devices=[When(process=f"{_GPU}|COPY")],
    roles={"wait": [When(process=r"GPU Barriers\d+"), When(name="<barrier packet>")]},
    activities={"memory": [When(process="COPY")]},
    # rocprof makes up a call for each dispatch, to draw its arrow from.
    calls=[When(process=_CALLS, unless=[When(name="hsa_dispatch")])],
    apis=ROCM_APIS,
    links=Links(flows=LaunchFlows(["DataFlow"])),
    place=_place,
)
