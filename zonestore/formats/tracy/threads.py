"""The threads of a capture: their lanes in each layer, and the tracks on which those lie."""

from functools import cache, partial

from zonestore.formats.thread_lanes import ThreadLanes
from zonestore.formats.tracy.preamble import Preamble
from zonestore.ingest import Context, Ingest, Lane, Nesting, Track
from zonestore.ingest.further import FurtherLayer


class Threads:
    """A thread is its id, or None where the file does not say whose a record is."""

    def __init__(self, ingest: Ingest, preamble: Preamble) -> None:
        self._ingest = ingest
        self._preamble = preamble
        self.process = cache(partial(ingest.context, preamble.program, "cpu", **preamble.facts))
        # The lanes of zones.
        self.with_zones: dict[int | None, Lane] = {}
        self._further: ThreadLanes[int | None] = ThreadLanes(ingest)
        self._other_programs: dict[str, Context] = {}

    def zones_lane(self, thread: int) -> Lane:
        track = self._ingest.track(self.process(), self._preamble.thread_name(thread), str(thread))
        return self._ingest.lane(track, Nesting.STATED)

    def lane(self, layer: str, thread: int | None) -> int:
        """The id of a thread's lane in a further layer."""
        return self._further.lane(layer, thread).id

    def place(self) -> None:
        """Gives the further lanes their tracks, once it is known which threads have zones."""
        self._further.place(self.with_zones, self._track)

    def _track(self, layer: FurtherLayer, thread: int | None) -> Track:
        if thread is None:
            return layer.track(self.process(), "unknown thread")
        if thread in self._preamble.originals.tracks:
            return self._preamble.originals.tracks[thread]
        program = self._preamble.other_program(thread)
        if program and program not in self._other_programs:
            self._other_programs[program] = layer.context(program, "cpu", **self._preamble.facts)
        context = self._other_programs[program] if program else self.process()
        return layer.track(context, self._preamble.thread_name(thread), str(thread))
