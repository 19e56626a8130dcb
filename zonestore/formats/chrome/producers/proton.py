"""Proton, the profiler of Triton."""

from zonestore.formats.chrome.metadata import Processes, Thread
from zonestore.formats.chrome.producer import LaunchFlows, Links, Place, Producer, Sign, When, named

_GRAPH_SCOPES = When(thread=r"Graph: Stream \d+")
# Instrumented kernels time scopes within each warp. There a process is a block of threads.
_WARP = r"warp \d+ \(line \d+\)"


def _place(place: Place, thread: Thread, _: Processes) -> None:
    if place.kind == "gpu" and thread.process.pid == "0":
        place.context = "GPU"


PRODUCER = Producer(
    "Proton",
    signs=[
        Sign(opening=[rf'"call_stack"\s*:\s*\[\s*"ROOT"|"tid"\s*:\s*"{_WARP}"']),
        Sign(metadata=[named("process", "Trace"), named("thread", r"(?:CPU Thread|GPU Stream) \d+")]),
    ],
    devices=[When(category="kernel"), When(thread=r"GPU Stream \d+"), _GRAPH_SCOPES, When(tid=_WARP)],
    nesting=[When(tid=_WARP)],
    roles={"annotation": [_GRAPH_SCOPES], "profiler": [When(kind="gpu", name="<metric>")]},
    # Of the kernels that one graph launch runs on a stream, only the first has a flow.
    links=Links(flows=LaunchFlows(["flow"], continued=r'"call_stack":\[(?P<value>.*)"<captured_at>"')),
    place=_place,
)
