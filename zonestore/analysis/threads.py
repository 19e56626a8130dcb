"""Works on several row groups at once. Decoding and the array operations release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
_THREADS = min(os.cpu_count() or 1, 8)


def threaded(task: Callable[..., T], items: Iterable[object]) -> Iterator[T]:
    """Like `map`, with a few items in work at a time."""
    if isinstance(items, Sized) and len(items) < 2:
        yield from map(task, items)
        return
    with ThreadPoolExecutor(_THREADS, "zonestore-scan") as pool:
        pending: deque[Future[T]] = deque()
        for item in items:
            pending.append(pool.submit(task, item))
            if len(pending) > _THREADS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
