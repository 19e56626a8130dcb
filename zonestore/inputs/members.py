"""A file within an archive. It is read where it lies, so no name in an archive ever becomes a path on a disk."""

import io
import os
import struct
import zlib
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, cast

import pyarrow as pa

from zonestore.formats.source import MAGIC_BYTES, Source
from zonestore.model.errors import InputError

if TYPE_CHECKING:
    from zipfile import ZipInfo

    from zonestore.runtime.remote import Url

# The signature, and the lengths of the name and of the extra field. The data follows those.
_ZIP_ENTRY = struct.Struct("<4s22xHH")
_ZIP_ENTRY_MAGIC = b"PK\3\4"
# In a bucket each read is a request.
_REQUEST_BYTES = 8 << 20


@dataclass(frozen=True)
class Member:
    # The identity of its archive, and its path there.
    archive: str
    path: str
    # The user's outermost archive, or None if that came from a pipe.
    origin: "Path | Url | None" = field(compare=False)
    # The file that has its bytes: the archive, or its unpacked copy.
    holder: "Path | Url" = field(compare=False)
    holder_size: int = field(compare=False)
    # Of its data in a tar archive, and of its header in a zip archive.
    offset: int = field(compare=False)
    size: int = field(compare=False)
    zipped: "ZipInfo | None" = field(compare=False)
    # Its share of what the archive may unpack to.
    most_unpacked: int = field(compare=False)
    # By file name, the members whose paths begin like its own, as that of a database's log does.
    companions: Mapping[str, "Member"] = field(default_factory=dict, compare=False)

    def __str__(self) -> str:
        return f"{self.archive}/{self.path}"

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        if not self.zipped:
            with byte_range(self.holder, self.offset, self.size) as content:
                yield content
            return
        import zipfile

        with byte_range(self.holder, self.offset, _ZIP_ENTRY.size) as entry:
            magic, *lengths = _ZIP_ENTRY.unpack(entry.read().ljust(_ZIP_ENTRY.size))
        if magic != _ZIP_ENTRY_MAGIC:
            raise InputError("the archive is damaged: this file is not where its directory says")
        # `ZipFile.open` would read the whole directory again for each member.
        with byte_range(self.holder, self.offset + _ZIP_ENTRY.size + sum(lengths), self.zipped.compress_size) as packed:
            yield cast(IO[bytes], _Unzipped(zipfile.ZipExtFile(packed, "r", self.zipped)))


class MemberSource(Source):
    """Its path is only a name."""

    def __init__(self, name: str, member: Member) -> None:
        self._member = member
        with member.open() as content:
            self._begin(Path("/", str(member)), name, member.size, content.read(MAGIC_BYTES))

    @property
    def most_unpacked(self) -> int:
        return self._member.most_unpacked

    @property
    def is_packed(self) -> bool:
        return True

    def _open_stored(self) -> Any:
        return self._member.open()

    def beside(self, name: str) -> Source | None:
        member = self._member.companions.get(name)
        return MemberSource(f"{self.name.rpartition('/')[0]}/{name}", member) if member and member.size else None


@contextmanager
def byte_range(place: "Path | Url", offset: int, size: int, *, gathered: bool = True) -> Iterator[IO[bytes]]:
    """Some bytes of a file as a file of their own. Those who seek much do not want their reads `gathered`."""
    is_local = isinstance(place, Path)
    with closing(pa.OSFile(os.fsencode(place)) if isinstance(place, Path) else place.open()) as file:
        raw = _Range(file, offset, min(size, file.size() - offset) if offset >= 0 else 0)
        yield io.BufferedReader(raw, _REQUEST_BYTES if gathered and not is_local else io.DEFAULT_BUFFER_SIZE)


class _Range(io.RawIOBase):
    def __init__(self, file: Any, offset: int, size: int) -> None:
        self._file, self._offset, self._size = file, offset, max(size, 0)
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._size)[whence], 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        length = min(len(buffer), self._size - self._position)
        data = self._file.read_at(length, self._offset + self._position) if length > 0 else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


class _Unzipped(io.RawIOBase):
    """Turns what `zipfile` raises into an input's error."""

    def __init__(self, content: Any) -> None:
        self._content = content

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._content.tell()

    def readinto(self, buffer: Any) -> int:
        import zipfile

        try:
            return self._content.readinto(buffer)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise InputError(f"the archive is damaged: {str(error) or 'this file ends early'}") from error
