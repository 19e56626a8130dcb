"""The pace of frames: the time from the completion of one, with its GPU work, to that of the next.

Where the CPU runs ahead of the GPU, a frame's own length says little, and this is what it costs.
"""

import numpy as np

from zonestore.analysis.gpu.suspects import HostSpans
from zonestore.analysis.gpu.work import work_paths
from zonestore.model.times import EARLIEST, LATEST
from zonestore.native.arrays import Ints
from zonestore.query.frames import frame_set
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.rows import Rows
from zonestore.query.scan import Scan
from zonestore.query.selection import Selection


class Paces:
    """Get it with `part.shared(Paces)`."""

    def __init__(self, part: Part) -> None:
        self._part = part
        self._known: dict[tuple[int, str | None], Ints] = {}

    def of(self, recording: int, name: str | None) -> Ints:
        """For each frame of a set. Frames that run side by side have no pace, and keep their lengths."""
        if (recording, name) not in self._known:
            frames = frame_set(self._part, recording, name).shifted(self._part.shift_ns(recording))
            lengths_ns = frames.ends_ns - frames.starts_ns
            firsts_ns, lasts_ns = self._work(recording, name, len(lengths_ns))
            done_ns = np.maximum.accumulate(np.maximum(frames.ends_ns, lasts_ns))
            paces_ns = done_ns - np.maximum(frames.starts_ns, np.append(EARLIEST, done_ns[:-1]))
            # The first may have waited for work from before the recording.
            paces_ns[0] = max(lengths_ns[0], int(lasts_ns[0]) - int(firsts_ns[0]))
            self._known[recording, name] = lengths_ns if frames.overlap else paces_ns
        return self._known[recording, name]

    def _work(self, recording: int, name: str | None, count: int) -> tuple[Ints, Ints]:
        """When the work that each frame launched starts and ends."""
        part, hosts = self._part, HostSpans(self._part)
        own = part.store.array("contexts", "recording")[part.path_contexts] == recording
        scan = Scan(part, Query(Selection(frame_sets=(name,) if name else ()), part.store.extensions))

        def read(rows: Rows) -> Ints:
            starts_ns, contexts = rows.starts_ns, part.path_contexts[rows.paths]
            found = np.stack([rows.frame_positions, starts_ns, starts_ns + rows.durations_ns])
            is_possible = found[2] - hosts.last_ns[contexts] <= hosts.margins_ns[contexts]
            is_launched = (rows.launchers >= 0) | (not is_linked)
            return found[:, (found[0] >= 0) & is_possible & is_launched]

        # Beside work with launchers, that without one is from before the recording.
        is_linked = bool(part.store.array("totals", "linked")[own].any())
        firsts_ns, lasts_ns = np.full(count, LATEST), np.full(count, EARLIEST)
        for positions, starts_ns, ends_ns in scan.only(work_paths(part) & own).map(read, ["frame"]):
            np.minimum.at(firsts_ns, positions, starts_ns)
            np.maximum.at(lasts_ns, positions, ends_ns)
        return firsts_ns, lasts_ns
