"""SGLang's merge of the PyTorch traces of its ranks. It puts a rank's place before each pid: `[TP01-PP00] 84`."""

import re
from dataclasses import replace
from functools import lru_cache

from zonestore.formats.chrome.metadata import Processes, Thread
from zonestore.formats.chrome.producer import Place, Sign
from zonestore.formats.chrome.producers import kineto

_PREFIX = r"\[[TDPE]P\d{1,6}(?:-[DPE]P\d{1,6})*\] "


@lru_cache(1)
def _ranks(processes: Processes) -> dict[str, int]:
    """By prefix. A rank's expert number follows from its others."""
    prefixes = {found[0] for process in processes if (found := re.match(_PREFIX, process.pid))}
    stated = {prefix: dict(re.findall(r"([A-Z]+)(\d+)", prefix)) for prefix in prefixes}
    numbers = {prefix: [int(own.get(axis, 0)) for axis in ("PP", "DP", "TP")] for prefix, own in stated.items()}
    if len({tensor for *_, tensor in numbers.values()}) == len(numbers):
        return {prefix: tensor for prefix, (*_, tensor) in numbers.items()}
    return {prefix: rank for rank, prefix in enumerate(sorted(numbers, key=lambda one: (numbers[one], one)))}


def _place(place: Place, thread: Thread, processes: Processes) -> None:
    # The top-level members are those of the first rank alone.
    place.rank = place.host = None
    if prefix := re.match(_PREFIX, thread.process.pid):
        pid = thread.process.pid[prefix.end() :]
        place.rank = _ranks(processes)[prefix[0]]
        place.context = prefix[0] + (f"GPU {pid}" if place.kind == "gpu" else thread.process.name or pid)


PRODUCER = replace(
    kineto.PRODUCER,
    name="SGLang",
    signs=[Sign(pid=f"{_PREFIX}.*")],
    links=kineto.PRODUCER.links._replace(scope=f"^{_PREFIX}"),
    place=_place,
)
