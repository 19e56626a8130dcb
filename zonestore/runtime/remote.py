"""Files in object storage, through `pyarrow.fs`."""

import atexit
import errno
import io
import os
import re
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from copy import copy
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import IO, Any, Self
from urllib.parse import quote

import pyarrow as pa

from zonestore.model.errors import InputError, OutputError, StorageError
from zonestore.model.secrets import BEFORE_PASSWORD, without_secrets
from zonestore.runtime.pool import results, submit
from zonestore.runtime.scratch import ScratchFile, scratch_folder
from zonestore.runtime.shutdown import at_exit

# A question mark that starts no option is a pattern's.
_URL = re.compile(
    rf"(?P<scheme>[a-zA-Z][a-zA-Z0-9+]+://)(?:{BEFORE_PASSWORD}(?P<user>[^/:@]*):(?P<password>[^@]*(?:@[^/@]*)*)@)?"
    r"(?P<bucket>[^/?]*)/?(?P<key>.*?)(?P<options>\?[\w.-]+=.*)?",
    re.DOTALL,
)
# Each read is a request, so small ones are gathered.
_REQUEST_BYTES = 8 << 20
_UPLOAD_BYTES = 64 << 20
# Arrow has the AWS client put a reply into a buffer as long as the range. An error's text that does not fit there is
# lost, and the request is not tried again.
_ERROR_BYTES = 4 << 10
_PAUSES_S = (0.2, 1.0)


class AccessDeniedError(StorageError):
    pass


@dataclass(frozen=True)
class Url:
    """An object, or a folder of them. `str` gives it without credentials and options."""

    # The bucket, as it is shown.
    bucket: str
    key: str
    # The bucket with its credentials and options.
    root: str = field(repr=False)
    ends_in_slash: bool = field(default=False, compare=False)

    @classmethod
    def parse(cls, name: str | os.PathLike[str]) -> Self | None:
        """None for a local path. The key is taken as it is written, without percent-decoding."""
        if not (parts := _URL.fullmatch(os.fspath(name))):
            return None
        scheme, user, password, bucket, key, options = parts.groups("")
        credentials = "" if parts["user"] is None else f"{user}:{quote(password, '%', errors='replace')}@"
        root = f"{scheme.lower()}{credentials}{bucket}/{options}"
        is_folder = os.fspath(name).removesuffix(options).endswith("/")
        return cls(without_secrets(scheme.lower() + bucket), "/".join(filter(None, key.split("/"))), root, is_folder)

    def __str__(self) -> str:
        return f"{self.bucket}/{self.key}" if self.key else self.bucket

    def __truediv__(self, inside: str) -> Self:
        return replace(self, key=f"{self.key}/{inside}".lstrip("/"), ends_in_slash=False)

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    def with_name(self, name: str) -> Self:
        return replace(self, key=self.key.removesuffix(self.name) + name)

    def open(self) -> "RemoteFile":
        if {"", ".", ".."} & set(self.key.split("/")):
            raise InputError(
                f"{self}: pyarrow cannot fetch an object with `//`, `/./` or `/../` in its key; copy it to a plain key"
            )
        return RemoteFile(self)

    def stream(self) -> IO[bytes]:
        return io.BufferedReader(self.open(), _REQUEST_BYTES)

    def size(self) -> int | None:
        """None if this is no object."""
        with self.reading():
            filesystem, path = self.resolved()
            return filesystem.get_file_info(path).size

    def visible_size(self) -> int | None:
        """None also if the question is denied, which is how S3 says "no such object" to those who may not list."""
        with suppress(AccessDeniedError):
            return self.size()
        return None

    def below(self) -> dict[Self, int]:
        """The objects in this folder, at any depth, and their sizes. An empty one that marks a folder is left out."""
        from pyarrow.fs import FileSelector

        with self.reading():
            filesystem, path = self.resolved()
            found = filesystem.get_file_info(FileSelector(path, allow_not_found=True, recursive=True))
        folders = {info.path.rpartition("/")[0] for info in found}
        objects = (info for info in found if info.is_file and (info.size or info.path not in folders))
        return {self / info.path.removeprefix(f"{path.rstrip('/')}/"): info.size for info in objects}

    def check_bucket(self) -> None:
        """Fails now where a write would fail only after all the work. It asks for nothing outside this key."""
        from pyarrow.fs import FileSelector

        with self._writing():
            filesystem, path = self.resolved()
            try:
                filesystem.get_file_info(FileSelector(path))
            except OSError as error:
                if "NO_SUCH_BUCKET" in str(error):
                    raise OSError(errno.ENOENT, "there is no such bucket") from error

    @contextmanager
    def replacing(self) -> Iterator[IO[bytes]]:
        """A local file that is uploaded if the block ends without an error."""
        with scratch_folder() as folder:
            draft = Path(folder, "draft")
            with io.BufferedWriter(ScratchFile(draft)) as file:
                yield file
            # On the pool, where Ctrl-C cannot reach it: Arrow completes an upload that is broken off.
            with closing(results([submit(self._upload, draft)], 0)) as uploads:
                next(uploads)

    def _upload(self, draft: Path) -> None:
        with self._writing(), pa.memory_map(os.fsencode(draft)) as local:
            filesystem, path = self.resolved()
            with filesystem.open_output_stream(path, compression=None) as out:
                while piece := local.read_buffer(_UPLOAD_BYTES):
                    out.write(piece)
                    # Arrow keeps a copy of each part until it is sent.
                    out.flush()

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError as error:
            raise InputError(f"{self}: no such file or folder") from error
        except (OSError, pa.ArrowException) as error:
            sort = (
                AccessDeniedError
                if isinstance(error, PermissionError) or "ACCESS_DENIED" in str(error)
                else StorageError
            )
            raise sort(f"{self}: cannot be read from the storage service: {_cause(error)}") from error

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            raise OutputError(f"{self}: cannot be written: {_cause(error)}") from error

    def resolved(self) -> tuple[Any, str]:
        """The client, and its path for this key."""
        settings = frozenset(setting for setting in os.environ.items() if setting[0].startswith("AWS_"))
        try:
            filesystem, bucket = _connect(self.root, settings, os.getpid())
        except (pa.ArrowException, OSError, ValueError, ImportError) as error:
            raise OSError(errno.EINVAL, str(error).replace(self.root, self.bucket)) from None
        return filesystem, str(PurePosixPath(bucket, self.key))


