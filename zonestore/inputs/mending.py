"""Damage in a kept import shows only when a question reads that piece. The question then waits for a new import.

An import gives the same bytes each time, so the question can go on where it was. Checking a whole entry before each
use would instead cost a large trace far more than most questions do.
"""

import threading
import weakref
from contextlib import suppress

from zonestore.inputs.cache.entries import remove
from zonestore.inputs.changes import replaced
from zonestore.inputs.files import blaming
from zonestore.inputs.importing import import_recording
from zonestore.inputs.recordings import Recording
from zonestore.runtime.pool import submit
from zonestore.runtime.scratch import ScratchFile, nameless_file
from zonestore.store.directory import read_tail
from zonestore.store.reader import Store


def mendable(store: Store, recording: Recording) -> Store:
    """For the store of a recording's entry."""
    store.file.remake = store.file.remake or _Remaker(recording)
    return store


class _Remaker:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._turn = threading.Lock()
        self._file: ScratchFile | None = None

    def __call__(self) -> ScratchFile:
        # Within a task, the import needs none of the other threads, which may all be waiting for it.
        return submit(self._once).result()

    def _once(self) -> ScratchFile:
        with self._turn, blaming(self._recording.name):
            self._file = self._file or self._imported()
            return self._file

    def _imported(self) -> ScratchFile:
        recording, entry = self._recording, self._recording.entry
        assert entry
        with suppress(OSError):
            remove(entry.zones)
        if entry.is_current:
            weakref.finalize(self, (file := nameless_file()).close)
            import_recording(recording, file)
            if read_tail(file, recording.name).seal == entry.seal:
                return file
        raise replaced(recording.files[0])
