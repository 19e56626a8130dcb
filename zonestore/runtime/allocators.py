"""Settings of the memory allocators, which only the owner of a process may make, and only before it imports pyarrow."""

import ctypes
import os
import platform

from zonestore.runtime.pool import threads

_M_ARENA_MAX = -8


def share_freed_memory() -> None:
    """In a pipeline, one thread frees what another has allocated.

    Arrow's allocator and glibc's each keep that for the thread that allocated it, so an import would take up to half
    as much memory again, and be no faster.
    """
    if platform.libc_ver()[0] == "glibc":
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, max(threads() // 2, 1))
