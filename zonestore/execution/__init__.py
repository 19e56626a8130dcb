"""Where the work on many files is done: in local processes, or on a Dask cluster."""

from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from zonestore.inputs.cache.folder import Folder
from zonestore.inputs.caching import CachingEngine
from zonestore.inputs.engine import Engine, SingleEngine
from zonestore.model.errors import QueryError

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

    def engine(self, files: int, time_unit_ns: int | None, resources: ExitStack) -> Engine:
        engine = self._without_cache(files, resources)
        if cache := Folder.of_user():
            cache.tidy()
        # Dask's workers cannot reach the cache.
        if cache and self.scheduler is None:
            return CachingEngine(engine, cache, time_unit_ns, keeps=self.keeps_imports)
        return engine

    def _without_cache(self, files: int, resources: ExitStack) -> Engine:
        if self.jobs is not None and not (isinstance(self.jobs, int) and self.jobs >= 1):
            raise QueryError(f"the number of jobs must be a whole number from 1 up, not {self.jobs!r}")
        if self.scheduler is None and files <= 1:
            return SingleEngine(resources, self.draft)
        if self.scheduler is None:
            from zonestore.execution.local import LocalEngine

            return LocalEngine(self.jobs, resources)
        if self.jobs is not None:
            raise QueryError("jobs are local processes, and a scheduler has its own workers: give only one of the two")
        from zonestore.execution.dask import DaskEngine

        return DaskEngine(self.scheduler, resources)
