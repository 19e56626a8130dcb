"""Lets pyarrow decode one row group from bytes that are already in memory."""

import io
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from zonestore.store.directory import PARQUET_MAGIC


def metadata_of(footer: bytes) -> pq.FileMetaData:
    return pq.read_metadata(pa.BufferReader(PARQUET_MAGIC + footer))


def open_group(metadata: pq.FileMetaData, data: bytes, offset: int) -> pq.ParquetFile:
    """A file of which only the row group at this offset can be read."""
    return pq.ParquetFile(_GroupBytes(data, offset), metadata=metadata, pre_buffer=False)


class _GroupBytes(io.RawIOBase):
    """Presents the bytes of one row group at their place in the file."""

    def __init__(self, data: bytes, offset: int) -> None:
        self._data = memoryview(data)
        self._offset = offset
        self._size = offset + len(data)
        self._position = 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> Any:
        first = self._position - self._offset
        self._position += size
        return self._data[first : first + size]
