"""Lists zip and tar archives as if they were folders, within the limits on unpacking."""

import io
import os
import posixpath
import stat
import struct
import tarfile
import zipfile
from collections import ChainMap, Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import count, islice
from pathlib import Path, PurePosixPath
from threading import Lock
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from zonestore.formats.source import Source
from zonestore.inputs.files import File, blaming, identity, is_hidden, natural_order, printable_name
from zonestore.inputs.members import Member, byte_range
from zonestore.inputs.sources import ZIP_MAGICS, is_tar, source_of
from zonestore.model.errors import InputError
from zonestore.model.warnings import Problem, TraceWarning
from zonestore.runtime.scratch import scratch_folder

if TYPE_CHECKING:
    from zonestore.runtime.remote import Url

# Of an archive and of those within it.
MOST_MEMBERS = 100_000
# An archive within an archive is at the second level.
MOST_LEVELS = 3
# `tarfile` holds a member's long name and its extended attributes in memory.
_MOST_TAR_HEADER_BYTES = 64 << 10
_CHECKSUM = slice(148, 156)
_ENCRYPTED = 1
# `zipfile` cannot bound the memory that the others take.
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_FINDER_FOLDER = "__MACOSX"
_LIST_ERRORS = (zipfile.BadZipFile, tarfile.TarError, ValueError, struct.error, NotImplementedError, RecursionError)


class Listing(NamedTuple):
    files: list[File]
    # Each is to follow the name of the archive.
    notes: list[str]
    warnings: list[TraceWarning]


class _Entry(NamedTuple):
    name: str
    offset: int = 0
    # None for a link or a device.
    size: int | None = None
    zipped: zipfile.ZipInfo | None = None


class Archives:
    """Those of one trace. One that is compressed or lies in another is first copied to a scratch file."""

    def __init__(self, resources: ExitStack) -> None:
        self._resources = resources
        self._turn = Lock()
        self._folder: Path | None = None
        self._copies = count()
        self._listed = Counter[object]()

    def listing(self, archive: File, level: int) -> Listing:
        with blaming(archive.name):
            if level > MOST_LEVELS:
                raise InputError(f"archives are nested more than {MOST_LEVELS} deep; unpack the outer ones")
            archive, source = source_of(archive)
            assert source
            holder, size = self._seekable(archive, source)
            with byte_range(holder, 0, size, gathered=False) as content:
                try:
                    is_zip = content.read(len(ZIP_MAGICS[0])) in ZIP_MAGICS
                    entries, is_cut = (_zip_entries(content), False) if is_zip else _tar_entries(content, size)
                except _LIST_ERRORS as error:
                    raise InputError(f"the archive is damaged: {error}") from error
            self._count(archive, len(entries))
            by_path, notes = _by_path(entries)
            members = _members(archive, source, holder, size, by_path)
        is_copy = archive.piped or holder != archive.place
        files = [
            File(f"{archive.name}/{path}", members[path], members[path].size, optional=True, piped=is_copy)
            for path in sorted(members, key=natural_order)
        ]
        cut = TraceWarning(
            Problem.TRUNCATED.code, 1, Problem.TRUNCATED.value, None, "the end of the data", archive.name
        )
        return Listing(files, notes, [cut] if is_cut or source.cut_short else [])

    def _seekable(self, archive: File, source: Source) -> tuple["Path | Url", int]:
        if not (source.compressed or isinstance(archive.place, Member)):
            return archive.place, archive.size
        with self._turn:
            self._folder = self._folder or self._resources.enter_context(scratch_folder())
            copy = self._folder / str(next(self._copies))
        source.copy_to(copy)
        return copy, copy.stat().st_size

    def _count(self, archive: File, members: int) -> None:
        with self._turn:
            self._listed[archive.origin] += members
            if self._listed[archive.origin] > MOST_MEMBERS:
                raise InputError(f"the archive has more than {MOST_MEMBERS:,} members; unpack the traces among them")


def _zip_entries(content: IO[bytes]) -> list[_Entry]:
    if not zipfile.is_zipfile(content):
        raise InputError("the archive is cut short, or its end is damaged: it has no directory")
    with zipfile.ZipFile(content) as archive:
        infos = archive.infolist()
    for info in infos:
        if info.flag_bits & _ENCRYPTED:
            raise InputError("the archive is encrypted; unpack it first")
        if info.compress_type not in _ZIP_METHODS:
            raise InputError("the archive is compressed with a method other than deflate; unpack it first")
    return [
        _Entry(info.filename)
        if stat.S_ISLNK(info.external_attr >> 16)
        else _Entry(info.filename, info.header_offset, info.file_size, info)
        for info in infos
    ]


