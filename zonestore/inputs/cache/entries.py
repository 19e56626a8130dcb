"""One kept import: a `.zones` file, and beside it a record of what it was made from."""

import json
import os
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

ZONES_SUFFIX, RECORD_SUFFIX = ".zones", ".record"


class FileState(NamedTuple):
    """A program can set the time of a modification back, but not that of a change."""

    inode: int
    size: int
    modified_ns: int
    changed_ns: int


# By absolute path. None stands for a file that is absent, and would matter if it were there.
States = dict[str, FileState | None]


def states_of(paths: Iterable[str]) -> States:
    return {path: _state_of(path) for path in paths}


def _state_of(path: str) -> FileState | None:
    with suppress(OSError):
        status = os.stat(path)  # noqa: PTH116
        return FileState(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return None


class Entry(NamedTuple):
    zones: Path
    sources: States
    # That of the `.zones` file. It covers all of its checksums.
    seal: int
    # What the import remarked. Its warnings are in the file.
    notes: Sequence[str]
    # Those of the sources that only lie beside the input, as a database's log does.
    companions: Sequence[str]
    # These spare recognising the input. The format is None if it may belong with other files.
    format: str | None
    variant: str | None

    @classmethod
    def read(cls, zones: Path) -> Self | None:
        """None if the record is missing or damaged."""
        with suppress(OSError, ValueError, TypeError, KeyError):
            checksum, _, text = zones.with_suffix(RECORD_SUFFIX).read_bytes().partition(b"\n")
            if int(checksum) == zlib.crc32(text):
                fields = json.loads(text)
                sources = {path: state and FileState(*state) for path, state in fields.pop("sources").items()}
                return cls(zones, sources, **fields)
        return None

    def record(self) -> bytes:
        text = json.dumps({name: value for name, value in self._asdict().items() if name != "zones"}).encode()
        return b"%d\n%b" % (zlib.crc32(text), text)

    @property
    def is_current(self) -> bool:
        """Whether its sources are as they were."""
        return states_of(self.sources) == self.sources

    def mark_used(self) -> None:
        with suppress(OSError):
            os.utime(self.zones.with_suffix(RECORD_SUFFIX))


def remove(zones: Path) -> None:
    for path in (zones, zones.with_suffix(RECORD_SUFFIX)):
        path.unlink(missing_ok=True)
