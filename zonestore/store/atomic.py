"""Outputs that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from zonestore.model.errors import OutputError
from zonestore.model.scratch import scratch_file
from zonestore.store.remote import Url


class Draft:
    """A hidden file beside its target. It is gone when `resources` is closed, unless it was published."""

    def __init__(self, target: str | os.PathLike[str], resources: ExitStack) -> None:
        self.name = os.fspath(target)
        self._target = Path(os.path.realpath(target))
        with writing(self.name):
            self.path = resources.enter_context(scratch_file(self._target.parent))
            self.file = self.path.open("w+b")
        resources.callback(self._abandon)

    def publish(self) -> None:
        with writing(self.name):
            self.file.close()
            self.path.replace(self._target)

    def _abandon(self) -> None:
        # On a full disk closing fails too, and would hide the first error.
        with suppress(OSError):
            self.file.close()


def is_replaceable(target: str | os.PathLike[str]) -> bool:
    """Whether this is a local file or nothing yet, and not an object, a folder, a pipe or a device."""
    return not Url.parse(target) and (os.path.isfile(target) or not os.path.exists(target))  # noqa: PTH110, PTH113


@contextmanager
def replacing(target: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A file that takes the place of `target` if the block ends without an error. A pipe is written as it is."""
    with writing(os.fspath(target)), ExitStack() as resources:
        if is_replaceable(target):
            draft = Draft(target, resources)
            yield draft.file
            draft.publish()
        elif url := Url.parse(target):
            yield resources.enter_context(url.replacing())
        else:
            file = resources.enter_context(Path(target).open("wb"))
            if file.isatty():
                raise OutputError(f"{os.fspath(target)}: a trace's text could act on a terminal; use a file or a pipe")
            yield file


@contextmanager
def writing(name: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OutputError(f"{name}: cannot be written: {error.strerror or error}") from error
