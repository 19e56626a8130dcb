"""Tables set aside in a temporary file, which has no name and so cannot be left behind."""

import tempfile
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from threading import Lock
from typing import IO

import pyarrow as pa

from zonestore.model.errors import OutputError

Spilled = Callable[[], pa.Table]

_MOST_WRITING = 2


class Spill:
    """Writes on a thread of its own, so that the caller goes on meanwhile."""

    def __init__(self, memory_bytes: int = 0) -> None:
        self._room = memory_bytes
        self._thread = ThreadPoolExecutor(1, "zonestore-spill")
        self._writing: deque[Future[Spilled]] = deque()
        self._file: IO[bytes] | None = None
        self._position = Lock()
        self._size = 0

    def put(self, table: pa.Table) -> Spilled:
        """Keeps a table, in memory while there is room, and returns the function that gets it back."""
        self._room -= table.nbytes
        if self._room >= 0:
            return lambda: table
        if len(self._writing) == _MOST_WRITING:
            self._writing.popleft().result()
        written = self._thread.submit(self._write, table)
        self._writing.append(written)
        return lambda: written.result()()

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        if self._file:
            self._file.close()

    def _write(self, table: pa.Table) -> Spilled:
        offset = self._size
        try:
            with self._position:
                file = self._file = self._file or tempfile.TemporaryFile(prefix="zonestore-")  # noqa: SIM115
                file.seek(offset)
                with pa.ipc.new_stream(file, table.schema) as out:
                    out.write_table(table)
                file.flush()
                self._size = file.tell()
        except OSError as error:
            raise OutputError(
                f"{tempfile.gettempdir()}: cannot hold temporary data: {error.strerror}; set TMPDIR to another folder"
            ) from error
        return partial(self._read, file, offset, self._size - offset)

    def _read(self, file: IO[bytes], offset: int, length: int) -> pa.Table:
        buffer = pa.allocate_buffer(length)
        with self._position:
            file.seek(offset)
            file.readinto(buffer)  # type: ignore[attr-defined]
        return pa.ipc.open_stream(buffer).read_all()
