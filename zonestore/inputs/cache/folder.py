"""The folder of kept imports. It is the user's alone, bounded, and holds nothing whose source is gone.

Processes share it without locks. Each file appears by a rename, and a record that does not fit its `.zones` file is
no entry. So the worst that a race can cost is one more import.
"""

import os
import random
import re
import shutil
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple, Self

from zonestore.inputs.cache.entries import RECORD_SUFFIX, ZONES_SUFFIX, Entry, remove
from zonestore.runtime.scratch import ScratchFile, scratch_file, sweep

CACHE_VARIABLE = "ZONESTORE_CACHE"
MOST_BYTES = 10 * 10**9
MOST_ENTRIES = 10_000
# Of the room that the cache could have on its disk.
_MOST_SHARE = 0.5
_OFF = ("off", "0", "no", "false")
# The user may name a folder that has other files.
_OWN_NAME = re.compile(r"(import-[0-9a-f]{32})\.(?:zones|record)")
_CHECKED_AT_EACH_USE = 100


class Usage(NamedTuple):
    zones: Path
    bytes: int
    used_ns: int


class Folder:
    def __init__(self, path: Path) -> None:
        """Where others can look into `path`, as into /tmp, the cache is a private folder within it."""
        inner = path / f"zonestore-{_user()}"
        is_shared = os.path.isdir(path) and not _is_private(path)  # noqa: PTH112
        # The other place has entries from before a change of the folder's mode.
        self.path, self._former = (inner, path) if is_shared else (path, inner)
        self._is_inner = is_shared

    @classmethod
    def of_user(cls) -> Self | None:
        """None if the cache is off."""
        named = os.environ.get(CACHE_VARIABLE, "").strip()
        if named.lower() not in _OFF:
            # A user may have no home.
            with suppress(RuntimeError, OSError):
                return cls((Path(named).expanduser() if named else _usual_place()).absolute())
        return None

    def place_of(self, key: str) -> Path:
        return self.path / f"import-{key[:32]}{ZONES_SUFFIX}"

    def find(self, key: str) -> Entry | None:
        return Entry.read(self.place_of(key)) if _is_private(self.path) else None

    def room(self) -> int:
        """The bytes that all entries together may take. It makes the folder, or raises `OSError`."""
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        if self._is_inner and _is_own(self.path):
            self.path.chmod(stat.S_IMODE(self.path.stat().st_mode) & 0o700)
        if not _is_private(self.path):
            raise PermissionError("other users have access to it")
        available = shutil.disk_usage(self.path).free + sum(usage.bytes for usage in self.usages())
        return min(MOST_BYTES, int(available * _MOST_SHARE))

    def add(self, entry: Entry, write: Callable[[IO[bytes]], object]) -> None:
        """The record comes first, so that no other process takes the `.zones` file for a leftover."""
        self._publish(entry.zones.with_suffix(RECORD_SUFFIX), lambda file: file.write(entry.record()))
        try:
            self._publish(entry.zones, write)
        except BaseException:
            remove(entry.zones)
            raise

    def usages(self) -> list[Usage]:
        """The latest used first."""
        found = []
        for zones in _entries_in(self.path):
            with suppress(FileNotFoundError):
                found.append(Usage(zones, zones.stat().st_size, zones.with_suffix(RECORD_SUFFIX).stat().st_mtime_ns))
        return sorted(found, key=lambda usage: -usage.used_ns)

    def shrink(self, most_bytes: int, most_entries: int) -> None:
        """Removes the least recently used."""
        for count, usage in enumerate(self.usages()):
            most_bytes -= usage.bytes
            if most_bytes < 0 or count >= most_entries:
                remove(usage.zones)

    def tidy(self, *, thoroughly: bool = False) -> None:
        """Removes the entries whose sources are gone or changed. Among very many, it first tries a sample."""
        with suppress(OSError):
            if _is_private(self.path):
                sweep(self.path)
            places = _entries_in(self.path)
            # No entry stays where others could read it, or where it would be forgotten.
            for zones in (*_entries_in(self._former), *([] if _is_private(self.path) else places)):
                remove(zones)
            sample = random.Random().sample(places, min(len(places), _CHECKED_AT_EACH_USE))
            if thoroughly or any(map(_is_outdated, sample)):
                for zones in filter(_is_outdated, places):
                    with suppress(OSError):
                        remove(zones)

    def clear(self) -> None:
        for zones in (*_entries_in(self.path), *_entries_in(self._former)):
            remove(zones)

    def _publish(self, target: Path, write: Callable[[IO[bytes]], object]) -> None:
        with scratch_file(self.path, 0o600) as draft:
            with ScratchFile(draft, OSError) as file:
                write(file)
            draft.replace(target)


def _is_outdated(zones: Path) -> bool:
    return not ((entry := Entry.read(zones)) and entry.is_current)


def _entries_in(folder: Path) -> list[Path]:
    """Those of this user, also where only one of the two files is there."""
    with suppress(OSError):
        names = filter(None, map(_OWN_NAME.fullmatch, os.listdir(folder)))  # noqa: PTH208
        is_private = _is_private(folder)
        stems = {name[1] for name in names if is_private or _is_own(folder / name[0])}
        return [folder / f"{stem}{ZONES_SUFFIX}" for stem in stems]
    return []


def _user() -> int:
    return 0 if sys.platform == "win32" else os.geteuid()


def _is_own(path: Path) -> bool:
    with suppress(OSError):
        return (status := path.lstat()).st_uid == _user() and not stat.S_ISLNK(status.st_mode)
    return False


def _is_private(folder: Path) -> bool:
    with suppress(OSError):
        status = folder.stat()
        # Windows has access lists instead, and a user's own folders pass theirs on.
        is_closed = sys.platform == "win32" or not status.st_mode & 0o077
        return is_closed and status.st_uid == _user() and stat.S_ISDIR(status.st_mode)
    return False


def _usual_place() -> Path:
    """Every command asks for this, and importing `platformdirs` would add 15 ms to each."""
    stated = Path(os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME", ""))
    usual = "Library/Caches" if sys.platform == "darwin" else ".cache"
    return (stated if stated.is_absolute() else Path.home() / usual) / "zonestore"
