"""`cali2traceevent`, of LLNL's Caliper. A process is a rank, and one row holds the work of all of its streams."""

from zonestore.formats.chrome.metadata import Processes, Thread, rank
from zonestore.formats.chrome.producer import ALL, Place, Producer, Sign, When

_COPIES = r"memcpy|memset|Copy\w+|FillBuffer"
# Regions that kernels mark, a row for each block of threads.
_BLOCKS = When(tid=r"block\.\d+")


def _place(place: Place, thread: Thread, _: Processes) -> None:
    place.rank = rank(thread.process.pid)


PRODUCER = Producer(
    "Caliper",
    signs=[
        Sign(member=r'"otherData":{(?:.*,)?"cali\.'),
        # Early versions write no members.
        Sign(tid="cuda|rocm", category=f"kernel|KernelExecution|{_COPIES}"),
    ],
    devices=[When(tid="cuda|rocm"), _BLOCKS],
    nesting=[_BLOCKS],
    roles={"wait": [When(kind="gpu", category="Marker|Barrier|synchronization")]},
    activities={"memory": [When(category=_COPIES)]},
    calls=ALL,
    place=_place,
)
