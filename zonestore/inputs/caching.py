"""Puts the cache around an engine that imports on this machine."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import zstandard

from zonestore.inputs.cache.entries import ZONES_SUFFIX, Entry, States, states_of
from zonestore.inputs.cache.folder import CACHE_VARIABLE, MOST_ENTRIES, Folder
from zonestore.inputs.engine import Engine
from zonestore.inputs.files import File, identity
from zonestore.inputs.loading import Loaded
from zonestore.inputs.recordings import Recognised, Recording
from zonestore.inputs.sources import ArchiveFoundError, source_of
from zonestore.model.errors import InputError
from zonestore.query.dataset import Workers
from zonestore.runtime.builds import build
from zonestore.runtime.notes import note

WORTH_KEEPING_S = 0.5
# The coarsest clock of a file system, that of FAT, has steps of two seconds.
_SECOND_NS, _LONGEST_TICK_NS = 10**9, 2 * 10**9


class CachingEngine:
    """Without `keeps`, it uses what is in the cache and adds nothing."""

    def __init__(self, engine: Engine, folder: Folder, time_unit_ns: int | None, *, keeps: bool) -> None:
        self._engine = engine
        self._folder = folder
        self._time_unit_ns = time_unit_ns
        self._keeps = keeps
        # Those that may make one recording with others.
        self._joining: set[File] = set()
        # As they were before their members were listed.
        self._archives: States = {}

    def workers(self, parts: int) -> Workers | None:
        return self._engine.workers(parts)

    def recognise(self, files: Sequence[File]) -> Iterator[Recognised | InputError]:
        """Recognising a file can be slow too: a compressed database is unpacked for it."""
        known = list(map(self._recognised, files))
        others = self._engine.recognise([file for file, answer in zip(files, known, strict=True) if not answer])
        for file, answer in zip(files, (answer or next(others) for answer in known), strict=True):
            if isinstance(answer, ArchiveFoundError) and isinstance(file.place, Path):
                self._archives |= states_of([identity(file.place)])
            if isinstance(answer, Recognised) and answer.key is not None:
                self._joining.update(answer.recording.files)
            yield answer

    def load(self, recordings: Sequence[Recording]) -> Iterator[Loaded | InputError]:
        """The imports are kept once the answers are exhausted, and so not if the caller gives up on a bad input."""
        before = [_sources_of(recording, self._archives) for recording in recordings]
        for recording, sources in zip(recordings, before, strict=True):
            if entry := recording.entry or (self._find(recording.files) if sources else None):
                recording.entry = entry
                entry.mark_used()
        fresh = []
        for recording, sources, answer in zip(recordings, before, self._engine.load(recordings), strict=True):
            if sources and isinstance(answer, Loaded) and answer.import_s:
                fresh.append(_Fresh(recording, sources, answer))
            yield answer
        # The files of a job count together.
        if self._keeps and sum(one.loaded.import_s for one in fresh) > WORTH_KEEPING_S:
            try:
                self._keep([one for one in fresh if states_of(one.sources) == one.sources])
            except OSError as error:
                note(
                    f"{self._folder.path}: cannot cache the imported trace: {error.strerror or error}; "
                    f"set {CACHE_VARIABLE} to another folder, or to off"
                )

    def _recognised(self, file: File) -> Recognised | None:
        # The key takes some milliseconds, which a `.zones` file need not wait for.
        if not _is_keepable(file) or file.name.endswith(ZONES_SUFFIX):
            return None
        if (entry := self._find([file])) and entry.format:
            with suppress(OSError, InputError):
                if source := source_of(file)[1]:
                    source.companions = set(map(Path, entry.companions))
                    return Recognised(Recording(entry.format, [file], [source], entry.variant, entry))
        return None

    def _find(self, files: Sequence[File]) -> Entry | None:
        entry = self._folder.find(self._key(files))
        return entry if entry and entry.is_current else None

    def _key(self, files: Sequence[File]) -> str:
        """A changed file has the same key, so that its new import takes the place of the old."""
        # An import stores the name under which it was given a file, which may be that of a link.
        names = [(identity(file.place), Path(file.name).name) for file in files]
        makers = build(), pa.__version__, zstandard.__version__
        return hashlib.sha256(ascii((names, self._time_unit_ns, makers)).encode()).hexdigest()

    def _keep(self, imports: Sequence["_Fresh"]) -> None:
        if not imports:
            return
        room, size = self._folder.room(), sum(one.loaded.size for one in imports)
        if size > room or len(imports) > MOST_ENTRIES:
            raise OSError("there is no room for it")
        self._folder.shrink(room - size, MOST_ENTRIES - len(imports))
        for recording, sources, loaded in imports:
            store, place = loaded.handle.open(), self._folder.place_of(self._key(recording.files))
            format = None if recording.files[0] in self._joining else recording.format
            entry = Entry(place, sources, store.seal, loaded.notes, _companions(recording), format, recording.variant)
            self._folder.add(entry, store.file.copy_to)
            recording.entry = entry
        note(f"the import is cached in {self._folder.path}, so later commands are quick; see `zonestore cache`")


class _Fresh(NamedTuple):
    recording: Recording
    # As they were before the import.
    sources: States
    loaded: Loaded


def _is_keepable(file: File) -> bool:
    """A pipe or an object is not, since no later command could see that it is gone."""
    return isinstance(file.origin, Path)


def _companions(recording: Recording) -> list[str]:
    return [str(path) for source in recording.sources for path in source.companions]


def _sources_of(recording: Recording, archives: States) -> States | None:
    """None if its import is not to be kept."""
    if not (recording.sources and all(map(_is_keepable, recording.files))):
        return None
    sources = states_of([*(identity(file.origin) for file in recording.files if file.origin), *_companions(recording)])
    sources = {path: archives.get(path, state) for path, state in sources.items()}
    # Where a file system's clock is coarse, a file that was just written could change again and keep its times.
    latest_ns = max((state.changed_ns for state in sources.values() if state), default=0)
    return sources if latest_ns % _SECOND_NS or time.time_ns() - latest_ns > _LONGEST_TICK_NS else None
