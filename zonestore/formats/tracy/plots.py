"""A capture's plots, as counters."""

from zonestore.formats.tracy import layout as wire
from zonestore.formats.tracy._body import Body
from zonestore.formats.tracy.lists import timed
from zonestore.formats.tracy.preamble import Preamble
from zonestore.formats.tracy.threads import Threads
from zonestore.ingest import Ingest

# The type of the plot that Tracy makes of the whole machine's load. It has no name in the file.
_CPU_USAGE = 2


def read_plots(body: Body, layout: wire.Layout, ingest: Ingest, preamble: Preamble, threads: Threads) -> None:
    for place in range(body.count(wire.POINT.itemsize)):
        type, format = body.uint(1), body.uint(1)
        body.skip(layout.before_plot_name)
        key = body.uint()
        body.skip(layout.after_plot_name)
        if not (count := body.count(wire.POINT.itemsize)):
            continue
        counters = ingest.counters
        if original := preamble.originals.plots.get(place):
            series = counters.series(original.name, original.unit, original.category)
            series.lane.track = original.track
            if original.thread in threads.with_zones:
                counters.place_beside(series.lane, threads.with_zones[original.thread])
        else:
            name = "CPU usage" if type == _CPU_USAGE else preamble.strings.literal(key)
            series = counters.series(name, wire.PLOT_UNITS.get(format))
            counters.place(series, threads.process())
        for points in timed(body, wire.POINT, count):
            counters.add_points(series.lane.id, points["time"], points["value"])
