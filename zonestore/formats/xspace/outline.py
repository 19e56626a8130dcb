"""The planes and lines of a file, without their events. A plane's tables follow its lines, so they are found first."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from zonestore.formats import xla
from zonestore.formats.xspace import _stats
from zonestore.formats.xspace.messages import WHOLE_FILE, Messages, Span, tag_of
from zonestore.ingest import Ingest
from zonestore.model.device_properties import stored_properties
from zonestore.model.times import EARLIEST, LATEST, UNIX_TIME_NS
from zonestore.model.warnings import Problem

_PLANE, _ERROR, _WARNING, _HOST = map(tag_of, (1, 2, 3, 4))
_PLANE_NAME, _LINE, _EVENT_METADATA, _STAT_METADATA, _PLANE_STAT = map(tag_of, (2, 3, 4, 5, 6))
_LINE_NAME, _EVENT, _DISPLAY_NAME = map(tag_of, (2, 4, 11))
_ID, _TIMESTAMP, _DURATION, _DISPLAY_ID = (tag_of(number, is_bytes=False) for number in (1, 3, 9, 10))
_TABLES = (_EVENT_METADATA, _STAT_METADATA, _PLANE_STAT)
_ENVIRONMENT = "Task Environment"


@dataclass(slots=True)
class Line:
    span: Span
    id: int
    name: str
    display_name: str
    timestamp_ns: int


@dataclass
class Plane:
    span: Span
    name: str = ""
    # Those that have events.
    lines: list[Line] = field(default_factory=list)
    stats: dict[str, Any] = field(default_factory=dict)

    @property
    def device(self) -> str | None:
        return xla.device_of(self.name)

    @property
    def properties(self) -> str | None:
        """A GPU's plane and a TPU's have different stats."""
        stat = self.stats.get
        return stored_properties(
            name=stat("device_type_string") or stat("gpu_device_name"),
            compute_capability=f"{stat('compute_cap_major')}.{stat('compute_cap_minor')}",
            multiprocessors=stat("core_count"),
            memory_bytes=stat("memory_size"),
            peak_tflops_per_s=stat("peak_teraflops_per_second"),
            peak_gb_per_s=stat("peak_hbm_bw_gigabytes_per_second") or (self.number("memory_bandwidth") or 0) / 1e9,
        )

    @property
    def process(self) -> int | None:
        number = self.number("process_id")
        return number if number and number > 0 else None

    def number(self, stat: str) -> int | None:
        value = self.stats.get(stat)
        return value if isinstance(value, int) and EARLIEST < value < LATEST else None


class Outline:
    def __init__(self, messages: Messages, ingest: Ingest) -> None:
        self._messages = messages
        self._ingest = ingest
        # Those that have events.
        self.planes: list[Plane] = []
        self.host: str | None = None
        self.epoch_ns: int | None = None
        for tag, value in messages.fields(WHOLE_FILE):
            if tag == _PLANE:
                self._add_plane(Plane(value))
            elif tag in (_ERROR, _WARNING):
                ingest.report.warn(Problem.PROFILER_ERROR, example=self._text(value))
            elif tag == _HOST:
                self.host = self.host or (value.end <= messages.size and self._text(value)) or None
            else:
                ingest.report.skip("unknown fields")
        if any(line.timestamp_ns >= UNIX_TIME_NS for plane in self.planes for line in plane.lines):
            self.epoch_ns = 0
        self.has_several_processes = len({plane.process for plane in self.planes if not plane.device} - {None}) > 1

    def stat_names(self, plane: Plane) -> Any:
        """A new `Stats` for the plane."""
        stats = _stats.Stats()
        for entries in self._messages.runs(plane.span, _STAT_METADATA, _TABLES):
            stats.add_names(entries)
        return stats

    def event_metadata(self, plane: Plane) -> Iterator[memoryview]:
        return self._messages.runs(plane.span, _EVENT_METADATA, _TABLES)

    def events(self, line: Line) -> Iterator[memoryview]:
        return self._messages.runs(line.span, _EVENT, [_EVENT])

    def _add_plane(self, plane: Plane) -> None:
        for tag, value in self._messages.fields(plane.span, _TABLES):
            if tag == _PLANE_NAME:
                plane.name = self._text(value)
            elif tag == _LINE:
                self._add_line(plane, value)
            elif tag not in (_ID, *_TABLES):
                self._ingest.report.skip("unknown fields")
        if plane.lines or plane.name == _ENVIRONMENT:
            stats = self.stat_names(plane)
            for run in self._messages.runs(plane.span, _PLANE_STAT, _TABLES):
                plane.stats |= json.loads(stats.as_json(run).decode(errors="replace") or "{}")
        if plane.name == _ENVIRONMENT:
            self.epoch_ns = plane.number("profile_start_time")
        if dropped := plane.number("dropped_traces"):
            self._ingest.report.warn(Problem.PROFILER_ERROR, example=f"{plane.name} dropped {dropped:,} entries")
        if plane.lines:
            self.planes.append(plane)

    def _add_line(self, plane: Plane, span: Span) -> None:
        line, has_events = Line(span, 0, "", "", 0), False
        for tag, value in self._messages.fields(span, [_EVENT]):
            if tag == _EVENT:
                has_events = True
            elif tag == _ID:
                line.id = _signed(value)
            elif tag == _TIMESTAMP:
                line.timestamp_ns = _signed(value)
            elif tag == _LINE_NAME:
                line.name = self._text(value)
            elif tag == _DISPLAY_NAME:
                line.display_name = self._text(value)
            elif tag not in (_DURATION, _DISPLAY_ID):
                self._ingest.report.skip("unknown fields")
        if has_events:
            plane.lines.append(line)

    def _text(self, span: Span) -> str:
        raw = bytes(self._messages.read(span))
        return raw.decode() if raw.isascii() else self._ingest.text(pa.array([raw], pa.large_binary()))[0].as_py()


def _signed(value: int) -> int:
    return value - (value >> 63 << 64)
