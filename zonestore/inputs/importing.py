"""Turns one recording into a `.zones` file, in whichever process is given the task."""

import os
import shutil
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeVar

from zonestore import formats
from zonestore.inputs.changes import open_store, unchanged_during, watched
from zonestore.inputs.files import File, blaming
from zonestore.inputs.recordings import OWN_FORMAT, Recording
from zonestore.model.errors import InputError, StorageError
from zonestore.model.warnings import Problem
from zonestore.query.dataset import PartHandle
from zonestore.query.metadata import PartMetadata
from zonestore.runtime.pool import submit
from zonestore.runtime.scratch import ScratchFile, nameless_file
from zonestore.store.reader import Store

if TYPE_CHECKING:
    from zonestore.runtime.atomic import Draft

T = TypeVar("T")

_BYTES_WORTH_THREADS = 64 << 10


def attempt(task: Callable[..., T], *arguments: Any) -> T | InputError:
    """A bad input is an answer like any other, since the caller may choose to go on without it."""
    try:
        return task(*arguments)
    except StorageError:
        raise
    except InputError as error:
        # Without the traceback, which would keep the reader's buffers alive.
        return type(error)(str(error))


def import_recording(recording: Recording, file: IO[bytes]) -> None:
    """Writes a foreign recording as a `.zones` file, or unpacks a compressed one."""
    first = recording.sources[0]
    if recording.format == OWN_FORMAT:
        with unchanged_during(recording.files), first.open() as content:
            shutil.copyfileobj(content, file)
    elif sum(source.size for source in recording.sources) < _BYTES_WORTH_THREADS:
        # What a task submits runs at once, so nothing is handed from thread to thread.
        submit(_import_foreign, recording, file).result()
    else:
        _import_foreign(recording, file)


def _import_foreign(recording: Recording, file: IO[bytes]) -> None:
    from zonestore.ingest import Ingest

    first, *others = recording.sources
    with Ingest(file, os.path.basename(first.name), recording.format) as ingest:  # noqa: PTH119
        with unchanged_during(recording.files):
            formats.reader(recording.format).read(first, ingest, *others)
        if any(source.cut_short for source in recording.sources) and not ingest.report.has(Problem.TRUNCATED):
            ingest.report.warn(Problem.TRUNCATED, position="the end of the data")
        ingest.finish()
    for source in recording.sources:
        source.forget_head()


def temporary_store(name: str, write: Callable[[IO[bytes]], None], resources: ExitStack) -> Store:
    """A `.zones` file without a name on disk, which lasts until `resources` is closed."""
    file = resources.enter_context(nameless_file())
    write(file)
    return Store(file, name)


def load_open(recording: Recording, resources: ExitStack, draft: "Draft | None" = None) -> PartHandle:
    """For a trace of one recording, which stays open. It is imported into the draft, or else into a nameless file."""
    file = recording.files[0]
    with blaming(recording.name):
        if recording.sources and draft:
            import_recording(recording, draft.raw)
            store = Store(draft.raw, recording.name)
        elif recording.sources:
            store = temporary_store(recording.name, partial(import_recording, recording), resources)
        elif isinstance(file.place, Path):
            store = watched(resources.enter_context(file.open()), file)
        else:
            store = open_store(file)
        return PartHandle(PartMetadata.of(store), lambda: store)


def load(recording: Recording, target: Path | None = None) -> PartHandle:
    """Imports a recording into `target`, unless it can be read in place."""
    file = recording.files[0]
    with blaming(recording.name):
        if recording.sources and target:
            with ScratchFile(target) as out:
                import_recording(recording, out)
            file = File(recording.name, target, target.stat().st_size)
        store = open_store(file)
        return PartHandle(PartMetadata.of(store), partial(open_store, file, store.seal))
