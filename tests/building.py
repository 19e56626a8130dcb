"""Small traces for tests, and a plain, slow account of what they must hold."""

import json
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from unittest import mock

import pyarrow as pa
from hypothesis import strategies as st

import zonestore
from zonestore.ingest import Ingest, Nesting, limits
from zonestore.model.times import LOST, OPEN

# Row groups of a few zones, and everything spilled, so that small traces cross every boundary.
TINY = limits.Budget(group_rows=3, sort_bytes=200, link_bytes=0)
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
    # The zones of its thread that start after it and are not below it.
    later: list = field(default_factory=list, repr=False, compare=False)
    launcher: "Zone | None" = field(default=None, repr=False, compare=False)

    @property
    def complete(self):
        return self.duration >= 0

    @property
    def end(self):
        return float("inf") if self.duration == OPEN else self.start + max(self.duration, 0)

    @property
    def path(self):
        return (*(self.parent.path if self.parent else ()), self.name)

    @property
    def ancestors(self):
        return [*self.parent.ancestors, self.parent] if self.parent else []

    @property
    def is_on_thread(self):
        return self.kind == "cpu" and not self.leaf and self.duration != LOST

    @property
    def is_counted(self):
        return self.role == "work" or (self.role, self.kind) == ("wait", "cpu")

    @property
    def issued(self):
        return (self.launcher or self).start

    @property
    def stack(self):
        """The names that lead to it, through the launcher of the outermost work around it."""
        launcher = [*self.ancestors, self][0].launcher
        return (*(launcher.path if launcher else ()), *self.path)

    def clipped(self, since=-(10**20), until=10**20):
        """The duration and the self time within a window, counted a nanosecond at a time."""
        own = set(range(max(self.start, since), min(self.end, until)))
        covered = {ns for child in self.children if child.complete for ns in range(child.start, child.end)}
        ceded = {ns for ns in own if any(other.start <= ns < other.end for other in self.later)}
        return len(own), len(own - covered - ceded)


def total_of(row, since=-(10**20), until=10**20):
    """The time of a row of complete zones, counted once."""
    outermost = [zone for zone in row if not any(above is other for above in zone.ancestors for other in row)]
    spans = [(zone, range(max(zone.start, since), min(zone.end, until))) for zone in outermost]
    moments = {(zone.track, ns) for zone, span in spans if zone.is_on_thread for ns in span}
    return len(moments) + sum(len(span) for zone, span in spans if not zone.is_on_thread)


def figures_by(zones, key):
    """The count, total and self time of the complete zones with each key; zeros for any other."""
    rows = defaultdict(list)
    for zone in zones:
        if zone.complete:
            rows[key(zone)].append(zone)
    sums = {key: (len(row), total_of(row), sum(zone.clipped()[1] for zone in row)) for key, row in rows.items()}
    return defaultdict(lambda: (0, 0, 0), sums)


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
    for position, zone in enumerate(ordered):
        followers = (other for other in ordered[position + 1 :] if other.is_on_thread and other.track == zone.track)
        zone.later = [other for other in followers if zone.is_on_thread and all(a is not zone for a in other.ancestors)]
        calls = [call for call in ordered if call.kind == "cpu" and call.link == zone.link is not None]
        # Of those that start together, the last in the file.
        tracks = list(dict.fromkeys(other.track for other in zones if other.kind == "cpu"))
        calls.sort(key=lambda call: (call.start, tracks.index(call.track)))
        earlier = [call for call in calls if call.start <= zone.start]
        zone.launcher = (earlier[-1:] or calls or [None])[0] if zone.kind == "gpu" else None
    return zones


def zone_lists(*, base=0, incomplete=True, names="abcd", max_size=25, as_imported=False):
    """Zones on a few tracks that nest, overlap, touch and tie.

    With `as_imported` they have roles too, and only a GPU's are leaves, as readers make them.
    """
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
    if as_imported:
        zone = st.builds(_with_role, zone, st.sampled_from(["work", "work", "work", "wait", "annotation", "profiler"]))
    return st.lists(zone, max_size=max_size).map(nest)


def _with_role(zone, role):
    if zone.kind == "cpu":
        return replace(zone, leaf=False, role=role.replace("annotation", "work"))
    return replace(zone, leaf=zone.leaf and role != "annotation", role=role)


@contextmanager
def importing(path, budget=limits.DEFAULT):
    """An `Ingest` that writes to a path when the block ends."""
    with (
        mock.patch.object(limits, "DEFAULT", budget),
        path.open("w+b") as file,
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
