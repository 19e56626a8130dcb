"""unitrace, of Intel's profiling tools for GPUs."""

import re

from zonestore.formats.chrome.metadata import Processes, Thread, rank
from zonestore.formats.chrome.producer import (
    ALL,
    SYCL_APIS,
    LaunchFlows,
    Links,
    Place,
    Producer,
    Sign,
    When,
    argument,
    named,
)
from zonestore.model.devices import by_pci_address

_PROCESS = r"(?:RANK (?P<rank>\d+) ?)?(?:HOST|DEVICE)<(?P<host>[^>]*)>"
# A device's PCI address. Its tiles, `#0.0` and `#0.1`, run side by side.
_DEVICE = r"(?P<slot>[\da-f]+:[\da-f]+:[\da-f]+):(?P<function>[0-7]) #\d+(?P<tile>\.\d+)?$"


def _place(place: Place, thread: Thread, _: Processes) -> None:
    if process := re.search(_PROCESS, thread.process.name):
        place.rank, place.host = rank(process["rank"]), process["host"] or None
    if device := re.search(_DEVICE, thread.process.name):
        place.device = f"{by_pci_address('{slot}.{function}'.format_map(device.groupdict()))}{device['tile'] or ''}"


PRODUCER = Producer(
    "unitrace",
    "unitrace",
    [Sign(metadata=[named("process", f".*{_PROCESS}.*")]), Sign(category="gpu_op")],
    devices=[When(category="gpu_op")],
    calls=ALL,
    apis=SYCL_APIS,
    # A category ends in the rank, so that flows stay apart in a merged file, where ids repeat.
    links=Links(
        flows=LaunchFlows(["(?:CL_)?Flow_H2D_.*"], id=argument("id", r"[1-9]\d{0,11}")),
        returning_flows="(?:CL_)?Flow_D2H_.*",
    ),
    place=_place,
)
