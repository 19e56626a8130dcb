"""Instants as marks. Whatever its scope, an instant lies on the thread that recorded it."""

import numpy as np
import pyarrow as pa

from zonestore.formats.chrome.batch import Events
from zonestore.formats.chrome.producer import Producer
from zonestore.formats.chrome.producers import own
from zonestore.formats.chrome.threads import Threads
from zonestore.formats.severities import out_of_args
from zonestore.ingest import Ingest, Lane, Nesting
from zonestore.model.layers import MARKS
from zonestore.native.arrays import Ints, to_numpy


class Marks:
    def __init__(self, ingest: Ingest, threads: Threads) -> None:
        self._ingest = ingest
        self._threads = threads
        # By thread, and by category.
        self._lanes: dict[int, Lane] = {}
        self._labels: dict[str | None, int] = {}

    def add(self, producer: Producer, events: Events) -> None:
        if not len(rows := events.rows):
            return
        texts = self._ingest.text(events.texts)
        names, categories, args = (texts.take(np.arange(column, len(texts), 3)) for column in range(3))
        columns = out_of_args(args) if producer is own.PRODUCER else {"args": args}
        self._ingest.layer(MARKS).add_zones(
            self._lanes_of(rows["thread"]),
            self._labels_of(categories),
            rows["time_ns"],
            0,
            name=names.fill_null(""),
            order=rows["order"],
            **columns,
        )

    def finish(self, producer: Producer) -> None:
        """The zones' lanes must have been placed."""
        if self._lanes:
            self._threads.place_further(producer, self._ingest.layer(MARKS), self._lanes)

    def _lanes_of(self, threads: Ints) -> Ints:
        used = pa.array(threads).dictionary_encode()
        for thread in used.dictionary.to_pylist():
            if thread not in self._lanes:
                self._lanes[thread] = self._ingest.layer(MARKS).lane(nesting=Nesting.DETACHED)
        return np.array([self._lanes[thread].id for thread in used.dictionary.to_pylist()])[to_numpy(used.indices)]

    def _labels_of(self, categories: pa.Array) -> Ints:
        used = categories.dictionary_encode(null_encoding="encode")
        distinct = used.dictionary.to_pylist()
        if new := [category for category in distinct if category not in self._labels]:
            first = self._ingest.layer(MARKS).add_labels("", category=new)
            self._labels.update(zip(new, range(first, first + len(new)), strict=True))
        return np.array([self._labels[category] for category in distinct])[to_numpy(used.indices)]
