"""Reads a `.zones` file piece by piece. No byte is used before its checksum has been checked."""

import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zonestore.model.errors import DamagedFileError, InputError
from zonestore.native.arrays import Ints, contiguous, to_numpy
from zonestore.native.ipc import inflated_bytes
from zonestore.store import tables, versions
from zonestore.store.checks import check_table, require
from zonestore.store.directory import PARQUET_MAGIC, Extent, RandomAccess, read_tail

_SIGNATURE = Extent(0, len(PARQUET_MAGIC), zlib.crc32(PARQUET_MAGIC))
_MOST_MESSAGES = 1 << 16
# The densest block of zstd holds 128 KiB in 4 bytes.
_MOST_ZSTD_RATIO = 1 << 15


class Store:
    """An open `.zones` file. Side tables are read when first asked for, and kept."""

    def __init__(self, file: RandomAccess, name: str) -> None:
        self.name = name
        self._file = file
        self._tail = read_tail(file, name)
        _, self._directory, self.version, self.seal, self._footer = self._tail
        self.format = self._directory.format
        self.converted_from = self._directory.converted_from
        self.origin_ns = self._directory.origin_ns
        self._tables: dict[str, pa.Table] = {}
        self._arrays: dict[tuple[str, str], NDArray[Any]] = {}
        # Called when a piece cannot be had. It raises if that is because the file has been replaced.
        self.check_identity: Callable[[], object] = lambda: None

    def table(self, name: str) -> pa.Table:
        """One of `tables.SIDE_TABLES`."""
        if self.version < versions.ADDED_IN.get(name, 1):
            return tables.SIDE_TABLES[name].empty_table()
        if name not in self._tables:
            what = f"the table '{name}'"
            with self.checking(what):
                require(name in self._directory.tables, "the directory does not list it")
            data = self._read(self._directory.tables[name], what)
            with self.checking(what):
                table = versions.upgrade(name, _decoded(data), self.version)
                check_table(name, table, self)
            self._tables[name] = table
        return self._tables[name]

    @contextmanager
    def checking(self, what: str) -> Iterator[None]:
        """Blames a piece whose checksum is right for what decoding and checking it raise."""
        try:
            yield
        except MemoryError:
            raise
        except (ValueError, OSError, pa.ArrowException) as error:
            raise DamagedFileError(f"{self.name}: the file is damaged: {what} is not valid: {error}") from error

    def array(self, table: str, column: str) -> NDArray[Any]:
        """A numeric column of a side table, with -1 for null."""
        if (table, column) not in self._arrays:
            self._arrays[table, column] = to_numpy(self.table(table)[column], -1)
        return self._arrays[table, column]

    @property
    def extensions(self) -> pa.Schema:
        """The extension columns of all contexts."""
        return self.table("extensions").schema

    @cached_property
    def first_ids(self) -> Ints:
        """The id of each row group's first zone, and last the number of zones."""
        return self.group_bounds("zones")

    def group_bounds(self, counts: str) -> Ints:
        """Where each group's rows begin in a table, from that table's column of `groups`."""
        return np.concatenate([[0], np.cumsum(self.array("groups", counts), dtype=np.int64)])

    def open_group(self, group: int) -> Callable[[str], pa.Array]:
        """Reads and checks a row group, and returns the function that decodes a column of it."""
        import pyarrow.parquet as pq

        extent = self._group_extent(group)
        window = _GroupBytes(self._read(extent, f"row group {group}"), extent.offset, self._footer.offset)
        parquet = pq.ParquetFile(window, metadata=self._metadata, pre_buffer=False)

        def decode(column: str) -> pa.Array:
            with self.checking(f"row group {group}"):
                table = versions.upgrade("zones", parquet.read_row_group(group, [column], False), self.version)
                require(table.column_names == [column], f"it lacks `{column}`")
                require(table.num_rows == self.array("groups", "zones")[group], f"`{column}` has a wrong length")
                return contiguous(table[column])

        return decode

    def copy_to(self, file: IO[bytes], stamp: str) -> None:
        """Writes a file of the current version again, as a conversion with this stamp."""
        self.verify()
        groups = map(self._group_extent, range(self.table("groups").num_rows))
        pieces = sorted([_SIGNATURE, *groups, *self._directory.tables.values()])
        with self.checking("the directory"):
            ends = [piece.offset + piece.length for piece in pieces]
            require(ends == [*(piece.offset for piece in pieces[1:]), self._tail.offset], "its pieces do not adjoin")
        file.writelines(self._read(piece, "a piece") for piece in pieces)
        file.write(self.stamped_tail(stamp)[1])

    def stamped_tail(self, stamp: str) -> tuple[int, bytes]:
        """From where the file must be written again to give it this stamp, and with what."""
        directory = replace(self._directory, converted_from=stamp)
        return self._tail.offset, directory.encode() + self._read(self._footer, "the footer")

    def verify(self) -> None:
        """Checks every byte of the file. Raises `DamagedFileError` at the first piece that is wrong."""
        self._read(_SIGNATURE, "the signature")
        self._read(self._footer, "the footer")
        for name in (*tables.SIDE_TABLES, "extensions"):
            self.table(name)
        for group in range(self.table("groups").num_rows):
            self._read(self._group_extent(group), f"row group {group}")

    @cached_property
    def _metadata(self) -> Any:
        import pyarrow.parquet as pq

        footer = self._read(self._footer, "the footer")
        with self.checking("the footer"):
            metadata = pq.read_metadata(pa.BufferReader(PARQUET_MAGIC + footer))
            groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
            require(all(group.total_byte_size <= tables.MOST_TABLE_BYTES for group in groups), "a group is too large")
            rows = [group.num_rows for group in groups]
            require(rows == self.array("groups", "zones").tolist(), "its row groups are not those of `groups`")
            types = dict(zip((schema := metadata.schema.to_arrow_schema()).names, schema.types, strict=True))
            for name in ("start_ns", "duration_ns", "path_id"):
                require(types.get(name) == tables.ZONES.field(name).type, f"`{name}` is missing or has a wrong type")
        return metadata

    def _group_extent(self, group: int) -> Extent:
        return Extent(*(int(self.array("groups", field)[group]) for field in Extent._fields))

    def _read(self, extent: Extent, what: str) -> bytes:
        if self._file.closed:
            raise InputError(f"{self.name}: the trace is closed")
        is_inside = 0 <= extent.offset <= extent.offset + extent.length <= self._footer.offset + self._footer.length
        try:
            data = self._file.read_at(extent.length, extent.offset) if is_inside else b""
        except InputError:
            self.check_identity()
            raise
        if not is_inside or len(data) != extent.length or zlib.crc32(data) != extent.crc32:
            self.check_identity()
            raise DamagedFileError(
                f"{self.name}: the file is damaged: {what}, {extent.length} bytes from byte {extent.offset}, "
                "fails its checksum"
            )
        return data


