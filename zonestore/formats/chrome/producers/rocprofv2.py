"""The JSON plugin of AMD's rocprofv2. A process is a section of the timeline, and a GPU is a thread in it."""

from zonestore.formats.chrome.metadata import Processes, Thread, integer
from zonestore.formats.chrome.producer import ALL, ROCM_APIS, Links, Place, Producer, Sign, When, argument, named

# By section, the tid of the first GPU. Copies do not say which GPU they are of.
_FIRST_GPU = {"GPU": 1, "HIPBLITKERNELS": 0}


def _place(place: Place, thread: Thread, _: Processes) -> None:
    section, tid = thread.process.name, integer(thread.tid)
    if section in _FIRST_GPU and tid is not None:
        place.context_key = place.context = f"GPU {tid - _FIRST_GPU[section]}"
        place.track = "kernels" if section == "GPU" else "blit kernels"


PRODUCER = Producer(
    "rocprofv2",
    signs=[Sign(metadata=[named("process", "HIPBLITKERNELS")])],
    # Here `cid` is the correlation id, and not the number of an operation.
    trimmed={"operation": ".+"},
    devices=[When(category="GPU|gpu|COPY|HIPBLITKERNELS")],
    roles={"wait": [When(kind="gpu", name="Marker|Barrier")]},
    activities={"memory": [When(category="COPY")]},
    calls=ALL,
    apis=ROCM_APIS,
    links=Links(
        correlated=[When(unless=[When(category="CPU")]), When(name="_*(?:hip[A-Z]|hsa_).*")],
        correlation=argument("cid"),
        repeating_flows="DataFlow",
        flow_ids_correlate=False,
    ),
    place=_place,
)
