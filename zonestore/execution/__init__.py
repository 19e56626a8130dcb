"""Where the work on many files is done: in local processes, or on a Dask cluster."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from zonestore.inputs.cache.folder import Folder
from zonestore.inputs.caching import CachingEngine
from zonestore.inputs.engine import Engine, SingleEngine
from zonestore.inputs.files import File
from zonestore.inputs.loading import Loaded
from zonestore.inputs.recordings import Recognised, Recording
from zonestore.model.errors import InputError, QueryError
from zonestore.query.dataset import Workers

if TYPE_CHECKING:
    from zonestore.runtime.atomic import Draft


@dataclass(frozen=True)
class Execution:
    """Where the user wants the work done."""

    # None takes all cores where that pays.
    jobs: int | None = None
    # An address, or a `distributed.Client`.
    scheduler: Any = None
    # Where a single recording is imported, so that saving it needs no copy.
    draft: "Draft | None" = None
    # False for a conversion whose output serves the next question itself.
    keeps_imports: bool = True

    def engine(self, time_unit_ns: int | None, resources: ExitStack) -> Engine:
        engine = self._without_cache(resources)
        if cache := Folder.of_user():
            cache.tidy()
        # Dask's workers cannot reach the cache.
        if cache and self.scheduler is None:
            return CachingEngine(engine, cache, time_unit_ns, keeps=self.keeps_imports)
        return engine

    def _without_cache(self, resources: ExitStack) -> Engine:
        if self.jobs is not None and not (isinstance(self.jobs, int) and self.jobs >= 1):
            raise QueryError(f"the number of jobs must be a whole number of 1 or more, not {self.jobs!r}")
        if self.scheduler is None:
            return _ThisMachine(self, resources)
        if self.jobs is not None:
            raise QueryError("jobs are local processes, and a scheduler has its own workers: give only one of the two")
        from zonestore.execution.dask import DaskEngine

        return DaskEngine(self.scheduler, resources)


class _ThisMachine:
    """Works in this process alone until there are several files, which an archive shows only late."""

    def __init__(self, execution: Execution, resources: ExitStack) -> None:
        self._jobs, self._resources = execution.jobs, resources
        self._engine: Engine = SingleEngine(resources, execution.draft)

    def recognise(self, files: Sequence[File]) -> Iterator[Recognised | InputError]:
        return self._engine_for(len(files)).recognise(files)

    def load(self, recordings: Sequence[Recording]) -> Iterator[Loaded | InputError]:
        return self._engine_for(len(recordings)).load(recordings)

    def workers(self, parts: int) -> Workers | None:
        return self._engine.workers(parts)

    def _engine_for(self, files: int) -> Engine:
        if files > 1 and isinstance(self._engine, SingleEngine):
            from zonestore.execution.local import LocalEngine

            self._engine = LocalEngine(self._jobs, self._resources)
        return self._engine
