"""Tables set aside in a temporary file."""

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
        self._size = 0

    def put(self, table: pa.Table) -> Spilled:
        """Keeps a table, in memory while there is room, and returns the function that gets it back."""
        self._room -= table.nbytes
        if self._room >= 0:
            return lambda: table
        written = self._writing.submit(self._write, table)
        return lambda: written.result()()

    def close(self) -> None:
        self._writing.close()
        if self._file:
            self._file.close()

    def _write(self, table: pa.Table) -> Spilled:
        offset = self._size
        with self._position:
            file = self._file = self._file or nameless_file()
            file.seek(offset)
            with pa.ipc.new_stream(file, table.schema) as out:
                out.write_table(table)
            self._size = file.tell()
        return partial(self._read, file, offset, self._size - offset)

    def _read(self, file: ScratchFile, offset: int, length: int) -> pa.Table:
        buffer = pa.allocate_buffer(length)
        with self._position:
            file.seek(offset)
            file.readinto(buffer)
        return pa.ipc.open_stream(buffer).read_all()
