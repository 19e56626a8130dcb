"""The metrics of GPUs, and the counters that a program or a plugin reports through NVTX."""

from functools import cache

import numpy as np

from zonestore.formats.nsight.export import Export
from zonestore.formats.nsight.target import rows_of
from zonestore.formats.nsight.tracks import THREAD_BITS
from zonestore.formats.records import Numbers
from zonestore.model.warnings import Problem
from zonestore.native.arrays import to_numpy

METRICS, GENERIC_VALUES = "GPU_METRICS", "GENERIC_EVENT_DATA"

_EVENTS, _TYPES, _FIELDS = "GENERIC_EVENTS", "GENERIC_EVENT_TYPES", "GENERIC_EVENT_TYPE_FIELDS"
_SOURCES = "GENERIC_EVENT_SOURCES"
# The lowest byte of a metric's `typeId` is its GPU.
_GPU_BITS = 0xFF
# SQLite stores the largest unsigned numbers as negative ones.
_VALUE = "coalesce(intVal, uintVal + (uintVal < 0) * 18446744073709551616.0, floatVal, doubleVal)"


def read_metrics(export: Export) -> None:
    if not export.has(METRICS, "timestamp", "typeId", "metricId", "value"):
        return
    ingest, gpu = export.ingest, cache(export.tracks.whole_gpu)
    listed = rows_of(export.database, "TARGET_INFO_GPU_METRICS", ["typeId", "metricId"], ["metricName"])
    names = {(row["typeId"], row["metricId"]): row["metricName"] for row in listed}
    clocks = []

    def new_series(key: tuple[int, int]) -> int:
        if not (name := names.get(key)):
            ingest.report.warn(Problem.UNKNOWN_NAME, example=(name := f"metric {key[1]}"))
        series = ingest.counters.series(name, _unit_of(name), "GPU_METRICS")
        ingest.counters.place(series, gpu(key[0] & _GPU_BITS))
        if series.unit == "hertz":
            clocks.append(series.lane.id)
        return series.lane.id

    series = Numbers(new_series)
    columns = {"time": "timestamp", "type": "coalesce(typeId, 0)", "metric": "metricId"}
    for points in export.batches(
        METRICS, "WHERE timestamp NOT NULL AND value NOT NULL", columns, reals={"value": "value"}
    ):
        lanes, values = series.of(points, "type", "metric"), to_numpy(points["value"])
        # Version 2025.3 writes a clock as a signed number of 32 bits, which is negative above 2.1 GHz.
        ingest.counters.add_points(lanes, points["time"], values + ((values < 0) & np.isin(lanes, clocks)) * 2.0**32)


def _unit_of(metric: str) -> str | None:
    """A clock is named like `GPC Clock Frequency [MHz]`, but its values are in hertz."""
    return "hertz" if "Clock Frequency" in metric else "percent" if metric.endswith("%]") else None


def read_nvtx_counters(export: Export) -> None:
    """They are generic events, with a type for each counter or group of counters, and a field for each value."""
    if not (names := _counter_names(export)):
        return
    ingest = export.ingest

    def new_series(key: tuple[int, int, int]) -> int:
        owner, type, field = key
        series = ingest.counters.series(names.get((type, field)) or f"counter {field}", category="NVTX")
        export.tracks.add_series(series, owner)
        return series.lane.id

    series = Numbers(new_series)
    types = ", ".join({str(type) for type, _ in names})
    rest = (
        f"JOIN {_EVENTS} USING (genericEventId) WHERE typeId IN ({types}) AND timestamp NOT NULL AND {_VALUE} NOT NULL"
    )
    owner = f"coalesce(globalTid, 0) & ~{THREAD_BITS}"
    columns = {"time": "timestamp", "owner": owner, "type": "typeId", "field": "fieldIdx"}
    for points in export.batches(GENERIC_VALUES, rest, columns, reals={"value": _VALUE}):
        ingest.counters.add_points(series.of(points, "owner", "type", "field"), points["time"], points["value"])
        export.kept[_EVENTS] += int(np.sum(to_numpy(points["field"]) == 0))


def _counter_names(export: Export) -> dict[tuple[int, int], str]:
    """By type and field."""
    if not (
        export.has(GENERIC_VALUES, "genericEventId", "fieldIdx", "intVal", "uintVal", "floatVal", "doubleVal")
        and export.has(_EVENTS, "genericEventId", "timestamp", "typeId", "globalTid")
        and export.has(_TYPES, "typeId", "sourceId", "nameId")
        and export.has(_FIELDS, "typeId", "fieldIdx", "fieldNameId")
        and export.has(_SOURCES, "sourceId", "nameId")
    ):
        return {}
    text = "(SELECT value FROM StringIds WHERE id = {})".format
    rows = f"{_FIELDS} JOIN {_TYPES} t USING (typeId) JOIN {_SOURCES} s USING (sourceId)"
    fields = export.database.table(
        f"{rows} WHERE {text('s.nameId')} = 'GenericCounters'",
        {"type": "typeId", "field": "fieldIdx"},
        {"group": text("t.nameId"), "name": text("fieldNameId")},
    )
    # The one field of a plain counter repeats the counter's name.
    return {
        (row["type"], row["field"]): b" ".join(dict.fromkeys(filter(None, (row["group"], row["name"])))).decode(
            errors="replace"
        )
        for row in fields.to_pylist()
    }
