"""Opens inputs of any format as one dataset."""

import os
import tempfile
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from typing import IO

import pyarrow as pa

from zonestore import formats
from zonestore.analysis.dataset import Dataset
from zonestore.files.inputs import OWN_FORMAT, PathLike, Recording, blaming, passing_over, recordings
from zonestore.model.errors import InputError, OutputError
from zonestore.model.warnings import Problem
from zonestore.store.reader import Store

MERGE_STREAMS_VARIABLE = "ZONESTORE_MERGE_STREAMS"


@dataclass(frozen=True)
class OpenOptions:
    # None leaves it to the environment.
    merge_streams: bool | None = None
    strict: bool = False
    # Called with the recordings to import. They are imported within the context that it returns.
    watch: Callable[[list[Recording]], AbstractContextManager[object]] = nullcontext


def open_dataset(inputs: Iterable[PathLike], options: OpenOptions) -> Dataset:
    inputs = list(inputs)
    if not inputs:
        raise InputError("no trace was given")
    stores = []
    with ExitStack() as resources:
        found = recordings(inputs, resources)
        with options.watch([recording for recording in found if recording.format != OWN_FORMAT]):
            for recording in found:
                with passing_over(recording.name, recording.optional), blaming(recording.name):
                    stores.append(_open(recording, resources))
        if not stores:
            raise InputError(f"{', '.join(map(str, inputs))}: holds no trace")
        merge_streams = options.merge_streams
        if merge_streams is None:
            merge_streams = os.environ.get(MERGE_STREAMS_VARIABLE, "").lower() in ("1", "true", "yes", "on")
        dataset = Dataset(stores, merge_streams=merge_streams)
        if options.strict and dataset.warnings:
            raise InputError(str(dataset.warnings[0]))
        dataset.paths = [source.path for recording in found for source in recording.sources]
        dataset.resources = resources.pop_all()
    return dataset


def import_recording(recording: Recording, file: IO[bytes]) -> None:
    """Writes a foreign recording as a `.zones` file."""
    from zonestore.ingest import Ingest

    first, *others = recording.sources
    with Ingest(file, os.path.basename(first.name), recording.format) as ingest:  # noqa: PTH119
        formats.reader(recording.format).read(first, ingest, *others)
        if any(source.cut_short for source in recording.sources) and not ingest.report.has(Problem.TRUNCATED):
            ingest.report.warn(Problem.TRUNCATED, position="within the compressed data")
        ingest.finish()
    for source in recording.sources:
        source.progress = 1.0
        source.forget_head()


def temporary_store(name: str, write: Callable[[IO[bytes]], None], resources: ExitStack) -> Store:
    """A `.zones` file without a name on disk, which lasts until `resources` is closed."""
    try:
        file = resources.enter_context(tempfile.TemporaryFile(prefix="zonestore-", buffering=0))  # noqa: SIM115
        with open(file.fileno(), "wb", closefd=False) as out:
            write(out)
    except OSError as error:
        if error.filename:
            raise
        raise OutputError(f"{tempfile.gettempdir()}: cannot hold the import of {name}: {error.strerror}") from error
    return Store(pa.PythonFile(file, "r"), name)


def _open(recording: Recording, resources: ExitStack) -> Store:
    if recording.format != OWN_FORMAT:
        return temporary_store(recording.name, lambda file: import_recording(recording, file), resources)
    path = resources.enter_context(recording.sources[0].local_file())
    return Store(resources.enter_context(pa.OSFile(str(path))), recording.name)
