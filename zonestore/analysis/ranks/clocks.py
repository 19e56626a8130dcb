"""The clock of each recording, and how far it is moved."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from zonestore.model.times import UNIX_TIME_NS
from zonestore.model.zone_event import TEXT
from zonestore.query.metadata import ContextMetadata

CLOCKS = pa.schema(
    {
        "source": TEXT,
        "rank": pa.int32(),
        "host": TEXT,
        "aligned_by": TEXT,
        **dict.fromkeys(("shift_ns", "offset_ns", "matches", "error_ns", "max_error_ns"), pa.int64()),
    }
)


@dataclass
class Clock:
    """The clock of one recording."""

    part: int
    recording: int
    file: str
    start_ns: int
    contexts: list[ContextMetadata]
    # "epoch", "zones", "offset", or None while it is related to no other.
    aligned_by: str | None = None
    by_epoch_ns: int = 0
    # What an estimate or the user adds to that.
    offset_ns: int = 0
    # What the user gives in place of an estimate.
    by_hand_ns: int | None = None
    # Equal for the clocks that an estimate has set against each other.
    set_against: Hashable = None
    matches: int | None = None
    error_ns: int | None = None
    max_error_ns: int | None = None

    @property
    def rank(self) -> int | None:
        return min((context.rank for context in self.contexts if context.rank is not None), default=None)

    @property
    def host(self) -> str | None:
        """None also where its contexts are of several."""
        hosts = {context.host for context in self.contexts}
        return hosts.pop() if len(hosts) == 1 else None

    @property
    def epoch_ns(self) -> int | None:
        stated = (context.epoch_ns for context in self.contexts if context.epoch_ns is not None)
        return next(stated, 0 if self.start_ns >= UNIX_TIME_NS else None)

    @property
    def shift_ns(self) -> int:
        return self.by_epoch_ns + self.offset_ns

    @property
    def name(self) -> str:
        return self.file if self.rank is None else f"rank {self.rank}"

    def set_by_hand(self, offset_ns: int) -> None:
        """That counts in place of any estimate."""
        self.aligned_by, self.offset_ns = "offset", offset_ns
        self.set_against = self.matches = self.error_ns = self.max_error_ns = None

    def order(self) -> tuple[bool, int | None]:
        """By rank."""
        return self.rank is None, self.rank

    def row(self) -> dict[str, Any]:
        facts = {"source": self.contexts[0].source, "host": self.contexts[0].host}
        return {name: facts[name] if name in facts else getattr(self, name) for name in CLOCKS.names}
