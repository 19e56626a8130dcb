"""Tells each input's format, and joins the files that one reader takes together."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import NamedTuple

import pyarrow as pa

from zonestore import formats
from zonestore.formats.source import Source
from zonestore.inputs import readers
from zonestore.inputs.cache.entries import Entry
from zonestore.inputs.files import File, blaming
from zonestore.inputs.sources import require_one_trace, source_of
from zonestore.model.errors import InputError
from zonestore.runtime.notes import note
from zonestore.store.directory import PARQUET_MAGIC, find_footer, is_store

OWN_FORMAT = "zones"


@dataclass
class Recording:
    """The files that one reader takes together."""

    format: str
    files: list[File]
    # Empty for a `.zones` file that is read in place.
    sources: list[Source] = field(default_factory=list)
    # Where one reader takes several formats that can be written, which of them this is.
    variant: str | None = None
    # Its import, once the cache is known to have that.
    entry: Entry | None = None

    @property
    def name(self) -> str:
        return self.files[0].name

    @property
    def has_several_outputs(self) -> bool:
        """Whether its profiler may have written the same run to another file too, with other names and calls."""
        return self.format != OWN_FORMAT and getattr(readers.reader(self.format), "HAS_SEVERAL_OUTPUTS", False)


class Recognised(NamedTuple):
    recording: Recording
    # Equal for the files of one recording; None for a file that stands alone.
    key: object = None


def recognise(file: File) -> Recognised:
    with blaming(file.name):
        file, source = source_of(file)
        if source is None:
            return Recognised(Recording(OWN_FORMAT, [file]))
        if (format := OWN_FORMAT if _unpacks_to_own(source) else readers.added_format(source)) is None:
            require_one_trace(source)
            format = formats.detect(source)
        reader = None if format == OWN_FORMAT else readers.reader(format)
        key, variant = (getattr(reader, name, lambda _: None)(source) for name in ("recording_of", "variant_of"))
        source.forget_head()
        source.progress = 0.0
        return Recognised(Recording(format, [file], [source], variant), None if key is source else key)


def own_recording(file: File) -> Recording:
    """A file that is said to be a `.zones` file. One sound end will do, so that damage to the other is named."""
    with file.open() as stored:
        is_parquet = stored.read(len(PARQUET_MAGIC)) == PARQUET_MAGIC
        if find_footer(stored) is not None:
            return Recording(OWN_FORMAT, [file])
    recording = recognise(file).recording
    if recording.format == OWN_FORMAT:
        return recording
    if is_parquet:
        raise InputError("the file is plain Parquet, or a .zones file whose end is damaged")
    raise InputError(f"the file has the format {recording.format}, and only a .zones file can be verified")


def without_by_products(answers: dict[File, Recognised | InputError]) -> dict[File, Recognised | InputError]:
    """Leaves out what a profiler writes beside a trace that holds all of it, be that readable or not."""
    # By folder, and there by name: the trace that a file would be a copy of.
    originals: defaultdict[PurePath, dict[str, File]] = defaultdict(dict)
    patterns: defaultdict[PurePath, set[str]] = defaultdict(set)
    for file, answer in answers.items():
        if isinstance(answer, InputError) or answer.recording.format == OWN_FORMAT:
            continue
        if hasattr(reader := readers.reader(answer.recording.format), "copies_of"):
            path = _path_of(file)
            originals[path.parent] |= dict.fromkeys(reader.copies_of(path.name), file)
            patterns[path.parent].add(reader.BY_PRODUCTS)
    if not originals:
        return answers
    kept, copies = {}, []
    for file, answer in answers.items():
        path = _path_of(file)
        if original := originals[path.parent].get(path.name):
            copies.append(f"{file.name}: skipped, as it holds the same recording as {original.name}")
        elif not (file.optional and any(re.fullmatch(pattern, path.name) for pattern in patterns[path.parent])):
            kept[file] = answer
    for text in copies[:1]:
        note(text + (f"; likewise {len(copies) - 1:,} more" if copies[1:] else ""))
    return kept


def _path_of(file: File) -> PurePath:
    """By its name, which also places an object in a bucket and a member of an archive."""
    return PurePath(os.path.abspath(file.name))  # noqa: PTH100


def recordings(recognised: Iterable[Recognised]) -> list[Recording]:
    """Joins the files that make one recording."""
    found: dict[object, Recording] = {}
    for recording, key in recognised:
        first = found.setdefault((recording.format, key or recording.files[0]), recording)
        if first is not recording:
            first.files += recording.files
            first.sources += recording.sources
    return list(found.values())


def _unpacks_to_own(source: Source) -> bool:
    if not (source.is_packed and source.head.startswith(PARQUET_MAGIC)):
        return False
    with source.local_file() as path, pa.OSFile(os.fsencode(path)) as file:
        return is_store(file)
