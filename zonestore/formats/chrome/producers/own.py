"""zonestore's own exports. Their manifest restores the contexts and tracks."""

import re

from zonestore.formats.chrome.metadata import Processes, Thread, rank, text
from zonestore.formats.chrome.producer import ALL, Place, Producer, Sign, When, process_fact
from zonestore.formats.chrome.producers import kineto
from zonestore.model import stamps
from zonestore.model.zone_event import ROLES

# Our writer counts times from the earliest start, and says here what that was.
SHIFT_KEY = "zonestore_shift_ns"
_OPENING = (
    rf'\A\W*"otherData"\s*:\s*\{{\s*"{SHIFT_KEY}"\s*:\s*"(?P<shift>-?\d{{1,19}})"'
    rf'(?:\s*,\s*"{stamps.KEY}"\s*:\s*"(?P<stamp>{stamps.PATTERN})")?'
)
OPENING = re.compile(_OPENING.encode())

# A counter's one argument is named after its unit.
NO_UNIT = "value"
# What a block has beyond PyTorch's arguments. The lifetime is a duration, `OPEN` or `LOST`.
POOL, LIFETIME, ARGUMENTS = "zonestore_pool", "zonestore_lifetime_ns", "zonestore_args"


def _place(place: Place, thread: Thread, _: Processes) -> None:
    """For a context without zones, which the manifest lacks."""
    place.host, place.rank = text(thread.process.facts.get("host")), rank(thread.process.facts.get("rank"))


PRODUCER = Producer(
    "zonestore",
    "chrome (zonestore)",
    [Sign(opening=[_OPENING])],
    devices=[When(test=process_fact("kind", "gpu"))],
    # What overlaps was put on rows of its own, so the times alone give the tree.
    nesting=ALL,
    roles={role: [When(detail=role)] for role in ROLES if role != "work"} | {"work": ALL},
    calls=(),
    steps=(),
    place=_place,
    memory=kineto.MEMORY,
)
