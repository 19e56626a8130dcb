"""`cali2traceevent`, of LLNL's Caliper. A process is a rank, and one row holds the work of all of its streams."""

from zonestore.formats.chrome.metadata import Processes, Thread, rank
from zonestore.formats.chrome.producer import ALL, Place, Producer, Signs, When

# Regions that kernels mark, a row for each block of threads.
_BLOCKS = When(tid=r"block\.\d+")


def _place(place: Place, thread: Thread, _: Processes) -> None:
    place.rank = rank(thread.process.pid)


PRODUCER = Producer(
    "Caliper",
    signs=Signs(member=r'"otherData":{(?:.*,)?"cali\.'),
    devices=[When(tid="cuda|rocm"), _BLOCKS],
    nesting=[_BLOCKS],
    roles={"wait": [When(kind="gpu", category="Marker|Barrier|synchronization")]},
    activities={"memory": [When(category="memcpy|memset|Copy.*|FillBuffer")]},
    calls=ALL,
    place=_place,
)
