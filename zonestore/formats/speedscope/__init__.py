"""speedscope's own file format, with an evented profile for each sublane of a track."""

import json
from collections import Counter, defaultdict
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from zonestore.formats._sublanes import Spreader
from zonestore.formats.export import Export
from zonestore.formats.omissions import incomplete_zones, side_tables
from zonestore.formats.records import Distinct
from zonestore.formats.speedscope._events import Encoder
from zonestore.model.times import NO_START
from zonestore.model.zone_event import ZONE_EVENT
from zonestore.native.arrays import Ints, run_starts, to_numpy
from zonestore.runtime.scratch import nameless_file

_SCHEMA = "https://www.speedscope.app/file-format-schema.json"


def write(export: Export, file: IO[bytes]) -> list[str]:
    """Times count from the trace's origin, since speedscope holds them as doubles."""
    frames = Distinct(export.labels, "name", "file", "line")
    shared = [{key: value for key, value in row.items() if value is not None} for row in frames.rows.to_pylist()]
    head = {"$schema": _SCHEMA, "name": export.name, "exporter": "zonestore", "shared": {"frames": shared}}
    has_args = False
    with nameless_file() as spill:
        events, spreader, encoder = _Events(spill), Spreader(export), Encoder()
        for batch in export.batches(["path_id", "label_id", "offset_ns", "duration_ns", "args"]):
            paths, labels, starts, durations = (to_numpy(column, -1) for column in batch.columns[:4])
            profiles, heights = spreader.spread(paths, np.where(durations < 0, NO_START, starts), durations)
            events.add(encoder.add(profiles, heights, frames.codes[labels], starts, durations))
            has_args |= batch["args"].null_count < len(batch)
        events.add(encoder.finish())
        file.write(_opened(head, "profiles"))
        for number, name in enumerate(_profile_names(export, spreader.lanes())):
            span = {"startValue": events.start_ns, "endValue": events.end_ns}
            profile = {"type": "evented", "name": name, "unit": "nanoseconds"} | span
            file.write((b",\n" if number else b"\n") + _opened(profile, "events"))
            events.copy(number, file)
            file.write(b"]}")
        file.write(b"\n]}\n")
    details = {
        "arguments": has_args,
        "categories": export.labels["category"].null_count < len(export.labels),
        "launch links": to_numpy(export.paths["linked"]).any(),
        "extension columns": len(export.schema) > len(ZONE_EVENT),
    }
    return [*incomplete_zones(export), *(name for name, there in details.items() if there), *side_tables(export)]


class _Events:
    """Keeps the text of each profile's events on disk, for the profiles of a lane grow side by side."""

    def __init__(self, spill: IO[bytes]) -> None:
        self.start_ns = self.end_ns = 0
        self._spill = spill
        self._extents: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)

    def add(self, events: NDArray[Any]) -> None:
        if not len(events):
            return
        order = np.argsort(events["profile"], kind="stable")
        profiles, frames, times, closes = (events[name][order] for name in ("profile", "frame", "time_ns", "closes"))
        self.start_ns, self.end_ns = min(self.start_ns, int(times.min())), max(self.end_ns, int(times.max()))
        openings = pa.array([',{"type":"O","frame":', ',{"type":"C","frame":']).take(closes)
        frame, at = (pa.array(numbers).cast(pa.string()) for numbers in (frames, times))
        _, offsets, text = pc.binary_join_element_wise(openings, frame, ',"at":', at, "}", "").buffers()
        firsts = run_starts(profiles)
        bounds = np.frombuffer(offsets, np.int32)[[*firsts, len(profiles)]].tolist()
        for profile, first, end in zip(profiles[firsts].tolist(), bounds, bounds[1:], strict=False):
            self._extents[profile].append((self._spill.tell(), end - first))
            self._spill.write(text[first:end])

    def copy(self, profile: int, file: IO[bytes]) -> None:
        for number, (offset, size) in enumerate(self._extents[profile]):
            self._spill.seek(offset)
            text = self._spill.read(size)
            file.write(text if number else text.removeprefix(b","))


def _opened(members: dict[str, Any], array: str) -> bytes:
    """A JSON object up to the first item of its last member."""
    return json.dumps(members | {array: []}, separators=(",", ":")).removesuffix("]}").encode()


def _profile_names(export: Export, lanes: Ints) -> list[str]:
    tracks = export.tracks.take(export.lanes["track_id"].take(lanes))
    contexts = export.contexts["name"].take(tracks["context_id"])
    uses: Counter[str] = Counter()
    names = []
    for name in map("{} / {}".format, contexts.to_pylist(), tracks["name"].to_pylist()):
        uses[name] += 1
        names.append(name if uses[name] == 1 else f"{name} ({uses[name]})")
    return names
