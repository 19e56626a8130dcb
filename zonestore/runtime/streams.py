"""Iterators that another library reads on threads of its own, as polars and pyarrow's datasets do.

Such a thread reads ahead. If it is within Python when the interpreter ends, the process aborts. So at exit each stream
fails at its next item, and we wait until its reader has let go.
"""

import threading
import time
import weakref
from collections.abc import Iterator
from typing import Generic, Self, TypeVar

from zonestore.model.errors import EngineError
from zonestore.runtime.shutdown import after_fork, at_exit

T = TypeVar("T")

# A reader that asks for nothing in this time has as much as it can hold, and waits for the program.
_QUIET_S = 0.2
_POLL_S = 0.005

_open: "weakref.WeakSet[Stream[object]]" = weakref.WeakSet()
_ending = threading.Event()


class Stream(Generic[T]):
    def __init__(self, items: Iterator[T]) -> None:
        self._items = items
        self.busy = False
        self._reading = threading.Lock()
        # When a thread other than the main one last took an item, or might be about to take the first.
        self.read_s = time.monotonic()
        _open.add(self)  # type: ignore[arg-type]

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        if threading.current_thread() is threading.main_thread():
            self.read_s = -_QUIET_S
            return self._next()
        self.busy = True
        try:
            if _ending.is_set():
                raise EngineError("the program ended while this stream was being read")
            return self._next()
        finally:
            self.read_s, self.busy = time.monotonic(), False

    def close(self) -> None:
        """Ends it for a reader that is still at work, once that has the item which it asked for."""
        with self._reading:
            self._items = iter(())
            _open.discard(self)  # type: ignore[arg-type]

    def _next(self) -> T:
        with self._reading:
            return next(self._items)


def _end_all() -> None:
    _ending.set()
    streams = list(_open)
    while any(stream.busy or time.monotonic() < stream.read_s + _QUIET_S for stream in streams):
        time.sleep(_POLL_S)


at_exit(_end_all)
after_fork(_open.clear)
