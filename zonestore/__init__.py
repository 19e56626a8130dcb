"""One table of CPU and GPU zones from any profiler. Start with `zonestore.open`."""

from importlib import import_module
from typing import TYPE_CHECKING

from zonestore.model.errors import (
    DamagedFileError,
    EngineError,
    FormatVersionError,
    InputError,
    KindNotFoundError,
    OperationNotFoundError,
    OutputError,
    QueryError,
    StorageError,
    UnknownFormatError,
    ZonestoreError,
)

# These must be in place before the process forks, or its main thread returns.
from zonestore.runtime import dataframes as _dataframes  # noqa: F401
from zonestore.runtime import shutdown as _shutdown  # noqa: F401

if TYPE_CHECKING:
    from zonestore.comparison import Comparison, compare
    from zonestore.histories import History, history
    from zonestore.model.contexts import Context, Track
    from zonestore.model.device_properties import DeviceProperties
    from zonestore.model.kinds import Kinds
    from zonestore.model.warnings import TraceWarning
    from zonestore.model.zone_event import ZONE_EVENT as ZoneEvent
    from zonestore.picture import Picture
    from zonestore.query.filters import Filters
    from zonestore.summaries import Summary
    from zonestore.trace import CriticalPath, GpuUsage, MemoryUsage, Trace, open
    from zonestore.viewer.handle import Viewer
    from zonestore.writer import ContextWriter, CounterWriter, TrackWriter, Writer

__version__ = "0.1.0"

__all__ = [
    "Comparison",
    "Context",
    "ContextWriter",
    "CounterWriter",
    "CriticalPath",
    "DamagedFileError",
    "DeviceProperties",
    "EngineError",
    "Filters",
    "FormatVersionError",
    "GpuUsage",
    "History",
    "InputError",
    "KindNotFoundError",
    "Kinds",
    "MemoryUsage",
    "OperationNotFoundError",
    "OutputError",
    "Picture",
    "QueryError",
    "StorageError",
    "Summary",
    "Trace",
    "TraceWarning",
    "Track",
    "TrackWriter",
    "UnknownFormatError",
    "Viewer",
    "Writer",
    "ZoneEvent",
    "ZonestoreError",
    "compare",
    "history",
    "open",
]

# Imported on first use, so that a command loads only what it needs.
_LAZY = {
    "Comparison": "comparison.Comparison",
    "Context": "model.contexts.Context",
    "DeviceProperties": "model.device_properties.DeviceProperties",
    "ContextWriter": "writer.ContextWriter",
    "CounterWriter": "writer.CounterWriter",
    "CriticalPath": "trace.CriticalPath",
    "Filters": "query.filters.Filters",
    "GpuUsage": "trace.GpuUsage",
    "MemoryUsage": "trace.MemoryUsage",
    "History": "histories.History",
    "Kinds": "model.kinds.Kinds",
    "Picture": "picture.Picture",
    "Summary": "summaries.Summary",
    "Trace": "trace.Trace",
    "TraceWarning": "model.warnings.TraceWarning",
    "Track": "model.contexts.Track",
    "TrackWriter": "writer.TrackWriter",
    "Viewer": "viewer.handle.Viewer",
    "Writer": "writer.Writer",
    "ZoneEvent": "model.zone_event.ZONE_EVENT",
    "compare": "comparison.compare",
    "history": "histories.history",
    "open": "trace.open",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'zonestore' has no attribute {name!r}")
        module, _, attribute = _LAZY[name].rpartition(".")
        return getattr(import_module(f"zonestore.{module}"), attribute)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
