"""Tables set aside in a temporary file, which has no name and so cannot be left behind."""

import tempfile
from collections.abc import Callable
from typing import IO

import pyarrow as pa

from zonestore.model.errors import OutputError

Spilled = Callable[[], pa.Table]


class Spill:
    def __init__(self, memory_bytes: int = 0) -> None:
        self._room = memory_bytes
        self._file: IO[bytes] | None = None
        self._size = 0

    def put(self, table: pa.Table) -> Spilled:
        """Keeps a table, in memory while there is room, and returns the function that gets it back."""
        self._room -= table.nbytes
        if self._room >= 0:
            return lambda: table
        offset = self._size
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile(prefix="zonestore-")  # noqa: SIM115
            self._file.seek(offset)
            with pa.ipc.new_stream(self._file, table.schema) as out:
                out.write_table(table)
            self._file.flush()
        except OSError as error:
            raise OutputError(
                f"{tempfile.gettempdir()}: cannot hold temporary data: {error.strerror}; set TMPDIR to another folder"
            ) from error
        self._size = self._file.tell()
        file, length = self._file, self._size - offset

        def load() -> pa.Table:
            buffer = pa.allocate_buffer(length)
            file.seek(offset)
            file.readinto(buffer)  # type: ignore[attr-defined]
            return pa.ipc.open_stream(buffer).read_all()

        return load

    def close(self) -> None:
        if self._file:
            self._file.close()
