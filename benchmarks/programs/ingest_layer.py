"""Feeds an import with rows of one layer, as a reader does: `ingest_layer LAYER ROWS FILE`."""

import sys
from pathlib import Path

import numpy as np

from zonestore.ingest import Ingest
from zonestore.model.layers import State

BATCH_ROWS, THREADS, NAMES, ADDRESSES = 1 << 16, 4, 16, 1 << 14

layer, rows, path = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])
random = np.random.default_rng(0)
with path.open("w+b") as file, Ingest(file, path.name, "writer") as ingest:
    process = ingest.context("process", "cpu")
    threads = [ingest.lane(ingest.track(process, f"thread {number}")) for number in range(THREADS)]
    ingest.add_zones([thread.id for thread in threads], ingest.add_labels("main"), 0, 2000 * rows)
    label = ingest.add_labels([f"zone {number}" for number in range(NAMES)])
    if layer == "counters":
        for number in range(THREADS):
            ingest.counters.place(ingest.counters.series(f"series {number}", "bytes"), process)
    elif layer != "zones":
        for thread in threads:
            ingest.layer(layer).place_beside(ingest.layer(layer).lane(), thread)
    pool = ingest.allocations.add_labels("heap")
    for first in range(0, rows, BATCH_ROWS):
        numbers = np.arange(first, min(first + BATCH_ROWS, rows))
        lanes, noise = random.integers(0, THREADS, len(numbers), np.int32), random.integers(0, 500, len(numbers))
        times = 1000 * numbers + random.integers(0, 400, len(numbers))
        if layer == "zones":
            ingest.add_zones(lanes, label + noise % NAMES, times, noise)
        elif layer == "counters":
            ingest.counters.add_points(lanes, times, noise.astype(float))
        elif layer == "states":
            ingest.states.add_changes(lanes, times, noise % len(State), cpu=lanes)
        else:
            # One block in a thousand is never freed.
            addresses = 512 * np.where(numbers % 1000, numbers % ADDRESSES, ADDRESSES + numbers)
            freed = numbers % 1000 > 0
            ingest.allocations.add_events(lanes, pool, times, addresses, False, bytes=noise)
            ingest.allocations.add_events(lanes[freed], pool, (times + 1000 * noise)[freed], addresses[freed], True)
    ingest.finish()
