"""ONNX Runtime. A node's `_kernel_time` is time on the host; what a provider adds from its GPU has the ids -1."""

from zonestore.formats.chrome.metadata import Processes, Thread
from zonestore.formats.chrome.producer import ANY_TEXT, Links, Move, Place, Producer, Sign, When, argument


def _place(place: Place, thread: Thread, _: Processes) -> None:
    if place.kind == "gpu":
        place.context = "GPU"
        place.track = "queue" if thread.tid == "-1" else f"stream {thread.tid}"


PRODUCER = Producer(
    "ONNX Runtime",
    signs=[
        Sign(
            opening=[
                r'"cat"\s*:\s*"(?:Session|Node)"',
                r'(?:_kernel_time|_fence_before|"model_loading_\w+|"session_initialization|"model_run)"',
            ]
        )
    ],
    move=Move([When(category="Kernel")], "args", argument("stream", r"\w+")),
    devices=[When(category="Kernel"), When(pid="-1", tid="-1")],
    calls=[When(category="Api")],
    links=Links(launcher_name=argument("parent_name", ANY_TEXT)),
    place=_place,
)
