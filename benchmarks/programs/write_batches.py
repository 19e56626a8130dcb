"""Holds a trace's zones in memory, and prints the seconds that `Writer` takes for them, closing included."""

import sys
import time

import polars as pl

import zonestore

BATCH_ROWS = 100_000

trace = zonestore.open(sys.argv[1])
columns = pl.col("name").cast(pl.Categorical), "start_ns", "duration_ns"
tracks = {
    (context.name, context.kind, track.name): trace.scan(track=track.name).select(columns).collect().to_arrow()
    for context in trace.contexts
    for track in context.tracks
}
start = time.perf_counter()
with zonestore.Writer(sys.argv[2]) as out:
    contexts = {(name, kind): out.context(name, kind) for name, kind in dict.fromkeys(key[:2] for key in tracks)}
    for (context, kind, name), zones in tracks.items():
        track = contexts[context, kind].track(name)
        for batch in zones.to_batches(BATCH_ROWS):
            track.add_table(batch)
print(time.perf_counter() - start)
