"""What the traces of each profiler mean. Adding one takes its module and a line in `PRODUCERS`."""

from zonestore.formats.perfetto.producers import (
    omnitrace,
    platforms,
    pytorch,
    rocprofiler_systems,
    rocprofv2,
    rocprofv3,
)
from zonestore.formats.perfetto.producers.producer import Producer

# A trace may show several, as Chrome's on Android does. The first names it, and the rules of all apply.
PRODUCERS: tuple[Producer, ...] = (
    rocprofiler_systems.PRODUCER,
    omnitrace.PRODUCER,
    rocprofv3.PRODUCER,
    rocprofv2.PRODUCER,
    pytorch.PRODUCER,
    platforms.CHROME,
    platforms.ANDROID,
    platforms.PERFETTO,
)


def recognised(
    categories: set[str], packet_fields: set[int], track_fields: set[int], system_fields: set[int]
) -> list[Producer]:
    """Those that a trace shows by the categories of its zones and the fields of its messages."""
    return [
        producer
        for producer in PRODUCERS
        if categories.intersection(producer.categories + producer.gpu_categories)
        or packet_fields.intersection(producer.packet_fields)
        or track_fields.intersection(producer.track_fields)
        or system_fields.intersection(producer.system_fields)
    ]
