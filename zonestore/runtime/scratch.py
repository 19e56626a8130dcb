"""Temporary files and folders. Trouble with one is an `OutputError` that names its place, and no input's fault.

What a killed process leaves of those with a name, the next one removes. A process holds a lock on each while it lives.
Where there are no such locks, as on Windows, nothing is swept.
"""

import io
import os
import platform
import shutil
import sys
import tempfile
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from zonestore.model.errors import OutputError

# A shared file system may keep locks for each host apart, so a host sweeps only what is its own.
_PREFIX = f".zonestore-{zlib.crc32(platform.node().encode()):08x}-"


class ScratchFile(io.FileIO):
    """An unbuffered file to write and read back. A forked child can read it without disturbing its parent."""

    def __init__(self, file: Path | int, blame: Callable[[str], Exception] | None = None) -> None:
        self._blame = blame or no_room
        self._position = threading.Lock()
        with _failing_as(self._blame):
            # ext4 writes a file out when it is closed, if it was opened with truncation.
            super().__init__(
                file, "r+" if isinstance(file, int) or (file.exists() and not file.stat().st_size) else "w+"
            )

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data)
        with _failing_as(self._blame):
            while rest.nbytes:
                rest = rest.cast("B")[super().write(rest) :]
        return whole.nbytes

    def size(self) -> int:
        return os.fstat(self.fileno()).st_size

    def read_at(self, length: int, offset: int) -> bytes:
        if sys.platform != "win32":
            return os.pread(self.fileno(), length, offset)
        with self._position:
            self.seek(offset)
            return self.read(length)


def no_room(cause: str) -> OutputError:
    return OutputError(f"{tempfile.gettempdir()}: cannot hold temporary data: {cause}; set TMPDIR to another folder")


def nameless_file() -> ScratchFile:
    """A file among the system's temporary files, which cannot be left behind."""
    with _failing_as(no_room), tempfile.TemporaryFile(prefix="zonestore-", dir=_temporary_folder()) as file:
        return ScratchFile(os.dup(file.fileno()))


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """An empty folder among the system's temporary files, which lasts for the block."""
    with ExitStack() as held:
        with _failing_as(no_room):
            sweep(_temporary_folder())
            folder = held.enter_context(_scratch(_temporary_folder(), partial(Path.mkdir, mode=0o700)))
        yield folder


def scratch_file(folder: Path, mode: int) -> AbstractContextManager[Path]:
    """An empty file in this folder, which lasts for the block unless it is renamed."""
    return _scratch(folder, partial(Path.touch, mode=mode, exist_ok=False))


def sweep(folder: Path) -> None:
    """Removes what killed processes have left there."""
    for left in folder.glob(f"{_PREFIX}*"):
        with ExitStack() as held:
            if _lock(left, held, wait=False):
                _remove(left)


def _temporary_folder() -> Path:
    try:
        return Path(tempfile.gettempdir())
    except OSError as error:
        raise OutputError(f"{error.strerror}; set TMPDIR to a folder with room") from error


@contextmanager
def _failing_as(blame: Callable[[str], Exception]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise blame(error.strerror or str(error)) from error


@contextmanager
def _scratch(folder: Path, create: Callable[[Path], None]) -> Iterator[Path]:
    with ExitStack() as held:
        while True:
            path = folder / f"{_PREFIX}{os.urandom(6).hex()}"
            held.callback(_remove_own, path, os.getpid())
            create(path)
            _lock(path, held, wait=True)
            # Another process may have swept it before it was locked.
            if path.exists():
                break
        yield path


def _lock(path: Path, held: ExitStack, *, wait: bool) -> bool:
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError):
            descriptor = os.open(path, os.O_NOFOLLOW | os.O_NONBLOCK | (os.O_RDONLY if path.is_dir() else os.O_RDWR))
            held.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            return True
    return False


def _remove_own(path: Path, maker: int) -> None:
    """A forked child leaves its parent's files alone."""
    if os.getpid() == maker:
        _remove(path)


def _remove(path: Path) -> None:
    with suppress(OSError):
        shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink()