def _tar_entries(content: IO[bytes], size: int) -> tuple[list[_Entry], bool]:
    """Also whether the archive is cut short. Its last member then has the bytes that are there."""
    headers, entries = _TarHeaders(content), []
    for info in islice(_tar_infos(headers), MOST_MEMBERS + 1):
        if info.issparse():
            raise InputError(f"the archive holds {info.name} as a sparse file; unpack it first")
        if info.size < 0:
            raise ValueError("a member has a negative size")
        held = min(info.size, size - info.offset_data)
        entries.append(_Entry(info.name + "/" * info.isdir(), info.offset_data, held if info.isreg() else None))
    # `tarfile` takes a damaged header for the end. The true one is a block of zeros.
    if any(headers.last) and not headers.is_cut and len(entries) <= MOST_MEMBERS:
        raise ValueError(f"no header follows {entries[-1].name}" if entries else "it starts with no header")
    return entries, headers.is_cut


def _tar_infos(headers: "_TarHeaders") -> Iterator[tarfile.TarInfo]:
    try:
        with tarfile.TarFile(fileobj=headers, encoding="utf-8") as archive:
            yield from archive
    except (tarfile.TarError, ValueError, IndexError):
        if not headers.is_cut:
            raise


class _TarHeaders(io.RawIOBase):
    """Watches and bounds what `tarfile` reads."""

    def __init__(self, content: IO[bytes]) -> None:
        self._content = content
        self.last, self.is_cut = b"", False
        content.seek(0)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._content.seek(offset, whence)

    def read(self, size: Any = -1) -> bytes:
        if not 0 <= size <= _MOST_TAR_HEADER_BYTES:
            raise InputError(
                f"a header of the archive is longer than {_MOST_TAR_HEADER_BYTES >> 10} KiB; unpack it first"
            )
        self.last = self._content.read(size)
        self.is_cut = len(self.last) < size
        # Perfetto's UI leaves out the checksum, for which the field itself counts as spaces.
        if size == tarfile.BLOCKSIZE and is_tar(self.last) and not any(self.last[_CHECKSUM]):
            header = bytearray(self.last)
            header[_CHECKSUM] = b" " * 8
            header[_CHECKSUM] = b"%07o\0" % sum(header)
            return bytes(header)
        return self.last


def _by_path(entries: Sequence[_Entry]) -> tuple[dict[str, _Entry], list[str]]:
    """The files that unpacking would leave, without the hidden ones, and notes on the others."""
    found, links, replaced = dict[str, _Entry](), [], []
    for entry in entries:
        name = printable_name(entry.name).replace("\\", "/").replace("\0", "?")
        names = [one for one in name.split("/") if one not in ("", ".", "..")]
        if not names or name.endswith("/") or is_hidden(names) or _FINDER_FOLDER in names:
            continue
        path = "/".join(names)
        if entry.size is None:
            links.append(path)
        else:
            replaced += [path] if path in found else []
            found[path] = entry
    remarks = {"a link or a device, skipped": links, "in the archive more than once; the last is read": replaced}
    notes = [
        f"{paths[0]}{f' and {len(paths) - 1:,} more' * (len(paths) > 1)}: {remark}"
        for remark, paths in remarks.items()
        if paths
    ]
    return found, notes


def _members(
    archive: File, source: Source, holder: "Path | Url", holder_size: int, entries: dict[str, _Entry]
) -> dict[str, Member]:
    sizes = {path: entry.size or 0 for path, entry in entries.items()}
    source.check_unpacked(sum(sizes.values()))
    # What is left of the limit is for members that are compressed themselves: half by their sizes, and half evenly.
    half = (source.most_unpacked - sum(sizes.values())) // 2
    packed = {path: entry.zipped.compress_size if entry.zipped else sizes[path] for path, entry in entries.items()}
    total, within = max(sum(packed.values()), 1), identity(archive.place)
    members = {
        path: Member(
            within,
            path,
            archive.origin,
            holder,
            holder_size,
            entry.offset,
            sizes[path],
            entry.zipped,
            most_unpacked=sizes[path] + half * packed[path] // total + half // len(entries),
        )
        for path, entry in entries.items()
    }
    by_stem = defaultdict[str, dict[str, Member]](dict)
    for path, member in members.items():
        by_stem[path.rpartition("-")[0]][PurePosixPath(path).name] = member

    def companions(path: str) -> Mapping[str, Member]:
        """`run.db` has `run.db-wal`, and `run.db.xz` has `run.db-wal.xz`."""
        return ChainMap(*(by_stem[stem] for stem in (path, posixpath.splitext(path)[0]) if stem in by_stem))

    return {path: replace(member, companions=companions(path)) for path, member in members.items()}
