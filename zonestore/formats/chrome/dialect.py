"""Who wrote a file, and what its top-level members say about the recording."""

import json
import re
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Self

from zonestore.model import stamps
from zonestore.model.times import EARLIEST, LATEST


class Producer(Enum):
    """The value is the format's name in `info`."""

    OTHER = "chrome"
    KINETO = "pytorch"
    XLA = "xla"
    SYCL_PROF = "sycl-prof"
    ONETRACE = "onetrace"
    UNITRACE = "unitrace"
    ZONESTORE = "chrome (zonestore)"


# Our writer counts times from the earliest start, and says here what that was.
SHIFT_KEY = "zonestore_shift_ns"
OWN_OPENING = re.compile(
    rf'\W*"otherData"\s*:\s*\{{\s*"{SHIFT_KEY}"\s*:\s*"(?P<shift>-?\d{{1,19}})"'
    rf'(?:\s*,\s*"{stamps.KEY}"\s*:\s*"(?P<stamp>{stamps.PATTERN})")?'.encode()
)
_ONETRACE = re.compile(rb'"name"\s*:\s*"start_time"')
_SYCL_PROF = re.compile(rb'"cat"\s*:\s*"(?:API|SYCL)"'), re.compile(rb'"ts"\s*:\s*"'), re.compile(rb'"ph"\s*:\s*"[BE]"')
_METADATA = re.compile(rb'"ph"\s*:\s*"M"')
_FIRST_EVENTS_BYTES = 1 << 14

_KEPT = (
    "schemaVersion",
    "baseTimeNanoseconds",
    "beginningOfTime",
    "distributedInfo",
    "host_name",
    "otherData",
    "viztracer_metadata",
)
_KEPT_PREFIXES = tuple(f'"{key}":'.encode() for key in _KEPT)
# A clock that reads this much, September 2001, counts from 1970 rather than from a boot or a launch.
_UNIX_TIME_NS = 10**18


@dataclass
class Dialect:
    producer: Producer = Producer.OTHER
    shift_ns: int = 0
    headers: dict[str, Any] = field(default_factory=dict)
    latest_ns: int = 0
    stamp: str | None = None

    @classmethod
    def of(cls, head: bytes) -> Self:
        """The producers that change how events are read show in the first few. Others are `recognise`d later."""
        head = head[:_FIRST_EVENTS_BYTES]
        if (own := OWN_OPENING.match(head)) and EARLIEST < int(own["shift"]) < LATEST:
            return cls(Producer.ZONESTORE, int(own["shift"]), stamp=(own["stamp"] or b"").decode())
        if all(sign.search(head) for sign in _SYCL_PROF):
            return cls(Producer.SYCL_PROF)
        if any(_ONETRACE.search(event) and _METADATA.search(event) for event in head.split(b"\n")):
            return cls(Producer.ONETRACE)
        return cls()

    def recognise(self, producer: Producer) -> None:
        if self.producer is Producer.OTHER:
            self.producer = producer

    def add_headers(self, members: list[bytes]) -> None:
        for member in members:
            if member.startswith(_KEPT_PREFIXES):
                self.headers |= loads(b"{%b}" % member)
        if "schemaVersion" in self.headers:
            self.recognise(Producer.KINETO)

    @property
    def rank(self) -> int | None:
        return integer(self._header("distributedInfo", "rank"), limit=2**31)

    @property
    def host(self) -> str | None:
        return text(self._header("host_name"))

    @property
    def epoch_ns(self) -> int | None:
        """The Unix time at which `ts` was 0."""
        if self.latest_ns >= _UNIX_TIME_NS:
            return 0
        bases = (
            integer(self._header("baseTimeNanoseconds")),
            integer(self._header("viztracer_metadata", "baseTimeNanoseconds")),
            integer(self._header("beginningOfTime"), unit=10**3),  # clang
            integer(self._header("otherData", "profile_start_ts"), unit=10**6),  # Bazel
        )
        return next((base for base in bases if base is not None), None)

    def _header(self, *path: str) -> Any:
        value: Any = self.headers
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        return value


def loads(members: bytes | None) -> dict[str, Any]:
    """An object that the scanner has checked. Its numbers stay text, so that none is rounded or refused."""
    try:
        return json.loads((members or b"{}").decode(errors="replace"), parse_int=str, parse_float=str)
    except RecursionError:
        return {}


def text(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def integer(value: Any, *, unit: int = 1, limit: int = LATEST) -> int | None:
    if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,19}", value) and abs(int(value) * unit) < limit:
        return int(value) * unit
    return None
