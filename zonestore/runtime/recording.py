"""Where a `Writer` puts its file."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path, PurePath
from typing import IO

from zonestore.model.errors import OutputError, StorageError
from zonestore.runtime.atomic import Draft, is_replaceable, replacing
from zonestore.runtime.notes import note
from zonestore.runtime.remote import Url


class RecordingOutput:
    """Nothing lies on the disk while the program runs, but a place that cannot be written is refused at once."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = str(Url.parse(path) or os.fspath(path))
        self.file_name = PurePath(self.name).name.encode(errors="replace").decode()
        # The program may change its working folder.
        self._place = Url.parse(path) or Path(path).absolute()
        if isinstance(self._place, Path) and os.path.isdir(path):  # noqa: PTH112
            raise OutputError(f"{self.name}: cannot be written: it is a folder")
        if isinstance(self._place, Url):
            self._place.check_bucket()
        elif is_replaceable(path):
            with ExitStack() as trial:
                Draft(path, trial)

    @contextmanager
    def opened(self, *, whole: bool) -> Iterator[IO[bytes]]:
        """A recording that broke off replaces no earlier one."""
        place = self._place
        for number in count(1) if not whole else ():
            if (taken := _is_taken(place)) is False or (taken is None and number > 1):
                break
            stem = self._place.name.removesuffix(".zones")
            place = place.with_name(f"{stem}.partial{f'-{number}' if number > 1 else ''}.zones")
        with replacing(place) as file:
            yield file
        if not whole:
            note(f"{place}: holds the zones that were recorded before the program was interrupted")


def _is_taken(place: Path | Url) -> bool | None:
    """None if the storage does not say."""
    if isinstance(place, Path):
        return is_replaceable(place) and place.exists()
    try:
        return place.size() is not None
    except StorageError:
        return None
