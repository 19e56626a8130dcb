"""Settings of the memory allocators, which only the owner of a process may make, and only before it imports pyarrow."""

import ctypes
import os
import platform

from zonestore.runtime.pool import threads

_M_ARENA_MAX = -8


def share_freed_memory() -> None:
    """In a pipeline, one thread frees what another has allocated.

    An allocator with an arena for each thread keeps that for the thread that allocated it, so an import would take up
    to half as much memory again, and be no faster. Of Arrow's allocators, only jemalloc can share arenas and stay
    flat: on glibc's heap, Arrow's aligned buffers leave gaps that add up to gigabytes over a billion zones.
    """
    if platform.libc_ver()[0] == "glibc":
        arenas = max(threads() // 2, 1)
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, arenas)
        # Elsewhere pyarrow may be built without it.
        if platform.machine() == "x86_64":
            os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "jemalloc")
            os.environ.setdefault("JE_ARROW_MALLOC_CONF", f"narenas:{arenas}")
