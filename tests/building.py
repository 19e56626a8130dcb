"""Small traces for tests, and a plain, slow account of what they must hold."""

import json
from contextlib import contextmanager
from dataclasses import dataclass, field
from unittest import mock

import pyarrow as pa
from hypothesis import strategies as st

import zonestore
from zonestore.ingest import Ingest, Nesting, limits
from zonestore.model.times import LOST, OPEN

# Row groups of a few zones, and everything spilled, so that small traces cross every boundary.
TINY = limits.Budget(group_rows=3, sort_bytes=200, block_rows=2, link_bytes=0)
budgets = st.sampled_from([TINY, limits.DEFAULT])


@dataclass
class Zone:
    name: str
    start: int
    duration: int  # or OPEN or LOST
    track: str = "main"
    kind: str = "cpu"
    leaf: bool = False
    role: str = "work"
    args: dict | None = None
    link: int | None = None
    # Set by `nest`.
    parent: "Zone | None" = field(default=None, repr=False, compare=False)
    children: list = field(default_factory=list, repr=False, compare=False)

    @property
    def complete(self):
        return self.duration >= 0

    @property
    def end(self):
        return float("inf") if self.duration == OPEN else self.start + max(self.duration, 0)

    @property
    def path(self):
        return (*(self.parent.path if self.parent else ()), self.name)

    def clipped(self, since=-(10**20), until=10**20):
        """The duration and the self time within a window, counted a nanosecond at a time."""
        own = set(range(max(self.start, since), min(self.end, until)))
        covered = {ns for child in self.children if child.complete for ns in range(child.start, child.end)}
        return len(own), len(own - covered)


def nest(zones):
    """Gives each zone its parent: the last to start of the zones on its track that contain it."""
    ordered = sorted(zones, key=lambda zone: (zone.start, -zone.end, zone.duration == LOST, zone.leaf))
    for zone in ordered:
        zone.parent, zone.children = None, []
    for position, zone in enumerate(ordered):
        for other in ordered[:position]:
            same_track = (other.kind, other.track) == (zone.kind, zone.track)
            inside = zone.end <= other.end and (zone.start < other.end or zone.start == other.start)
            if same_track and inside and not other.leaf and other.duration != LOST:
                zone.parent = other
        if zone.parent:
            zone.parent.children.append(zone)
    return zones


def zone_lists(*, base=0, incomplete=True, names="abcd", max_size=25):
    """Zones on a few tracks that nest, overlap, touch and tie."""
    duration = st.integers(0, 12) | st.integers(0, 60)
    zone = st.builds(
        Zone,
        name=st.sampled_from(names),
        start=st.integers(base - 5, base + 40),
        duration=st.one_of(duration, duration, duration, st.sampled_from([OPEN, LOST])) if incomplete else duration,
        track=st.sampled_from(["main", "main", "other"]),
        kind=st.sampled_from(["cpu", "cpu", "gpu"]),
        leaf=st.sampled_from([False, False, False, True]),
        args=st.none() | st.fixed_dictionaries({"n": st.integers(-2, 3)}),
        link=st.none() | st.integers(0, 3),
    )
    return st.lists(zone, max_size=max_size).map(nest)


@contextmanager
def importing(path, budget=limits.DEFAULT):
    """An `Ingest` that writes to a path when the block ends."""
    with (
        mock.patch.object(limits, "DEFAULT", budget),
        path.open("wb") as file,
        Ingest(file, path.name, "test") as ingest,
    ):
        yield ingest
        ingest.finish()


def build(path, zones, budget=limits.DEFAULT, *, frames=(), **facts):
    """Writes zones, nested by time, and opens them. A frame is a number, a start and an end."""
    with importing(path, budget) as ingest:
        contexts = {kind: ingest.context(kind.upper(), kind, **facts) for kind in sorted({zone.kind for zone in zones})}
        lanes = {
            key: ingest.lane(ingest.track(contexts[key[0]], key[1]), Nesting.CONTAINED).id
            for key in dict.fromkeys((zone.kind, zone.track) for zone in zones)
        }
        labels = {
            key: ingest.add_labels(key[0], leaf=key[1], role=key[2])
            for key in dict.fromkeys((zone.name, zone.leaf, zone.role) for zone in zones)
        }
        size = max(budget.group_rows - 1, 1)
        for batch in (zones[first : first + size] for first in range(0, len(zones), size)):
            ingest.add_zones(
                [lanes[zone.kind, zone.track] for zone in batch],
                [labels[zone.name, zone.leaf, zone.role] for zone in batch],
                [zone.start for zone in batch],
                [zone.duration for zone in batch],
                args=[json.dumps(zone.args) if zone.args else None for zone in batch],
                link=pa.array([zone.link for zone in batch], pa.int64()),
            )
        for number, start, end in frames:
            ingest.add_frames("frames", number, start, end)
    return zonestore.open(path)
