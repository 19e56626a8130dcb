"""Files in object storage, through `pyarrow.fs`."""

import errno
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import IO, Any, Self

import pyarrow as pa

from zonestore.model.errors import OutputError
from zonestore.model.scratch import scratch_folder

# Any other question mark than that of an option belongs to a pattern.
_URL = re.compile(r"([a-z][a-z0-9+]+://)([^/?]*)/?(.*?)(\?\w+=.*)?", re.DOTALL)
_SECRET = re.compile(r"^[^:@]*:[^@]*@")
# Each read is a request, so small ones are gathered.
_REQUEST_BYTES = 8 << 20
_UPLOAD_BYTES = 16 << 20


@dataclass(frozen=True)
class Url:
    """An object, or a folder of them. `str` gives it without credentials and options."""

    # The bucket, as it is shown.
    bucket: str
    key: str
    # The bucket with its credentials and options.
    root: str = field(repr=False)

    @classmethod
    def parse(cls, name: str | os.PathLike[str]) -> Self | None:
        """None for a local path. The key is taken as it is written, without percent-decoding."""
        if not (parts := _URL.fullmatch(os.fspath(name))):
            return None
        scheme, authority, key, options = parts.groups("")
        return cls(scheme + _SECRET.sub("", authority), key.rstrip("/"), f"{scheme}{authority}/{options}")

    def __str__(self) -> str:
        return f"{self.bucket}/{self.key}" if self.key else self.bucket

    def __truediv__(self, inside: str) -> Self:
        return replace(self, key=f"{self.key}/{inside}".lstrip("/"))

    def open(self) -> pa.NativeFile:
        filesystem, path = self._resolved()
        return filesystem.open_input_file(path)

    def stream(self) -> IO[bytes]:
        return io.BufferedReader(self.open(), _REQUEST_BYTES)

    def size(self) -> int | None:
        """None if this is no object."""
        filesystem, path = self._resolved()
        return filesystem.get_file_info(path).size

    def below(self) -> dict[Self, int]:
        """The objects in this folder, at any depth, and their sizes."""
        from pyarrow.fs import FileSelector

        filesystem, path = self._resolved()
        found = filesystem.get_file_info(FileSelector(path, allow_not_found=True, recursive=True))
        return {self / str(PurePosixPath(info.path).relative_to(path)): info.size for info in found if info.is_file}

    def check_bucket(self) -> None:
        """Fails now where a write would fail only after all the work."""
        from pyarrow.fs import FileType

        with self._writing():
            filesystem, path = replace(self, key="")._resolved()
            if filesystem.get_file_info(path).type == FileType.NotFound:
                raise OSError(errno.ENOENT, "there is no such bucket")

    @contextmanager
    def replacing(self) -> Iterator[IO[bytes]]:
        """A local file that is uploaded if the block ends without an error."""
        from pyarrow.fs import copy_files

        with self._writing(), scratch_folder() as folder:
            draft = Path(folder, "draft")
            with draft.open("wb") as file:
                yield file
            filesystem, path = self._resolved()
            copy_files(str(draft), path, destination_filesystem=filesystem, chunk_size=_UPLOAD_BYTES)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OutputError(f"{self}: cannot be written: {error.strerror or error}") from error

    def _resolved(self) -> tuple[Any, str]:
        settings = frozenset(setting for setting in os.environ.items() if setting[0].startswith("AWS_"))
        try:
            filesystem, bucket = _connect(self.root, settings)
        except (pa.ArrowException, ValueError, ImportError) as error:
            raise OSError(errno.EINVAL, str(error).replace(self.root, self.bucket)) from None
        return filesystem, str(PurePosixPath(bucket, self.key))


@lru_cache(maxsize=16)
def _connect(root: str, _settings: object) -> tuple[Any, str]:
    """A client takes its settings from the environment once, so a change of them calls for a new one."""
    from pyarrow.fs import FileSystem

    filesystem, bucket = FileSystem.from_uri(root)
    # From a URI, S3 tries 30 times, which takes minutes if the server is silent. A copy has the standard 3 attempts.
    return copy(filesystem), bucket
