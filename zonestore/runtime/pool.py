"""The one pool of threads. Decoding, compression and the array operations release the GIL.

Only the thread that drives some work ever waits. A task that needs another's result starts once that is there, and
what a task itself submits runs at once on that task's thread. So tasks never wait for tasks, and the pool cannot
deadlock. Tasks also run at once where no thread can be started, as while the interpreter exits.

A signal's handler runs on the main thread, so Ctrl-C never stops a task halfway. It can stop the driver anywhere,
which is why that only appends to queues and holds no lock.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from contextlib import closing, suppress
from functools import cache, partial
from itertools import count, islice
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from zonestore.model.errors import EngineError
from zonestore.runtime.shutdown import after_fork, at_exit

T = TypeVar("T")

THREADS_VARIABLE = "ZONESTORE_THREADS"
_MOST_THREADS = 1024
# Each item in work takes memory.
_MOST_AHEAD = 16
_NOTHING: Any = object()


class CancelledError(Exception):
    """A task was cancelled, and has no result."""


@cache
def threads() -> int:
    """The size of the pool: what the user asked for, or else the cores that this process may use."""
    if asked := os.environ.get(THREADS_VARIABLE, "").strip():
        if not (asked.isdecimal() and len(asked) < 9 and 1 <= int(asked) <= _MOST_THREADS):
            raise EngineError(f"{THREADS_VARIABLE} must be a whole number from 1 to {_MOST_THREADS}, not {asked!r}")
        return int(asked)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # A container sees all cores of its host, and has a quota of their time.
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, -(-quota // period))
    return max(cores, 2)


def in_work() -> int:
    """How many items keep all threads busy."""
    return min(threads(), _MOST_AHEAD)


class Task(Generic[T]):
    """A call that the pool makes. If its first argument is a task, it is made with that task's result."""

    def __init__(self, call: Callable[..., T], *arguments: Any) -> None:
        # Whoever takes the call out of this list runs it or cancels it.
        self._unclaimed = [partial(call, *arguments)]
        self._input = arguments[0] if arguments and isinstance(arguments[0], Task) else None
        self._followers: list[Callable[[], None]] = []
        self._pool = _pool
        self._done = False
        self._pending = threading.Lock()
        self._pending.acquire()
        self._value: T = _NOTHING
        self._error: BaseException | None = None

    def result(self) -> T:
        """Waits for the call, and returns or raises what it did."""
        if not self._done and self._pool is not _pool:
            raise EngineError("this work was begun before the process was forked; start workers with `spawn`")
        self._wait()
        if self._error:
            raise self._error
        return self._value

    def cancel(self) -> None:
        """Keeps the call from starting, or else waits for its end."""
        source = self._input
        if self._claim():
            self._error = CancelledError()
            self._finish()
            if source:
                source.cancel()
        # The garbage collector may close an abandoned map on any thread, even on the one that runs this task.
        elif self._pool is _pool and not _pool.is_own_thread():
            self._wait()

    def run(self, failure: BaseException | None = None) -> None:
        """Makes the call, or fails in its place."""
        if call := self._claim():
            try:
                if failure:
                    raise failure
                self._value = call.func(self._input.result(), *call.args[1:]) if self._input else call()
            except BaseException as error:
                self._error = error
            self._finish()

    @property
    def is_running(self) -> bool:
        return not (self._unclaimed or self._done)

    @property
    def is_ready(self) -> bool:
        source = self._input
        return source is None or source._done

    def start_with(self, job: Callable[[], None]) -> None:
        """Has the pool do a job that runs this task, once that is ready. The job may be done twice."""
        if source := self._input:
            source._followers.append(job)
        if self.is_ready:
            _pool.start(job)

    def _claim(self) -> "partial[T] | None":
        with suppress(IndexError):
            return self._unclaimed.pop()
        return None

    def _finish(self) -> None:
        self._done, self._input = True, None
        self._pending.release()
        while self._followers:
            _pool.queue(self._followers.pop())

    def _wait(self) -> None:
        if not self._done:
            with self._pending:
                pass


