"""What the compiled scanner hands to the rest of the reader."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zonestore.native._buffers import Interner

# Mirrors `Row` in `_rows.pxd`. A number that the event lacks is `NO_START`.
ROW = np.dtype(
    [
        ("order", np.int64),
        ("time_ns", np.int64),
        # For an async edge, a hash that is equal for those which may nest.
        ("duration_ns", np.int64),
        # What begins and ends, or flows, match on: the thread, or a negative hash.
        ("key", np.int64),
        # For a flow, its id.
        ("correlation", np.int64),
        ("external_id", np.int64),
        ("thread", np.int32),
        ("label", np.int32),
        ("match", np.int32),
        ("phase", np.int32),
    ]
)

# Stands for the phase of a flow finish that lacks `"bp": "e"`.
BINDS_TO_NEXT = ord(">")

# Mirrors the first members of the enum in `_event.pxd`. In our own files the detail is the role.
LABEL_TEXTS = ("name", "category", "location", "line", "function", "operation", "detail", "facts")


@dataclass(frozen=True)
class Events:
    rows: NDArray[Any]
    # Equally many byte strings for each row. An empty one is null.
    texts: pa.Array
    # For labels: each one's row of `LabelTexts.codes`.
    combinations: NDArray[np.int32] | None = None


class Heading(NamedTuple):
    """What an event belongs to. The scanner joins these with zero bytes."""

    pid: str
    tid: str
    id: str
    category: str
    name: str

    @classmethod
    def of(cls, text: str) -> Self:
        pid, tid, id, category, name = text.split("\0", 4)
        return cls(pid or "0", tid or "0", id, category, name)


@dataclass(frozen=True)
class Batch:
    """The events of a stretch of the file. Threads and labels are those that are new; their ids count on."""

    threads: pa.Array  # pid, a zero byte, tid
    labels: Events  # the first event of each, with its `LABEL_TEXTS`
    metadata: Events  # with name and `args`
    zones: Events  # with `args`
    edges: Events  # with `args`
    flows: Events  # with the category
    marks: Events  # with name, category and `args`
    # These have a `Heading` and `args`. Their threads get no number, which would change the order of the zones' lanes.
    counters: Events
    profiles: Events

    def label_texts(self, name: str) -> pa.Array:
        return self.labels.texts.take(np.arange(LABEL_TEXTS.index(name), len(self.labels.texts), len(LABEL_TEXTS)))


@dataclass(frozen=True)
class Scanned:
    """A batch that numbers its events, threads, labels and names from 0, as it was scanned apart from the others."""

    batch: Batch
    # What its begins and ends `match` on.
    names: pa.Array
    events: int
    # How many events of each phase were only counted.
    skipped: dict[str, int]


class LabelTexts(NamedTuple):
    # For each of `LABEL_TEXTS`, the distinct ones.
    distinct: list[pa.Array]
    # Positions among those, a row for each combination that occurs.
    codes: NDArray[np.int32]

    def names_of(self, combinations: NDArray[Any]) -> pa.Array:
        name = LABEL_TEXTS.index("name")
        return self.distinct[name].take(self.codes[combinations, name])


class Renumbering:
    """Gives batches the numbers of the whole file. It takes them in order."""

    def __init__(self) -> None:
        self._threads, self._labels, self._names = (cast(Any, Interner()) for _ in range(3))
        # A text is held once, however many threads have it. So is each combination, as the numbers of its texts.
        self._combinations, *self._texts = (cast(Any, Interner()) for _ in range(1 + len(LABEL_TEXTS)))
        self.events = 0
        self.skipped: Counter[str] = Counter()

    def of(self, scanned: Scanned) -> Batch:
        batch, known_threads, known_labels = scanned.batch, self._threads.count, self._labels.count
        threads = self._threads.numbers(batch.threads)
        for events in (batch.labels, batch.metadata, batch.zones, batch.edges, batch.flows, batch.marks):
            if len(rows := events.rows):
                rows["order"] += self.events
                rows["thread"] = threads.take(rows["thread"])
        batch.profiles.rows["order"] += self.events
        firsts = batch.labels.rows
        codes = [own.numbers(batch.labels.texts, at, len(LABEL_TEXTS)) for at, own in enumerate(self._texts)]
        combinations = self._combinations.numbers(_as_texts(codes))
        labels = self._labels.numbers(_as_texts([combinations, 2 * firsts["thread"] + (firsts["key"] < 0)]))
        batch.zones.rows["label"] = labels.take(batch.zones.rows["label"])
        if len(edges := batch.edges.rows):
            # A last -1 stands for none.
            edges["label"] = np.append(labels, -1)[edges["label"]]
            edges["match"] = np.append(self._names.numbers(scanned.names), -1)[edges["match"]]
            edges["key"] = np.where(edges["key"] < 0, edges["key"], edges["thread"])
        self.events += scanned.events
        self.skipped.update(scanned.skipped)
        # Numbers are given in order, and a batch can have a label twice.
        new = np.flatnonzero(np.diff(np.maximum.accumulate(np.append(known_labels - 1, labels))))
        texts = (new[:, None] * len(LABEL_TEXTS) + np.arange(len(LABEL_TEXTS))).ravel()
        new_labels = Events(batch.labels.rows[new], batch.labels.texts.take(texts), combinations[new])
        return replace(batch, threads=self._threads.values(known_threads), labels=new_labels)

    def take_texts(self) -> LabelTexts:
        codes = np.frombuffer(self._combinations.detach().buffers()[2], np.int32)
        return LabelTexts([own.detach() for own in self._texts], codes.reshape(-1, len(LABEL_TEXTS)))


def _as_texts(columns: list[NDArray[Any]]) -> pa.Array:
    """Each row of some columns as bytes."""
    rows = np.column_stack(columns).astype(np.int32, copy=False)
    ends = np.arange(len(rows) + 1) * len(columns) * rows.itemsize
    return pa.Array.from_buffers(pa.large_binary(), len(rows), [None, pa.py_buffer(ends), pa.py_buffer(rows)])
