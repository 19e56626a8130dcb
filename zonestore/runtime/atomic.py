"""Outputs that appear whole or not at all."""

import io
import os
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO

from zonestore.model.errors import OutputError
from zonestore.runtime.remote import Url
from zonestore.runtime.scratch import ScratchFile, scratch_file, sweep

_MOST_LINKS = 40


class Draft:
    """A hidden file beside its target. It is gone when `resources` is closed, unless it was published."""

    def __init__(self, target: str | os.PathLike[str], resources: ExitStack) -> None:
        self.name = os.fspath(target)
        self.target = Path(os.path.realpath(target))
        with writing(self.name):
            replaces = _check_writable(self.target, self.name)
            sweep(self.target.parent)
            self.path = resources.enter_context(scratch_file(self.target.parent, 0o600 if replaces else 0o666))
            self.raw = ScratchFile(self.path, partial(_unwritable, self.name))
        self.file = io.BufferedWriter(self.raw)
        resources.callback(self._abandon)

    def publish(self) -> None:
        with writing(self.name):
            self.file.close()
            if _check_writable(self.target, self.name):
                _take_on_access(self.path, self.target)
            self.path.replace(self.target)

    def _abandon(self) -> None:
        # Past the buffer, which a full disk would refuse again.
        with suppress(OSError):
            self.raw.close()


def is_replaceable(target: str | os.PathLike[str]) -> bool:
    """Whether this is a local file or nothing yet: not an object, a folder, a pipe, a device or an open descriptor."""
    if Url.parse(target) or _descriptor(target) is not None:
        return False
    return os.path.isfile(target) or not os.path.exists(target)  # noqa: PTH110, PTH113


@contextmanager
def replacing(target: str | os.PathLike[str] | Url) -> Iterator[IO[bytes]]:
    """A file that takes the place of `target` if the block ends without an error. A pipe is written as it is."""
    if isinstance(target, Url):
        with writing(str(target)), target.replacing() as upload:
            yield upload
        return
    with writing(os.fspath(target)), ExitStack() as resources:
        if is_replaceable(target):
            draft = Draft(target, resources)
            yield draft.file
            draft.publish()
        elif url := Url.parse(target):
            yield resources.enter_context(replacing(url))
        else:
            # Opening /dev/stdout anew would empty the file that the shell appends to.
            descriptor = _descriptor(target)
            file = resources.enter_context(open(target if descriptor is None else os.dup(descriptor), "wb"))  # noqa: PTH123
            if file.isatty():
                raise OutputError(
                    f"{os.fspath(target)}: is a terminal, and a trace may hold escape codes; use a file or a pipe"
                )
            yield file


@contextmanager
def writing(name: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise _unwritable(name, error.strerror or str(error)) from error


def _unwritable(name: str, cause: str) -> OutputError:
    return OutputError(f"{name}: cannot be written: {cause}")


def _descriptor(target: str | os.PathLike[str]) -> int | None:
    """The number of the open file that a name such as /dev/stdout or /proc/self/fd/3 stands for."""
    path = Path(target).absolute()
    with suppress(OSError):
        for _ in range(_MOST_LINKS):
            if path.name.isdecimal() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
                return int(path.name)
            path = path.parent / path.readlink()
    return None


def _check_writable(target: Path, name: str) -> bool:
    """Returns whether there is a file. A rename would replace a protected one, and root could write to it."""
    if not target.exists():
        return False
    if not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):
        raise OutputError(f"{name}: the file is write-protected; make it writable or remove it")
    return True


def _take_on_access(draft: Path, target: Path) -> None:
    """Gives a draft the owner, group, mode and access list of the file that it replaces, as far as that is allowed."""
    old = target.stat()
    if sys.platform != "win32":
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):
                os.chown(draft, owner, group)
    with suppress(OSError):
        shutil.copystat(target, draft)
        draft.touch()
        if draft.stat().st_gid != old.st_gid:
            draft.chmod(stat.S_IMODE(old.st_mode) & ~stat.S_IRWXG)
