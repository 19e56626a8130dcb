"""The default engine for many files: one machine, with a process for each core."""

import multiprocessing
import os
import signal
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack
from functools import cached_property, partial
from operator import call
from pathlib import Path
from typing import Any, TypeVar

from zonestore.inputs.files import File
from zonestore.inputs.importing import attempt
from zonestore.inputs.loading import Loaded, load, load_open
from zonestore.inputs.recordings import Recognised, Recording, recognise
from zonestore.model.errors import EngineError, InputError
from zonestore.query.dataset import MOST_PARTS_KEPT, Opener, Workers
from zonestore.query.part import Part, Placement
from zonestore.runtime.pool import THREADS_VARIABLE, ordered_map, threads
from zonestore.runtime.process import collect_seldom, refuse_unused_imports
from zonestore.runtime.scratch import scratch_folder
from zonestore.runtime.shutdown import after_fork, at_exit, not_at_exit

T = TypeVar("T")

# Starting a process takes as long as importing about this much, compressed inputs counted at their usual ratio.
_BYTES_WORTH_A_PROCESS = 64 << 20
_COMPRESSION_RATIO = 10
_MOST_DEFAULT_JOBS = 32
_PARTS_A_BATCH = 8
# An idle process ends, as in a notebook. The next query starts it again.
_IDLE_S = 120
_PARENT_CHECK_S = 0.5


class LocalEngine:
    """Imports lie in a temporary folder, where each process can read them."""

    def __init__(self, jobs: int | None, resources: ExitStack) -> None:
        self._asked = jobs
        self._resources = resources
        self._jobs = 1
        self._process = os.getpid()
        self._pool: Any = None
        # Also where the trace is never closed.
        self._cleanup = ExitStack()
        at_exit(self._cleanup.close)
        release = weakref.finalize(self, _release, self._cleanup)
        # The program's own exit handlers may still ask questions.
        release.atexit = False
        resources.callback(release)
        resources.callback(self._stop)

    def recognise(self, files: Sequence[File]) -> Iterator[Recognised | InputError]:
        return ordered_map(partial(attempt, recognise), files)

    def load(self, recordings: Sequence[Recording]) -> Iterator[Loaded | InputError]:
        if len(recordings) == 1:
            return iter([attempt(load_open, recordings[0], self._resources)])
        self._jobs = min(self._asked or _default_jobs(recordings), len(recordings))
        calls = [
            partial(attempt, load, recording, self._folder / f"{number}.zones" if recording.sources else None)
            for number, recording in enumerate(recordings)
        ]
        if self._jobs > 1:
            # A handle is small, so a long import need not hold back those behind it.
            return self._in_processes(calls, ahead=len(calls))
        # A file that is read in place is mostly waited for.
        return map(call, calls) if any(recording.sources for recording in recordings) else ordered_map(call, calls)

    def workers(self, parts: int) -> Workers | None:
        if self._jobs > 1 and (self._asked or parts > MOST_PARTS_KEPT):
            return self
        self._stop()
        return None

    def run(self, task: Callable[[Part], T], parts: Sequence[tuple[Opener, Placement]]) -> Iterator[T]:
        size = max(min(len(parts) // (2 * self._jobs), _PARTS_A_BATCH), 1)
        calls = (partial(answers, task, parts[first : first + size]) for first in range(0, len(parts), size))
        return (answer for batch in self._in_processes(calls, ahead=2 * self._jobs) for answer in batch)

    @cached_property
    def _folder(self) -> Path:
        return self._cleanup.enter_context(scratch_folder())

    def _in_processes(self, calls: Iterable[Callable[[], T]], ahead: int) -> Iterator[T]:
        pending: deque[Callable[[], T]] = deque()
        try:
            for task in calls:
                pending.append(self._submit(task))
                if len(pending) > ahead:
                    yield pending.popleft()()
            while pending:
                yield pending.popleft()()
        except BrokenExecutor as error:
            self._stop()
            raise EngineError("a worker process died; if memory ran out, use fewer jobs") from error

    def _submit(self, task: Callable[[], T]) -> Callable[[], T]:
        """Returns the call that gives the result. Where no worker can be had, that call does the work."""
        # A forked child cannot use its parent's workers, and one of `multiprocessing.Pool` may start none.
        if self._process != os.getpid() or multiprocessing.current_process().daemon:
            return task
        try:
            return self._started().submit(task).result
        except RuntimeError:
            # Executors end when the main thread returns.
            if threading.main_thread().is_alive():
                raise
            return task

    def _started(self) -> Any:
        # Not the standard pool: a fork is unsafe beside Arrow's threads, and a spawn runs the user's script again.
        from loky import ProcessPoolExecutor

        if not self._pool:
            # What a killed worker has spilled goes with the folder.
            settings = {"TMPDIR": str(self._folder), "OPENBLAS_NUM_THREADS": "1"}
            settings[THREADS_VARIABLE] = str(max(threads() // self._jobs, 1))
            self._pool = ProcessPoolExecutor(
                self._jobs, timeout=_IDLE_S, initializer=_start_worker, initargs=(os.getpid(),), env=settings
            )
        return self._pool

    def _stop(self) -> None:
        if self._pool and self._process == os.getpid():
            self._pool.shutdown(kill_workers=True)
        self._pool = None


def _release(cleanup: ExitStack) -> None:
    not_at_exit(cleanup.close)
    cleanup.close()


def _disown_workers() -> None:
    """At its exit, a child of `os.fork` would wait for its parent's workers, and print a traceback."""
    children = multiprocessing.process._children  # type: ignore[attr-defined]
    children -= {child for child in children if type(child).__module__.startswith("loky.")}


after_fork(_disown_workers)


def answers(task: Callable[[Part], T], parts: Sequence[tuple[Opener, Placement]]) -> list[T]:
    return [task(Part(open_store(), placement)) for open_store, placement in parts]


def _default_jobs(recordings: Sequence[Recording]) -> int:
    """All cores, if there is enough to share out beside the largest recording."""
    sizes = [
        sum(source.size * (_COMPRESSION_RATIO if source.compressed else 1) for source in recording.sources)
        for recording in recordings
        if not recording.entry
    ]
    if sum(sizes) - max(sizes, default=0) < _BYTES_WORTH_A_PROCESS and len(recordings) <= MOST_PARTS_KEPT:
        return 1
    if not threading.main_thread().is_alive():
        return 1
    from loky import cpu_count

    return min(cpu_count(), threads(), _MOST_DEFAULT_JOBS)


def _start_worker(parent: int) -> None:
    collect_seldom()
    refuse_unused_imports()
    _follow_parent(parent)


def _follow_parent(parent: int) -> None:
    """Leaves interrupts to the parent, and ends if that is killed: a worker would hold its pipes and spill files."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_PARENT_CHECK_S)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # On Windows an orphan keeps its parent's id, and a launcher may stand in between. There it ends when idle.
    if os.name != "nt":
        threading.Thread(target=watch, daemon=True).start()