def _decoded(data: bytes) -> pa.Table:
    messages = list(islice(pa.ipc.MessageReader.open_stream(_Unpacked(data)), _MOST_MESSAGES + 1))
    require(0 < len(messages) <= _MOST_MESSAGES, "it has no schema, or too many batches")
    require(not any(map(inflated_bytes, messages)), "it is compressed twice")
    schema = pa.ipc.read_schema(messages[0])
    return pa.Table.from_batches([pa.ipc.read_record_batch(batch, schema) for batch in messages[1:]], schema)


class _Unpacked(io.RawIOBase):
    """The content of a side table. Arrow asks for as much as a message claims, which is refused before it is held."""

    def __init__(self, data: bytes) -> None:
        self._stream = pa.CompressedInputStream(pa.BufferReader(data), "zstd")
        self._room = min(len(data) * _MOST_ZSTD_RATIO, tables.MOST_TABLE_BYTES)

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> Any:
        self._room -= size
        require(self._room >= 0, f"it claims more than it can hold, or than {tables.MOST_TABLE_BYTES >> 30} GiB")
        return self._stream.read_buffer(size)


class _GroupBytes(io.RawIOBase):
    """Presents the checked bytes of one row group at their place in the file."""

    def __init__(self, data: bytes, offset: int, file_size: int) -> None:
        self._data = memoryview(data)
        self._offset = offset
        self._size = file_size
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
