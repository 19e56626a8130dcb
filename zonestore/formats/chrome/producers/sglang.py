"""SGLang's merge of the PyTorch traces of its ranks. It puts a rank's place before each pid: `[TP01-PP00] 84`."""

import re
from collections.abc import Sequence
from dataclasses import replace

from zonestore.formats.chrome.metadata import Process, Thread
from zonestore.formats.chrome.producer import Place, Signs
from zonestore.formats.chrome.producers import kineto

_PREFIX = r"\[[TDPE]P\d{1,6}(?:-[DPE]P\d{1,6})*\] "


def _coordinates(pid: str) -> tuple[int, ...] | None:
    """They sort as the ranks do. An expert's number follows from the others."""
    if not (prefix := re.match(_PREFIX, pid)):
        return None
    numbers = dict(re.findall(r"([A-Z]+)(\d+)", prefix[0]))
    return tuple(int(numbers.get(axis, 0)) for axis in ("PP", "DP", "TP"))


def _place(place: Place, thread: Thread, processes: Sequence[Process]) -> None:
    # The top-level members are those of the first rank alone.
    place.rank = place.host = None
    if (own := _coordinates(thread.process.pid)) is not None:
        ranks = sorted({one for process in processes if (one := _coordinates(process.pid)) is not None})
        place.rank = own[-1] if len({one[-1] for one in ranks}) == len(ranks) else ranks.index(own)
        prefix, _, pid = thread.process.pid.partition(" ")
        place.context = f"{prefix} GPU {pid}" if place.kind == "gpu" else f"{prefix} {thread.process.name or pid}"


PRODUCER = replace(
    kineto.PRODUCER,
    name="SGLang",
    signs=Signs(pid=f"{_PREFIX}.*"),
    links=kineto.PRODUCER.links._replace(scope=f"^{_PREFIX}"),
    place=_place,
)
