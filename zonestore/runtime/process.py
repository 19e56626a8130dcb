"""Settings that only the owner of a process may make: the command, and the workers that we start."""

import ctypes
import gc
import os
import platform
import sys
from contextlib import suppress
from typing import NamedTuple, NoReturn

from zonestore.runtime.pool import threads
from zonestore.runtime.shutdown import at_exit

_M_ARENA_MAX = -8
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


class _ImportRefuser(NamedTuple):
    names: tuple[str, ...]

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name in self.names:
            raise ModuleNotFoundError(name=name)


def refuse_unused_imports(*, runs_sql: bool = False) -> None:
    """pyarrow imports pandas and its own `dataset` if it can. They double a command's time, and only SQL needs one."""
    sys.meta_path.insert(0, _ImportRefuser(("pandas",) if runs_sql else ("pandas", "pyarrow.dataset")))


def collect_seldom() -> None:
    """Most of our objects are modules, which a collection would only walk through again and again."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


def exit_quickly(status: int) -> NoReturn:
    """All exit handlers run, but then the interpreter is not taken apart, which would take 20 ms."""

    def end() -> None:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError):
                stream.flush()
        os._exit(status)

    at_exit(end, last=True)
    sys.exit(status)


def share_freed_memory() -> None:
    """In a pipeline, one thread frees what another has allocated. This must run before pyarrow is imported.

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
