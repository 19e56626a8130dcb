"""Tables set aside in a temporary file."""

import mmap
from collections.abc import Callable
from functools import partial
from threading import Lock

import pyarrow as pa

from zonestore.runtime.pool import Strand
from zonestore.runtime.scratch import ScratchFile, nameless_file

Spilled = Callable[[], pa.Table]

_MOST_WRITING = 2


class Spill:
    """Writes on the pool, so that the caller goes on meanwhile."""

    def __init__(self, memory_bytes: int = 0) -> None:
        self._room = memory_bytes
        self._writing = Strand(_MOST_WRITING)
        self._file: ScratchFile | None = None
        self._position = Lock()

    def put(self, table: pa.Table) -> Spilled:
        """Keeps a table, in memory while there is room, and returns the function that gets it back."""
        if self._has_room_for(table):
            return lambda: table
        written = self._writing.submit(self._write, table)
        return lambda: written.result()()

    def put_now(self, table: pa.Table) -> Spilled:
        """The same for tasks, of which several may call it at once."""
        return (lambda: table) if self._has_room_for(table) else self._write(table)

    def close(self) -> None:
        self._writing.close()
        if self._file:
            self._file.close()

    def _has_room_for(self, table: pa.Table) -> bool:
        size = table.nbytes
        self._room -= size
        return self._room >= 0

    def _write(self, table: pa.Table) -> Spilled:
        with self._position:
            file = self._file = self._file or nameless_file()
            offset = file.tell()
            with pa.ipc.new_stream(file, table.schema) as out:
                out.write_table(table)
            return partial(_mapped, file, offset, file.tell())


def _mapped(file: ScratchFile, offset: int, end: int) -> pa.Table:
    """Only the pages that are touched are read, and they take memory only while the table lasts."""
    before = offset % mmap.ALLOCATIONGRANULARITY
    pages = mmap.mmap(file.fileno(), end - offset + before, access=mmap.ACCESS_READ, offset=offset - before)
    return pa.ipc.open_stream(pa.py_buffer(pages)[before:]).read_all()
