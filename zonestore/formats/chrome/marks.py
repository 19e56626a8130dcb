"""Instants as marks. Whatever its scope, an instant lies on the thread that recorded it."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from zonestore.formats.chrome.arguments import by_distinct
from zonestore.formats.chrome.batch import Events
from zonestore.formats.chrome.places import Places
from zonestore.formats.chrome.producer import Producer
from zonestore.formats.chrome.producers import own
from zonestore.formats.severities import out_of_args
from zonestore.ingest import Ingest
from zonestore.model.layers import MARKS
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, picked


@dataclass(frozen=True)
class Instants:
    """Some of the `marks` of a batch. Only the texts that are asked for are copied."""

    rows: NDArray[Any]
    texts: pa.Array
    # Where the texts of each begin.
    firsts: Ints

    @classmethod
    def of(cls, events: Events, ingest: Ingest) -> Self:
        return cls(events.rows, ingest.text(events.texts), np.arange(0, len(events.texts), 3))

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: Ints) -> Self:
        return type(self)(picked(self.rows, positions), self.texts, self.firsts[positions])

    def text(self, name: str) -> pa.Array:
        return self.texts.take(self.firsts + ("name", "category", "args").index(name))


class Marks:
    def __init__(self, ingest: Ingest, places: Places) -> None:
        self._ingest = ingest
        self._places = places
        self._label = cache(lambda category: ingest.layer(MARKS).add_labels("", category=category))

    def add(self, producer: Producer, instants: Instants) -> None:
        if not instants:
            return
        rows = instants.rows
        names, args = instants.text("name").fill_null(""), instants.text("args")
        columns = out_of_args(args) if producer is own.PRODUCER else {"args": args}
        if severities := producer.severities:
            known = pc.index_in(names, pa.array(severities, TEXT))
            columns["severity"] = pa.array(severities.values(), TEXT).take(known)
        lanes = self._places.lanes(MARKS, rows["thread"])
        labels = by_distinct(self._label, instants.text("category"))
        self._ingest.layer(MARKS).add_zones(
            lanes, labels, rows["time_ns"], 0, name=names, order=rows["order"], **columns
        )
