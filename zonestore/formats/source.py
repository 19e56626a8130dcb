"""An input file as readers see it: decompressed, whatever it is called."""

import io
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from zonestore.formats import unpacking
from zonestore.model.errors import InputError
from zonestore.runtime.scratch import ScratchFile, scratch_folder

HEAD_BYTES = 1 << 20
MAGIC_BYTES = 4
# A file is refused as a decompression bomb if it passes both of these limits. Real traces shrink up to about 100 times,
# and gzip cannot shrink anything more than 1,032 times.
ANY_FILE_MAY_UNPACK_TO = 1 << 30
MOST_EXPANSION = 2000
SQLITE_MAGIC = b"SQLite format 3\0"
_CODECS = {
    unpacking.GZIP_MAGIC: unpacking.inflated_chunks,
    unpacking.XZ_MAGIC: partial(unpacking.standard_chunks, "lzma"),
    **dict.fromkeys(unpacking.ZSTD_MAGICS, unpacking.zstd_chunks),
    **dict.fromkeys(unpacking.BZIP2_MAGICS, partial(unpacking.standard_chunks, "bz2")),
}


class Source:
    def __init__(self, path: Path, name: str | None = None) -> None:
        with path.open("rb") as file:
            self._begin(path, name or str(path), path.stat().st_size, file.read(MAGIC_BYTES))

    def _begin(self, path: Path, name: str, size: int, magic: bytes) -> None:
        # The file may be in a bucket or an archive, so read it through `open` or `local_file`, not through this path.
        self.path = path
        # For messages: the path as the user gave it.
        self.name = name
        self.size = size
        # How far reading has come, from 0 to 1. `open` keeps it; a reader that uses `local_file` sets it.
        self.progress = 0.0
        # Set when the compression around the content ends early. The importer reports it.
        self.cut_short = False
        # The user's unit for the time columns of a table that state none.
        self.time_unit_ns: int | None = None
        # The files that `beside` has looked for. The cache watches those that were asked for by `sniff`.
        self.companions: set[Path] = set()
        self._codec: Any = next((codec for start, codec in _CODECS.items() if magic.startswith(start)), None)

    @property
    def compressed(self) -> bool:
        return self._codec is not None

    @property
    def is_packed(self) -> bool:
        """Whether the content can only be read from its start, since it is compressed or lies in an archive."""
        return self.compressed

    @property
    def most_unpacked(self) -> int:
        return max(ANY_FILE_MAY_UNPACK_TO, MOST_EXPANSION * self.size)

    def check_unpacked(self, size: int) -> None:
        """Refuses a decompression bomb, given how many bytes have come or are to come out of this file."""
        if size > self.most_unpacked:
            raise InputError(
                f"the file unpacks to more than {MOST_EXPANSION:,} times its size; "
                "if it is a real trace, store it without compression"
            )

    @cached_property
    def head(self) -> bytes:
        """The first `HEAD_BYTES` of the content."""
        with self.open() as stream:
            return stream.read(HEAD_BYTES)

    def forget_head(self) -> None:
        """Frees the cached head. With thousands of inputs, the heads would fill the memory."""
        vars(self).pop("head", None)

    @contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        """The content from its start. A cut in the compression reads as the end of the file."""
        with self._open_stored() as file:
            yield io.BufferedReader(_CheckedStream(self, file, self._codec(file) if self._codec else None))

    @contextmanager
    def local_file(self) -> Iterator[Path]:
        """The path of a file that holds the content, for libraries that need to seek."""
        if self._in_place:
            yield self.path
            return
        with scratch_folder() as folder:
            copy = Path(folder, "content")
            self.copy_to(copy)
            yield copy

    def copy_to(self, scratch: Path) -> None:
        with self.open() as stream, ScratchFile(scratch) as out:
            shutil.copyfileobj(stream, out, HEAD_BYTES)

    def beside(self, name: str) -> "Source | None":
        """The file of this name in the same folder, unless it is missing or empty."""
        path = self.path.resolve().with_name(name)
        self.companions.add(path)
        return Source(path) if path.is_file() and path.stat().st_size else None

    @property
    def _in_place(self) -> bool:
        return not self.is_packed

    def _open_stored(self) -> Any:
        return self.path.open("rb", buffering=0)


class _CheckedStream(io.RawIOBase):
    """Reads a source's content, and meanwhile keeps its progress, its limit on unpacking and its `cut_short`."""

    def __init__(self, source: Source, file: Any, chunks: Iterator[bytes] | None) -> None:
        self._source = source
        self._file = file
        self._chunks = chunks and filter(None, chunks)
        self._chunk = io.BytesIO()
        self._unpacked = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._chunk.readinto(buffer) if self._chunks else self._file.readinto(buffer)
        if self._chunks and not size:
            try:
                self._chunk = io.BytesIO(next(self._chunks, b""))
            except EOFError:
                self._source.cut_short = True
            except unpacking.ERRORS as error:
                raise InputError(f"the compressed data is damaged: {error}") from error
            size = self._chunk.readinto(buffer)
        self._unpacked += size
        self._source.check_unpacked(self._unpacked)
        self._source.progress = self._file.tell() / max(self._source.size, 1)
        return size
