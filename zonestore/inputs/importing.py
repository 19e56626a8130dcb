"""Turns one recording into a `.zones` file, in whichever process is given the task."""

import os
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import IO, Any, NamedTuple, TypeVar

from zonestore.inputs import readers
from zonestore.inputs.changes import unchanged_during
from zonestore.inputs.recordings import OWN_FORMAT, Recording
from zonestore.model.errors import InputError, StorageError
from zonestore.model.warnings import Problem
from zonestore.runtime.pool import submit
from zonestore.runtime.scratch import nameless_file
from zonestore.store.reader import Store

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


class Imported(NamedTuple):
    # Its remarks, to follow the name of the recording.
    notes: Sequence[str]
    seconds: float


def import_recording(recording: Recording, file: IO[bytes]) -> Imported:
    """Writes a foreign recording as a `.zones` file, or unpacks a compressed one."""
    if recording.format == OWN_FORMAT:
        began = time.perf_counter()
        with unchanged_during(recording.files), recording.sources[0].open() as content:
            shutil.copyfileobj(content, file)
        return Imported((), time.perf_counter() - began)
    if sum(source.size for source in recording.sources) < _BYTES_WORTH_THREADS:
        # What a task submits runs at once, so nothing is handed from thread to thread.
        return submit(_import_foreign, recording, file).result()
    return _import_foreign(recording, file)


def _import_foreign(recording: Recording, file: IO[bytes]) -> Imported:
    from zonestore.ingest import Ingest

    began, (first, *others) = time.perf_counter(), recording.sources
    with Ingest(file, os.path.basename(first.name), recording.format) as ingest:  # noqa: PTH119
        with unchanged_during(recording.files):
            readers.reader(recording.format).read(first, ingest, *others)
        if any(source.cut_short for source in recording.sources) and not ingest.report.has(Problem.TRUNCATED):
            ingest.report.warn(Problem.TRUNCATED, position="the end of the data")
        ingest.finish()
    for source in recording.sources:
        source.forget_head()
    return Imported(ingest.report.notes, time.perf_counter() - began)


def temporary_store(name: str, write: Callable[[IO[bytes]], None], resources: ExitStack) -> Store:
    """A `.zones` file without a name on disk, which lasts until `resources` is closed."""
    file = resources.enter_context(nameless_file())
    write(file)
    return Store(file, name)
