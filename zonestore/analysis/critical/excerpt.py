"""The zones of one part in one stretch of time, by the actor that runs them.

An *actor* does one thing at a time. It is a thread, or one piece of GPU work or one async zone with all that it holds.
"""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow.compute as pc

from zonestore.analysis.critical import _walk
from zonestore.analysis.critical.handovers import NOBODY
from zonestore.analysis.critical.lookups import at
from zonestore.model.times import EARLIEST, LATEST, OPEN
from zonestore.native.arrays import Ints, Mask, to_numpy
from zonestore.query import _trees
from zonestore.query.launches import Launches
from zonestore.query.lookup import gather
from zonestore.query.part import Part
from zonestore.query.rows import LAUNCH_COLUMNS, Rows
from zonestore.query.scan import Scan
from zonestore.store.window import Window

# What happens just outside the stretch helps to explain its first and last moments.
_MARGIN_NS = 1_000_000


class Zones(NamedTuple):
    """Times are on the trace's clock. A zone that never ended does so at `LATEST`."""

    id: Ints
    path: Ints
    actor: Ints
    start_ns: Ints
    end_ns: Ints

    def take(self, rows: Ints | Mask) -> Self:
        return type(self)(*(column[rows] for column in self))


class Launched(NamedTuple):
    """Outermost GPU work. Without a launcher, the id and the path of that are -1, and its times the work's start."""

    id: Ints
    path: Ints
    start_ns: Ints
    end_ns: Ints
    launcher_id: Ints
    launcher_path: Ints
    launch_start_ns: Ints
    launch_end_ns: Ints


class State(NamedTuple):
    """The path of the zone that an actor is in, or -1, and the time in which it does just that."""

    path: Ints
    since_ns: Ints
    until_ns: Ints


class Actors:
    """What all excerpts of a part have in common. Get it with `part.shared(Actors)`."""

    def __init__(self, part: Part) -> None:
        # A thread's number is that of its lane. The others follow, in the order of their zones' ids.
        self.threads = part.lanes.num_rows
        self.lanes = part.store.array("paths", "lane_id").astype(np.int64)
        is_async = to_numpy(pc.equal(part.lanes["nesting"], "concurrent"), False)[self.lanes]
        goes_on = part.store.array("paths", "ending") == OPEN
        work = part.path_on_gpu & part.path_timed & part.paths_with("role", "work")
        # Masks of paths.
        self.read = work | (~part.path_on_gpu & (part.path_timed | goes_on))
        self.on_thread = ~part.path_on_gpu & ~is_async
        self.outermost = self.read & (_trees.sum_above(part.path_parents, self.read) == 1)

    def of(self, ids: Ints, paths: Ints) -> Ints:
        """For zones that are on a thread, or are outermost."""
        return np.where(self.on_thread[paths], self.lanes[paths], self.threads + ids)


