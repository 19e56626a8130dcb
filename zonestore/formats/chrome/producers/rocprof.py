"""The `results.json` of AMD's first rocprof. A process is a section of the timeline, and a GPU's thread a stream."""

from zonestore.formats.chrome.producer import (
    ROCM_APIS,
    FinerTimes,
    LaunchFlows,
    Links,
    Producer,
    Signs,
    When,
    argument,
    named,
)

_CALLS = "CPU (?:HIP|HSA|KFD) API"

PRODUCER = Producer(
    "rocprof",
    signs=Signs(opening=[r'"BeginNs"\s*:', r'"DurationNs"\s*:'], metadata=named("process", _CALLS)),
    finer_times=FinerTimes(argument("BeginNs"), argument("EndNs")),
    devices=[When(process=r"GPU ?(?:Barriers)?\d+|COPY")],
    roles={"wait": [When(process=r"GPU Barriers\d+"), When(name="<barrier packet>")]},
    activities={"memory": [When(process="COPY")]},
    # rocprof makes up a call for each dispatch, to draw its arrow from.
    calls=[When(process=_CALLS, unless=When(name="hsa_dispatch"))],
    apis=ROCM_APIS,
    links=Links(flows=LaunchFlows(["DataFlow"])),
)
