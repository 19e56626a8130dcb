"""What the threads, plots and pools of a capture that zonestore wrote were in the trace."""

from typing import Any, NamedTuple

from zonestore.formats.manifest import Restorer, checking
from zonestore.ingest import Track


class Plot(NamedTuple):
    name: str
    unit: str | None
    category: str | None
    track: Track
    # That of its track, or 0.
    thread: int


class Originals:
    """It is empty for any other capture."""

    def __init__(self, restorer: Restorer | None) -> None:
        more, tracks = (restorer.more, restorer.tracks) if restorer else ({}, {})
        with checking():
            self.tracks = {thread: tracks[track] for thread, track in more.get("zoneless_threads", ())}
            # By their literal keys.
            self.pools = {key: str(name) for key, name in more.get("pools", ())}
            # By their places in the file.
            self.plots = {
                place: Plot(
                    str(one["name"]),
                    _text(one["unit"]),
                    _text(one["category"]),
                    tracks[one["track"]],
                    int(one["thread"]),
                )
                for place, one in enumerate(more.get("plots", ()))
            }


def _text(value: Any) -> str | None:
    return None if value is None else str(value)
