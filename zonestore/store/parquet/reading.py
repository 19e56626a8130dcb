"""Decodes the columns of one row group, from bytes that are already in memory."""

import io
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from zonestore.native.arrays import contiguous
from zonestore.store.directory import PARQUET_MAGIC
from zonestore.store.parquet.decoding import decoded


class Footer:
    def __init__(self, footer: bytes) -> None:
        self.metadata = pq.read_metadata(pa.BufferReader(PARQUET_MAGIC + footer))
        self.schema = self.metadata.schema.to_arrow_schema()
        # A column of lists has a longer path than its name.
        self._positions = {self.metadata.schema.column(at).path: at for at in range(self.metadata.num_columns)}

    def column(self, name: str, group: int, data: bytes, offset: int) -> pa.Array:
        """`data` is the row group, which lies at this offset of its file."""
        if self.schema.names.count(name) != 1:
            raise ValueError(f"it lacks `{name}`")
        described = self.metadata.row_group(group)
        if name in self._positions:
            chunk = described.column(self._positions[name])
            first = (chunk.dictionary_page_offset or chunk.data_page_offset) - offset
            own = memoryview(data)[max(first, 0) : first + chunk.total_compressed_size]
            values = decoded(
                self.schema.field(name), described.num_rows, own, is_compressed=chunk.compression != "UNCOMPRESSED"
            )
            if values is not None:
                return values
        file = pq.ParquetFile(_GroupBytes(data, offset), metadata=self.metadata, pre_buffer=False)
        return contiguous(file.read_row_group(group, [name], False)[name])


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
