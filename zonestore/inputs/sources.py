"""An input file as a reader's source, wherever it lies, unless its content stands for other inputs."""

import re
from dataclasses import replace
from pathlib import Path

from zonestore.formats.source import MAGIC_BYTES, Source
from zonestore.inputs.files import File
from zonestore.inputs.members import Member, MemberSource
from zonestore.model.errors import InputError
from zonestore.store.directory import PARQUET_MAGIC, is_store

ZIP_MAGICS = (b"PK\3\4", b"PK\5\6")
# POSIX's and GNU's.
_TAR_MAGICS, _TAR_MAGIC_OFFSET = (b"ustar\0", b"ustar  \0"), 257
# An office document is a zip archive too, and the table reader has advice for a spreadsheet.
_OFFICE_MEMBER = b"[Content_Types].xml"
_MANIFEST = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*"perfetto_manifest"')


class ArchiveFoundError(InputError):
    """Whoever opens a trace lists its members instead."""


class ManifestFoundError(InputError):
    """Whoever opens a trace applies it to the other inputs."""


def source_of(file: File) -> tuple[File, Source | None]:
    """The file with its present size, and its source. A `.zones` file that can be read in place needs none."""
    if isinstance(file.place, Member):
        return file, MemberSource(file.name, file.place)
    with file.open() as stored:
        size, magic = stored.size(), stored.read(MAGIC_BYTES)
        if magic == PARQUET_MAGIC and is_store(stored):
            return replace(file, size=size), None
    if isinstance(file.place, Path):
        return replace(file, size=size), Source(file.place, file.name)
    from zonestore.inputs.objects import RemoteSource

    return replace(file, size=size), RemoteSource(file.name, file.place, size, magic)


def is_tar(head: bytes) -> bool:
    return head.startswith(_TAR_MAGICS, _TAR_MAGIC_OFFSET)


def require_one_trace(source: Source) -> None:
    """It comes before any reader is asked, since an archive's first member may be in plain sight."""
    head = source.head
    if is_tar(head) or (head.startswith(ZIP_MAGICS) and _OFFICE_MEMBER not in head):
        raise ArchiveFoundError("the file is an archive")
    if _MANIFEST.match(head):
        raise ManifestFoundError("the file is a Perfetto manifest")
