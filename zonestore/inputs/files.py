"""An input file, on a disk, in object storage or in an archive, and what its name says."""

import errno
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from zonestore.inputs.members import Member
from zonestore.model.errors import InputError, StorageError

if TYPE_CHECKING:
    from zonestore.runtime.remote import RemoteFile, Url

PathLike = str | os.PathLike[str]
# Any other failure to read a file is the machine's, and may be gone at the next try.
FAULTS_OF_A_FILE = (errno.ENOENT, errno.EACCES, errno.EPERM, errno.EISDIR, errno.ENOTDIR, errno.ELOOP, errno.ENXIO)


@dataclass(frozen=True)
class File:
    """An input as any process can find it."""

    # For messages: the path as the user gave it.
    name: str
    place: "Path | Url | Member"
    size: int
    # Found in a folder, so it may turn out to be no trace without harm.
    optional: bool = False
    # It lies in a copy of a pipe, of a table in memory or of a compressed archive, which only this machine has.
    piped: bool = False

    @property
    def origin(self) -> "Path | Url | None":
        """The user's file that it is or lies in. A pipe and a table have none."""
        if isinstance(self.place, Member):
            return self.place.origin
        return None if self.piped else self.place

    @property
    def holder(self) -> "tuple[Path | Url, int]":
        """The place and the size of the file that has its bytes."""
        return (
            (self.place.holder, self.place.holder_size) if isinstance(self.place, Member) else (self.place, self.size)
        )

    def open(self) -> "pa.NativeFile | RemoteFile":
        """Not for a member, which can only be read from its start."""
        assert not isinstance(self.place, Member)
        return pa.OSFile(os.fsencode(self.place)) if isinstance(self.place, Path) else self.place.open()


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Puts a file's name before the errors that reading it raises."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(f"{name}: "):
            raise
        raise type(error)(f"{name}: {error}") from error
    except OSError as error:
        sort = InputError if error.errno in FAULTS_OF_A_FILE else StorageError
        raise sort(f"{name}: cannot be read: {os.strerror(error.errno) if error.errno else error}") from error
    except OverflowError as error:
        raise InputError(f"{name}: {error}") from error


def url_of(given: PathLike) -> "Url | None":
    if "://" not in os.fspath(given):
        return None
    from zonestore.runtime.remote import Url

    return Url.parse(given)


def identity(place: "Path | Url | Member") -> str:
    """Equal for all ways to name one file."""
    return os.path.realpath(place) if isinstance(place, Path) else str(place)


def printable_name(name: str) -> str:
    """A name that is no Unicode could not be stored as a source."""
    return name.encode(errors="replace").decode()


def is_hidden(names: Iterable[str]) -> bool:
    return any(name.startswith(".") for name in names)


def shape_of(name: str) -> str:
    """Equal for file names that differ only in their numbers, as those of a job's ranks do."""
    return re.sub(r"\d+", "0", Path(name).name)


def natural_order(name: str) -> list[str]:
    """Puts rank-2 before rank-10."""
    return [piece.zfill(20) if piece.isdigit() else piece for piece in re.split(r"(\d+)", name)]
