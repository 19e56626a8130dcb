"""Counters and thread states: layers that a file gives as changes, each of which holds until the next."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa

from zonestore.ingest.columns import Column
from zonestore.ingest.further import FurtherLayer, Places, WrittenZones
from zonestore.ingest.layout import Context, Lane
from zonestore.ingest.report import Report
from zonestore.model.layers import COUNTERS, STATES, State
from zonestore.model.times import LONGEST, LOST, NO_START, OPEN
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, to_numpy

# Further changes of a thread's state. The first makes it runnable only if it waited. After the others it has no state,
# and a gap also says that the end of the state before it was lost.
WOKEN, UNKNOWN, GAP = range(len(State), len(State) + 3)


@dataclass(slots=True)
class Series:
    """One counter. A reader may change it until the import finishes."""

    lane: Lane
    name: str
    unit: str | None = None
    category: str | None = None


class Counters(FurtherLayer):
    def __init__(self, report: Report, places: Places) -> None:
        super().__init__(COUNTERS, report, places)
        self._series: list[Series] = []

    def series(self, name: str, unit: str | None = None, category: str | None = None) -> Series:
        """Its lane must be placed: with `place`, or like any other where it is a thread's own."""
        self._series.append(Series(self.lane(), name, unit, category))
        return self._series[-1]

    def place(self, series: Series, context: Context) -> None:
        """Gives the counter of a process or a GPU a track of its own name."""
        series.lane.track = self.track(context, series.name)

    def add_points(self, lane: Column, time_ns: Column, value: Column, **columns: Column) -> None:
        """Points of any series, in any order."""
        self.add_zones(lane, lane, time_ns, 0, value=value, **columns)

    def write(self, zones: WrittenZones) -> int | None:
        if self._series:
            names, categories = ([getattr(one, fact) for one in self._series] for fact in ("name", "category"))
            self.add_labels(names, category=categories)
            self.label_of = np.zeros(len(self._lanes), np.int32)
            self.label_of[[one.lane.id for one in self._series]] = np.arange(len(self._series))
        return super().write(zones)

    def _timed(self, batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
        if not self._series:
            return iter(batches)
        units = pa.array([one.unit for one in self._series], TEXT)
        return (rows.append_column("unit", units.take(rows["label"])) for rows in _until_next(batches, 0))


class States(FurtherLayer):
    """A lane is a thread."""

    def __init__(self, report: Report, places: Places) -> None:
        super().__init__(STATES, report, places)
        self._has_changes = False

    def add_changes(self, lane: Column, time_ns: Column, state: Column, **columns: Column) -> None:
        """In any order. A state is a `State`, `WOKEN`, `UNKNOWN` or `GAP`. A thread's last state is incomplete."""
        if not self._has_changes:
            self.add_labels([state.name.lower() for state in (*State, State.RUNNABLE, *[State.SLEEPING] * 2)])
            self._has_changes = True
        self.add_zones(lane, state, time_ns, 0, **columns)

    def _timed(self, batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
        if not self._has_changes:
            return iter(batches)
        timed = _until_next(_effective(batches), OPEN, GAP)
        return (rows.filter(to_numpy(rows["label"]) < UNKNOWN) for rows in timed)


def _effective(batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Without the wake-ups of threads that were running or runnable anyway."""
    last_lane = last_state = -1
    for rows in batches:
        lanes, states = to_numpy(rows["lane"]), to_numpy(rows["label"])
        before = np.where(np.append(last_lane, lanes[:-1]) == lanes, np.append(last_state, states[:-1]), UNKNOWN)
        last_lane, last_state = lanes[-1], states[-1]
        is_needless = (states == WOKEN) & np.isin(before, (State.RUNNING, State.RUNNABLE, WOKEN))
        states = np.where(states == WOKEN, np.int32(State.RUNNABLE), states)
        yield _with(rows, "label", states).filter(~is_needless)


def _until_next(batches: Iterable[pa.Table], last_ns: int, gap_label: int = -2) -> Iterator[pa.Table]:
    """Each row lasts until the next of its lane. The last gets this duration, and one before a gap gets none."""
    for rows, following in pairwise(chain((rows for rows in batches if len(rows)), [None])):
        assert rows is not None
        lanes, starts, labels = (
            np.append(to_numpy(rows[name]), following[name][0].as_py() if following else -1)
            for name in ("lane", "start_ns", "label")
        )
        gaps = np.diff(starts)
        gaps[(gaps >= LONGEST) | (starts[:-1] == NO_START) | (labels[1:] == gap_label)] = LOST
        yield _with(rows, "duration_ns", np.where(lanes[1:] == lanes[:-1], gaps, last_ns))


def _with(rows: pa.Table, name: str, values: Ints) -> pa.Table:
    return rows.set_column(rows.column_names.index(name), name, [values])
