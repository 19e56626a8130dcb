"""Reads inputs that someone may replace meanwhile. An answer is of one version of each, or else an error."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from zonestore.inputs.files import File, blaming
from zonestore.model.errors import DamagedFileError, FormatVersionError, InputError, StorageError
from zonestore.store.directory import RandomAccess
from zonestore.store.reader import Store

# A store is opened by many small reads near its end, and in a bucket each would be a request.
_TAIL_BYTES = 16 << 10


class _FileState(NamedTuple):
    # A file's number on its disk, or an object's tag.
    identity: object
    size: int
    modified_ns: int = 0

    def only_grew_from(self, earlier: "_FileState") -> bool:
        return self.identity == earlier.identity and self.size > earlier.size


@contextmanager
def unchanged_during(files: Sequence[File]) -> Iterator[None]:
    """Fails if one of the files changes during the block. A log may go on growing, as long as it can be read."""
    before = list(map(_state, files))
    try:
        yield
    except InputError:
        for file, earlier in zip(files, before, strict=True):
            if earlier.size != file.holder[1] or _state(file) != earlier:
                raise replaced(file) from None
        raise
    for file, earlier in zip(files, before, strict=True):
        if (now := _state(file)) != earlier and not now.only_grew_from(earlier):
            raise replaced(file)


def open_store(file: File, seal: int | None = None) -> Store:
    """Opens a `.zones` file that any process can reach. With a seal, it must be the one that was opened before."""
    try:
        store = watched(_Ranges(file), file)
    except (DamagedFileError, FormatVersionError):
        if seal is None:
            raise
        raise replaced(file) from None
    if seal not in (None, store.seal):
        raise replaced(file)
    return store


def watched(content: RandomAccess, file: File) -> Store:
    """A store's checksums find the pieces of another version. This keeps that from being called damage."""
    store = Store(content, file.name)
    store.file.check_identity = partial(open_store, file, store.seal)
    return store


def _state(file: File) -> _FileState:
    place, _ = file.holder
    if isinstance(place, Path):
        status = place.stat()
        return _FileState(status.st_ino, status.st_size, status.st_mtime_ns)
    with place.open() as remote:
        return _FileState(remote.version, remote.size())


def replaced(file: File) -> StorageError:
    return StorageError(f"{file.name}: the file was changed or replaced while it was in use; open it again")


class _Ranges:
    """What a `Store` needs of a file. A local one is opened for each read, as there may be more than can be open."""

    closed = False

    def __init__(self, file: File) -> None:
        self._file = file
        with blaming(file.name):
            self._remote = None if isinstance(file.place, Path) else file.open()
            if (self._remote.size() if self._remote else _state(file).size) != file.size:
                raise replaced(file)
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
