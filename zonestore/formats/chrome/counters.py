"""`C` events. Each argument is a point of its own series, which belongs to the process."""

from typing import Any, cast

import numpy as np
import pyarrow as pa

from zonestore.formats.chrome.arguments import Arguments
from zonestore.formats.chrome.batch import Events, Heading
from zonestore.formats.chrome.places import Places
from zonestore.formats.chrome.producer import Producer
from zonestore.formats.chrome.producers import own
from zonestore.formats.chrome.threads import Threads
from zonestore.formats.records import Numbers
from zonestore.ingest import Ingest
from zonestore.native._buffers import Interner


class Counters:
    def __init__(self, ingest: Ingest, threads: Threads, places: Places, producer: Producer) -> None:
        """It takes the producer that the file's opening shows."""
        self._ingest = ingest
        self._threads = threads
        self._places = places
        self._is_own = producer is own.PRODUCER
        self._heading_numbers = cast(Any, Interner())
        self._headings: list[Heading] = []
        self._key_numbers: dict[str, int] = {}
        self._keys: list[str] = []
        self._lanes = Numbers(self._lane)
        self._series: dict[tuple[str, str, str, str], int] = {}

    def add(self, events: Events) -> None:
        if not len(events.rows):
            return
        headings = self._heading_numbers.numbers(events.texts, 0, 2)
        new = self._ingest.text(self._heading_numbers.values(len(self._headings)))
        self._headings += map(Heading.of, new.to_pylist())
        args = self._ingest.text(events.texts.take(np.arange(1, len(events.texts), 2)))
        arguments = Arguments(args)
        values = arguments.numbers()
        is_finite = np.isfinite(values)
        self._ingest.report.skip("counter values that are no numbers", args.null_count + (~is_finite).sum())
        if is_finite.any():
            rows, keys = arguments.rows[is_finite], np.array([self._key_number(key) for key in arguments.keys])
            series = pa.table({"heading": headings[rows], "key": keys[arguments.key_codes[is_finite]]})
            lanes = self._lanes.of(series, "heading", "key")
            self._ingest.counters.add_points(lanes, events.rows["time_ns"][rows], values[is_finite])

    def _key_number(self, key: str) -> int:
        if key not in self._key_numbers:
            self._key_numbers[key] = len(self._keys)
            self._keys.append(key)
        return self._key_numbers[key]

    def _lane(self, numbers: tuple[int, int]) -> int:
        heading, key = self._headings[numbers[0]], self._keys[numbers[1]]
        if (identity := (heading.pid, heading.name, heading.id, key)) not in self._series:
            self._series[identity] = self._new_series(heading, key)
        return self._series[identity]

    def _new_series(self, heading: Heading, key: str) -> int:
        thread, category = self._threads.find(heading.pid, heading.tid), heading.category or None
        if not self._is_own:
            return self._places.series(thread, _name(heading, key), None, category)
        unit = None if key == own.NO_UNIT else key
        return self._places.series(thread, heading.name, unit, category, of_thread=heading.tid != "0")


def _name(heading: Heading, key: str) -> str:
    """A key that says nothing is left out."""
    name = f"{heading.name}[{heading.id}]" if heading.id else heading.name
    return name if name and key in ("", "value", heading.name) else f"{name} {key}".strip()
