"""The profilers whose tables are known. Adding one takes a module and a line here."""

from zonestore.formats.table.producers import ascend, nsys, nvprof, rocprof, rocprof_compute, rocprofv2, tracy

# The first whose signs a table has is its producer.
PRODUCERS = (
    *ascend.TABLES,
    *nsys.TABLES,
    *nvprof.TABLES,
    *rocprof.TABLES,
    *rocprofv2.TABLES,
    *rocprof_compute.TABLES,
    *tracy.TABLES,
)