class RemoteFile(io.RawIOBase):
    """An object that is read by ranges."""

    def __init__(self, url: Url) -> None:
        self._url = url
        self._position = 0
        self._open()
        with url.reading():
            self._size: int = self._file.size()
            facts = self._file.metadata()
        # Differs once the object has been replaced.
        self.version = facts.get("ETag") or facts

    def size(self) -> int:
        return self._size

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self.read_at(len(buffer), self._position)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def read_at(self, length: int, offset: int) -> bytes:
        if not length or offset >= self._size:
            return b""
        if self._process != os.getpid():
            self._open()
        first = max(min(offset, self._size - _ERROR_BYTES), 0)
        with self._url.reading():
            return self._fetch(max(offset - first + length, _ERROR_BYTES), first)[offset - first :][:length]

    def _fetch(self, length: int, offset: int) -> bytes:
        for pause_s in _PAUSES_S if self._size < _ERROR_BYTES else ():
            try:
                return self._file.read_at(length, offset)
            except OSError:
                time.sleep(pause_s)
        return self._file.read_at(length, offset)

    def _open(self) -> None:
        with self._url.reading():
            filesystem, path = self._url.resolved()
            self._file, self._process = filesystem.open_input_file(path), os.getpid()


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


@lru_cache(maxsize=16)
def _connect(root: str, _settings: object, _process: int) -> tuple[Any, str]:
    """A client reads the environment once, and its connections cannot be shared with a forked child."""
    from pyarrow import fs

    # pyarrow would shut S3 down before a `Writer` is saved at exit, and under an upload that is still running.
    if finalize := getattr(fs, "ensure_s3_finalized", None):
        atexit.unregister(finalize)
        at_exit(finalize, last=True)
    filesystem, bucket = fs.FileSystem.from_uri(root)
    # From a URI, S3 tries 30 times, which takes minutes if the server is silent. A copy has the standard 3 attempts.
    return copy(filesystem), bucket
