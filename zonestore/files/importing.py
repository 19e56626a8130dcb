"""Turns one recording into a `.zones` file, in whichever process is given the task."""

import errno
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeVar

import pyarrow as pa

from zonestore import formats
from zonestore.analysis.dataset import Stored
from zonestore.analysis.outline import Outline
from zonestore.files.inputs import File, blaming
from zonestore.files.recordings import OWN_FORMAT, Recognised, Recording, recognise
from zonestore.model.errors import InputError, OutputError
from zonestore.model.warnings import Problem
from zonestore.store.reader import Store

if TYPE_CHECKING:
    from zonestore.store.atomic import Draft

T = TypeVar("T")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# A store is opened by many small reads near its end, and in a bucket each would be a request.
_TAIL_BYTES = 16 << 10


def attempt(task: Callable[..., T], *arguments: Any) -> T | InputError:
    """A bad input is an answer like any other, since the caller may choose to go on without it."""
    try:
        return task(*arguments)
    except InputError as error:
        # Without the traceback, which would keep the reader's buffers alive.
        return type(error)(str(error))


def import_recording(recording: Recording, file: IO[bytes]) -> None:
    """Writes a foreign recording as a `.zones` file, or unpacks a compressed one."""
    first, *others = recording.sources
    if recording.format == OWN_FORMAT:
        with first.open() as content:
            shutil.copyfileobj(content, file)
        return
    from zonestore.ingest import Ingest

    with Ingest(file, os.path.basename(first.name), recording.format) as ingest:  # noqa: PTH119
        formats.reader(recording.format).read(first, ingest, *others)
        if any(source.cut_short for source in recording.sources) and not ingest.report.has(Problem.TRUNCATED):
            ingest.report.warn(Problem.TRUNCATED, position="the end of the data")
        ingest.finish()
    for source in recording.sources:
        source.forget_head()


def temporary_store(name: str, write: Callable[[IO[bytes]], None], resources: ExitStack) -> Store:
    """A `.zones` file without a name on disk, which lasts until `resources` is closed."""
    with needing_room(name):
        file = resources.enter_context(tempfile.TemporaryFile(prefix="zonestore-", buffering=0))  # noqa: SIM115
        with open(file.fileno(), "wb", closefd=False) as out:
            write(out)
    return Store(resources.enter_context(pa.PythonFile(file, "r")), name)


@contextmanager
def needing_room(name: str, place: str | None = None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        place = place or tempfile.gettempdir()
        raise OutputError(f"{place}: cannot hold the import of {name}: {error.strerror}") from error


class SingleEngine:
    """The engine of a single file, which needs no other process."""

    def __init__(self, resources: ExitStack, draft: "Draft | None") -> None:
        self._resources = resources
        self._draft = draft

    def recognise(self, files: Sequence[File]) -> Iterator[Recognised | InputError]:
        return (attempt(recognise, file) for file in files)

    def load(self, recordings: Sequence[Recording]) -> Iterator[Stored | InputError]:
        return (attempt(load_open, recording, self._resources, self._draft) for recording in recordings)

    def workers(self, parts: int) -> None:
        return None


def load_open(recording: Recording, resources: ExitStack, draft: "Draft | None" = None) -> Stored:
    """For a trace of one recording, which stays open. It is imported into the draft, or else into a nameless file."""
    file = recording.files[0]
    with blaming(recording.name):
        if recording.sources and draft:
            with needing_room(recording.name, draft.name):
                import_recording(recording, draft.file)
                draft.file.flush()
            store = Store(pa.PythonFile(draft.file, "r"), recording.name)
        elif recording.sources:
            store = temporary_store(recording.name, lambda out: import_recording(recording, out), resources)
        elif isinstance(file.place, Path):
            store = Store(resources.enter_context(file.open()), recording.name)
        else:
            store = open_store(file)
        return Stored(Outline.of(store), lambda: store)


def load(recording: Recording, target: Path | None = None) -> Stored:
    """Imports a recording into `target`, unless it can be read in place."""
    file = recording.files[0]
    with blaming(recording.name):
        if recording.sources and target:
            with needing_room(recording.name), target.open("wb") as out:
                import_recording(recording, out)
            file = File(recording.name, target, target.stat().st_size)
        return Stored(Outline.of(open_store(file)), partial(open_store, file))


def open_store(file: File) -> Store:
    """Opens a `.zones` file that any process can reach."""
    return Store(_Ranges(file), file.name)


class _Ranges:
    """What a `Store` needs of a file. A local one is opened for each read, as there may be more than can be open."""

    closed = False

    def __init__(self, file: File) -> None:
        self._file = file
        with blaming(file.name):
            self._remote = None if isinstance(file.place, Path) else file.open()
        self._tail_offset, self._tail = file.size, b""
        if self._remote:
            self._tail = self.read_at(min(file.size, _TAIL_BYTES), max(file.size - _TAIL_BYTES, 0))
            self._tail_offset -= len(self._tail)

    def size(self) -> int:
        return self._file.size

    def read_at(self, length: int, offset: int) -> bytes:
        if offset >= self._tail_offset:
            return self._tail[offset - self._tail_offset :][:length]
        with blaming(self._file.name):
            if self._remote:
                return self._remote.read_at(length, offset)
            with self._file.open() as local:
                return local.read_at(length, offset)