class Excerpt:
    """It also has the GPU work that is launched before the stretch ends, however late that runs."""

    def __init__(self, part: Part, since_ns: int, until_ns: int) -> None:
        self.part, self.actors = part, part.shared(Actors)
        self.since_ns, self.until_ns = since_ns, until_ns
        self.window = Window(since_ns - _MARGIN_NS, until_ns + _MARGIN_NS)
        pieces = list(self.near(Scan.whole(part).only(self.actors.read)).map(self._read, LAUNCH_COLUMNS))
        self.launched = Launched(*np.hstack([np.zeros((8, 0), np.int64), *(launched for _, launched in pieces)]))
        self.zones = self._by_actor(*np.hstack([np.zeros((4, 0), np.int64), *(zones for zones, _ in pieces)]))
        self.changes = _walk.changes(self.zones.actor, self.zones.start_ns, self.zones.end_ns)

    def near(self, scan: Scan) -> Scan:
        """A scan of any layer, without the row groups that have nothing for this excerpt."""
        store, (firsts_ns, lasts_ns) = scan.part.store, scan.part.group_spans_ns
        firsts_ns = firsts_ns + np.minimum(
            store.array("groups", "first_issue_ns") - store.array("groups", "start_ns"), 0
        )
        scan.groups = scan.groups[self.window.takes(firsts_ns, lasts_ns + 1)[scan.groups]]
        return scan

    def on(self, paths: Mask) -> Zones:
        return self.zones.take(paths[self.zones.path])

    def find(self, ids: Ints) -> Zones:
        """Any zones of the part. Outside the excerpt, only those of a thread have an actor."""
        rows = self._rows_of(ids)
        found = Zones(ids, *(at(column, rows) for column in self.zones[1:]))
        if (absent := rows < 0).any():
            part = self.part
            paths, starts_ns, durations_ns = gather(part, ids[absent], "path", "start_ns", "duration_ns")
            shifts_ns = np.array(list(map(part.shift_ns, part.store.array("contexts", "recording").tolist())))
            starts_ns = np.maximum(starts_ns, EARLIEST) + shifts_ns[part.path_contexts[paths]]
            found.path[absent] = paths
            found.actor[absent] = np.where(self.actors.on_thread[paths], self.actors.lanes[paths], NOBODY)
            found.start_ns[absent], found.end_ns[absent] = starts_ns, _ends_ns(starts_ns, durations_ns)
        return found

    def zones_at(self, rows: Ints) -> tuple[Ints, Ints]:
        """The ids and the paths of some rows of `zones`, with -1 for -1."""
        return at(self.zones.id, rows), at(self.zones.path, rows)

    def lanes_of(self, actors: Ints) -> Ints:
        is_thread = actors < self.actors.threads
        paths = at(self.zones.path, np.where(is_thread, -1, self.zones.actor.searchsorted(actors)))
        return np.where(is_thread, actors, at(self.actors.lanes, paths))

    def has(self, ids: Ints) -> Mask:
        return self._rows_of(ids) >= 0

    def state_at(self, actors: Ints, times_ns: Ints) -> State:
        own, changed_ns, rows = self.changes
        change = _walk.last_up_to(own, changed_ns, np.ascontiguousarray(actors), np.ascontiguousarray(times_ns))
        following = np.where((change >= 0) & (change + 1 < len(own)), change + 1, -1)
        since_ns = at(changed_ns, change, EARLIEST)
        until_ns = np.where(at(own, following) == actors, at(changed_ns, following), LATEST)
        return State(at(self.zones.path, at(rows, change)), since_ns, until_ns)

    def _rows_of(self, ids: Ints) -> Ints:
        rows = at(self._by_id, self.zones.id.searchsorted(ids, "right", self._by_id) - 1) if len(ids) else ids
        return np.where(at(self.zones.id, rows) == ids, rows, -1)

    @cached_property
    def _by_id(self) -> Ints:
        return np.argsort(self.zones.id, kind="stable")

    def _read(self, rows: Rows) -> tuple[Ints, Ints]:
        rows = rows.where(rows.durations_ns != 0).with_start()
        starts_ns, ends_ns = rows.starts_ns, _ends_ns(rows.starts_ns, rows.durations_ns)
        if not rows.on_gpu:
            zones = np.stack([rows.ids, rows.paths, starts_ns, ends_ns])
            return zones[:, self.window.takes(starts_ns, ends_ns)], np.zeros((8, 0), np.int64)
        found = np.stack([rows.ids, rows.paths, starts_ns, ends_ns, *_launches(rows)])
        found = found[:, self.window.takes(np.minimum(starts_ns, Launched(*found).launch_start_ns), ends_ns)]
        return found[:4], found[:, self.actors.outermost[found[1]]]

    def _by_actor(self, ids: Ints, paths: Ints, starts_ns: Ints, ends_ns: Ints) -> Zones:
        order = np.argsort(self.actors.lanes[paths], kind="stable")
        zones = Zones(ids, paths, self.actors.of(ids, paths), starts_ns, ends_ns).take(order)
        # A lane is in call order, so a zone belongs to the last outermost one before it, if that is here.
        begins = (self.actors.outermost | self.actors.on_thread)[zones.path]
        roots = np.maximum.accumulate(np.where(begins, np.arange(len(ids)), 0))
        lanes = self.actors.lanes[zones.path]
        inside = begins[roots] & (lanes[roots] == lanes) & (zones.start_ns < zones.end_ns[roots])
        zones = zones._replace(actor=zones.actor[roots])
        rows = np.flatnonzero(inside)
        return zones.take(rows[np.lexsort((zones.start_ns[rows], zones.actor[rows]))])


def _ends_ns(starts_ns: Ints, durations_ns: Ints) -> Ints:
    return np.where(durations_ns == OPEN, LATEST, starts_ns + np.maximum(durations_ns, 0))


def _launches(rows: Rows) -> list[Ints]:
    """Where the file says when the commands were recorded, that is the launch: the launcher may be a whole frame."""
    part, shift_ns = rows.part, rows.part.shift_ns(rows.block.recording)
    ids, paths, starts_ns, durations_ns = map(rows.pick, part.shared(Launches).own(rows.block))
    times_ns = {"cpu_start_ns": starts_ns, "cpu_end_ns": _ends_ns(starts_ns, durations_ns)}
    for name in filter(part.stores, times_ns):
        recorded = rows.block.column(name)
        times_ns[name] = np.where(
            rows.pick(to_numpy(recorded.is_valid())), rows.pick(to_numpy(recorded)), times_ns[name]
        )
    is_known = (ids >= 0) & (starts_ns > EARLIEST)
    launches_ns = (np.where(is_known, own + shift_ns, rows.starts_ns) for own in times_ns.values())
    return [np.where(is_known, ids, -1), np.where(is_known, paths, -1), *launches_ns]
