"""What a file says about its recording in top-level members, and about its processes and threads in `M` events."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from zonestore.model.device_properties import stored_properties
from zonestore.model.times import LATEST

NUMBER = r"-?\d+"
_NO_FACTS: Mapping[str, Any] = {}


@dataclass(eq=False)
class Process:
    pid: str
    # The `args` of its metadata events, merged.
    facts: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return fact(self.facts, "name")

    @property
    def title(self) -> str:
        return self.name or numbered("process", self.pid)


# All of a file. It is hashable, so that what is worked out from it can be cached.
Processes = frozenset[Process]


@dataclass(slots=True, eq=False)
class Thread:
    process: Process
    tid: str
    # See `Move.splits`.
    part: str = ""
    # Most threads have no facts, and there may be hundreds of thousands.
    facts: Mapping[str, Any] = field(default_factory=lambda: _NO_FACTS)
    # Each name that it was given, with the place in the file and the time of that. An id may pass to a later thread.
    names: list[tuple[int, int, str]] = field(default_factory=list)

    @property
    def name(self) -> str:
        return fact(self.facts, "name")


class Members:
    """The top-level members that are `wanted`. Others can be large, and are not decoded."""

    def __init__(self, wanted: Collection[str]) -> None:
        self._prefixes = tuple(f'"{key}":'.encode() for key in wanted)
        self._values: dict[str, Any] = {}

    def add(self, members: list[bytes]) -> None:
        for member in members:
            if member.startswith(self._prefixes):
                self._values |= loads(b"{%b}" % member)

    def get(self, path: str) -> Any:
        """Dots lead into objects."""
        value: Any = self._values
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        return value


def loads(members: bytes | None) -> dict[str, Any]:
    """An object that the scanner has checked. Its numbers stay text, so that none is rounded or refused."""
    try:
        return json.loads((members or b"{}").decode(errors="replace"), parse_int=str, parse_float=str)
    except RecursionError:
        return {}


def numbered(noun: str, id: str) -> str:
    """A name for what has only an id, which may be a word."""
    return f"{noun} {id}".strip() if not id or re.fullmatch(NUMBER, id) else id


def fact(facts: Mapping[str, Any], key: str) -> str:
    return (text(facts.get(key)) or "").strip()


def text(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def integer(value: Any, *, unit: int = 1, limit: int = LATEST) -> int | None:
    if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,19}", value) and abs(int(value) * unit) < limit:
        return int(value) * unit
    return None


def rank(value: Any) -> int | None:
    return integer(value, limit=2**31)


def process_groups(config: Any) -> str | None:
    """PyTorch's `pg_config`, as `store.tables.CONTEXTS` holds it."""
    groups = {}
    for group in config if isinstance(config, list) else ():
        if isinstance(group, dict) and (name := text(group.get("pg_name"))) and isinstance(group.get("ranks"), list):
            groups[name] = [number for number in map(rank, group["ranks"]) if number is not None]
    return json.dumps(groups, separators=(",", ":")) if groups else None


def device_properties(listed: Any) -> Callable[[str], str | None]:
    """From PyTorch's and Paddle's `deviceProperties`: those of the GPU that has a `pid`."""
    stated = [
        (
            text(one.get("id")),
            stored_properties(
                name=one.get("name"),
                compute_capability=f"{one.get('computeMajor')}.{one.get('computeMinor')}",
                multiprocessors=one.get("numSms", one.get("smCount")),
                memory_bytes=one.get("totalGlobalMem"),
            ),
        )
        for one in (listed if isinstance(listed, list) else ())
        if isinstance(one, dict)
    ]
    # Where all GPUs are alike, it does not matter how a merged file has renamed their processes.
    return (lambda _: stated[0][1]) if len({properties for _, properties in stated}) == 1 else dict(stated).get
