"""Who recognises and imports the inputs. `execution` has the engines for many files."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Protocol

from zonestore.inputs.files import File
from zonestore.inputs.importing import attempt
from zonestore.inputs.loading import Loaded, load_open
from zonestore.inputs.recordings import Recognised, Recording, recognise
from zonestore.model.errors import InputError
from zonestore.query.dataset import Workers

if TYPE_CHECKING:
    from zonestore.runtime.atomic import Draft

# What recognising each file gave.
Answers = dict[File, Recognised | InputError]


class Engine(Protocol):
    def recognise(self, files: Sequence[File]) -> Iterator[Recognised | InputError]: ...

    def load(self, recordings: Sequence[Recording]) -> Iterator[Loaded | InputError]: ...

    def workers(self, parts: int) -> Workers | None:
        """Who answers the queries, once all is loaded. None stands for this process."""


class SingleEngine:
    """The engine of a single file, which needs no other process."""

    def __init__(self, resources: ExitStack, draft: "Draft | None") -> None:
        self._resources = resources
        self._draft = draft

    def recognise(self, files: Sequence[File]) -> Iterator[Recognised | InputError]:
        return (attempt(recognise, file) for file in files)

    def load(self, recordings: Sequence[Recording]) -> Iterator[Loaded | InputError]:
        return (attempt(load_open, recording, self._resources, self._draft) for recording in recordings)

    def workers(self, parts: int) -> None:
        return None
