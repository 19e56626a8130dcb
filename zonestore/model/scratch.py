"""Temporary files and folders that need a name. What a killed process leaves of them, the next one removes.

A process holds a lock on each while it lives. Where there are no such locks, as on Windows, nothing is swept.
"""

import os
import platform
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

# A shared file system may keep locks for each host apart, so a host sweeps only what is its own.
_PREFIX = f".zonestore-{zlib.crc32(platform.node().encode()):08x}-"


def scratch_folder() -> AbstractContextManager[Path]:
    """An empty folder among the system's temporary files, which lasts for the block."""
    return _scratch(Path(tempfile.gettempdir()), partial(Path.mkdir, mode=0o700))


def scratch_file(folder: Path) -> AbstractContextManager[Path]:
    """An empty file in this folder, which lasts for the block unless it is renamed."""
    return _scratch(folder, partial(Path.touch, exist_ok=False))


@contextmanager
def _scratch(folder: Path, create: Callable[[Path], None]) -> Iterator[Path]:
    for left in folder.glob(f"{_PREFIX}*"):
        with ExitStack() as held:
            if _lock(left, held, wait=False):
                _remove(left)
    with ExitStack() as held:
        while True:
            path = folder / f"{_PREFIX}{os.urandom(6).hex()}"
            held.callback(_remove, path)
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


def _remove(path: Path) -> None:
    with suppress(OSError):
        shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink()