class Strand:
    """Tasks that run one at a time and in order, as those on one file or one decoder must. A failure ends them all."""

    def __init__(self, backlog: int | None = None) -> None:
        self._backlog = backlog
        self._unstarted: deque[Task[Any]] = deque()
        self._unawaited: deque[Task[Any]] = deque()
        self._running = threading.Lock()
        self._failure: BaseException | None = None

    def submit(self, call: Callable[..., T], *arguments: Any) -> Task[T]:
        """With a `backlog`, first waits until fewer tasks than that are unfinished."""
        self.make_room()
        task = Task(call, *arguments)
        self._unstarted.append(task)
        task.start_with(self._run)
        if self._backlog:
            self._unawaited.append(task)
        return task

    def make_room(self) -> None:
        if self._backlog:
            self.wait(self._backlog - 1)

    def wait(self, unfinished: int = 0) -> None:
        """For a strand with a backlog: waits for all but the latest tasks, and raises their failure."""
        while len(self._unawaited) > unfinished:
            self._unawaited[0].result()
            self._unawaited.popleft()

    def close(self) -> None:
        _cancel(self._unawaited)

    def _run(self) -> None:
        # A thread that finds the strand running goes on to other work, and leaves its task to the one that runs it.
        while self._is_ready() and self._running.acquire(blocking=False):
            try:
                if self._is_ready():
                    task = self._unstarted.popleft()
                    task.run(self._failure)
                    self._failure = task._error or self._failure
            finally:
                self._running.release()

    def _is_ready(self) -> bool:
        with suppress(IndexError):
            return self._unstarted[0].is_ready
        return False


def submit(call: Callable[..., T], *arguments: Any) -> Task[T]:
    task = Task(call, *arguments)
    task.start_with(task.run)
    return task


def drive(task: Task[T]) -> T:
    """Runs a task that drives the pool itself, out of the reach of Ctrl-C, and waits for it. It can be called again."""
    try:
        threading.Thread(target=task.run, name="zonestore", daemon=True).start()
    except RuntimeError:
        task.run()
    return task.result()


def results(tasks: Iterable[Task[T]], ahead: int) -> Generator[T, None, None]:
    """The results in order, with `ahead` further tasks drawn. When it is closed, no task of it is left running."""
    tasks = iter(tasks)
    pending: deque[Task[T]] = deque()
    try:
        pending.extend(islice(tasks, ahead))
        for task in tasks:
            pending.append(task)
            del task
            yield _first_result(pending)
        while pending:
            yield _first_result(pending)
    finally:
        _cancel(pending)


def ordered_map(call: Callable[..., T], items: Iterable[object]) -> Generator[T, None, None]:
    """Like `map`, with a few items in work at a time."""
    if isinstance(items, Sized) and len(items) < 2:
        return (call(item) for item in items)
    return results((submit(call, item) for item in items), in_work())


def prefetched(items: Iterator[T], ahead: int) -> Generator[T, None, None]:
    """The same items, of which the next few are made while the one before is in use."""
    strand = Strand()
    with closing(results((strand.submit(next, items, _NOTHING) for _ in count()), ahead)) as made:
        while (item := next(made)) is not _NOTHING:
            yield item


def _first_result(tasks: deque[Task[T]]) -> T:
    value = tasks[0].result()
    tasks.popleft()
    return value


def _cancel(tasks: deque[Task[T]]) -> None:
    # The last first, so that none starts while an earlier one is waited for.
    while tasks:
        tasks.pop().cancel()


class _Pool:
    def __init__(self) -> None:
        self._queue: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._own = threading.local()
        self._stopped = False
        at_exit(self._stop)

    def is_own_thread(self) -> bool:
        return hasattr(self._own, "thread")

    def start(self, job: Callable[[], None]) -> None:
        job() if self.is_own_thread() else self.queue(job)

    def queue(self, job: Callable[[], None]) -> None:
        if not self._stopped and self._has_threads():
            self._queue.put(job)
        else:
            job()

    def _has_threads(self) -> bool:
        if len(self._threads) < threads() and not self.is_own_thread():
            # As daemons they outlive the main thread, and serve `atexit` too.
            thread = threading.Thread(target=self._work, name="zonestore", daemon=True)
            with suppress(RuntimeError):
                thread.start()
                self._threads.append(thread)
        return bool(self._threads)

    def _work(self) -> None:
        self._own.thread = True
        while job := self._queue.get():
            job()
            del job
        self._queue.put(None)

    def _stop(self) -> None:
        """A thread that is within Arrow when the interpreter ends would abort the process."""
        self._stopped = True
        self._queue.put(None)
        for thread in self._threads:
            thread.join()


def _renew() -> None:
    global _pool
    _pool = _Pool()


_pool = _Pool()
after_fork(_renew)
