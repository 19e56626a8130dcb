"""A capture's plots, as counters."""

from zonestore.formats.tracy import layout as wire
from zonestore.formats.tracy._body import Body
from zonestore.formats.tracy.lists import timed
from zonestore.formats.tracy.lookup import Strings
from zonestore.formats.tracy.threads import Threads
from zonestore.ingest import Ingest

# The type of the plot that Tracy makes of the whole machine's load. It has no name in the file.
_CPU_USAGE = 2


def read_plots(body: Body, layout: wire.Layout, ingest: Ingest, strings: Strings, threads: Threads) -> None:
    for _ in range(body.count(wire.POINT.itemsize)):
        type, format = body.uint(1), body.uint(1)
        body.skip(layout.before_plot_name)
        key = body.uint()
        body.skip(layout.after_plot_name)
        if count := body.count(wire.POINT.itemsize):
            name = "CPU usage" if type == _CPU_USAGE else strings.literal(key)
            series = ingest.counters.series(name, wire.PLOT_UNITS.get(format))
            ingest.counters.place(series, threads.process())
            for points in timed(body, wire.POINT, count):
                ingest.counters.add_points(series.lane.id, points["time"], points["value"])
