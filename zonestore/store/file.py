"""The pieces of a `.zones` file. No byte is used before its checksum has been checked."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any

import pyarrow as pa
import zstandard
from isal.isal_zlib import crc32

from zonestore.model.errors import DamagedFileError, InputError
from zonestore.model.layers import ZONES
from zonestore.native.arrays import contiguous
from zonestore.native.ipc import inflated_bytes
from zonestore.native.joining import joined
from zonestore.store import tables
from zonestore.store.checks import require
from zonestore.store.compression import unpacking
from zonestore.store.declarations import Table
from zonestore.store.directory import PARQUET_MAGIC, PARQUET_TAIL, Extent, RandomAccess, Segment, read_tail
from zonestore.store.parquet import _thrift

# The field `num_rows` of Parquet's `FileMetaData`.
_FOOTER_ROWS = 3
_COPIED_BYTES = 1 << 20
_MOST_MESSAGES = 1 << 16
# The densest block of zstd holds 128 KiB in 4 bytes.
_MOST_ZSTD_RATIO = 1 << 15
_TOO_LARGE = f"it claims more than it can hold, or than {tables.MOST_TABLE_BYTES >> 30} GiB"


class StoredFile:
    """The `versions.Contents` of a file, as its own version has them."""

    def __init__(self, file: RandomAccess, name: str) -> None:
        self.name = name
        self._file = file
        self.tail = read_tail(file, name)
        self.segments = {ZONES: Segment(self.tail.directory.tables, self.tail.footer)} | self.tail.directory.segments
        self.never_kept = self.tail.directory.facts.never_kept
        # Called when a piece cannot be had. It raises if that is because the file has been replaced.
        self.check_identity: Callable[[], object] = lambda: None
        # For a file that can be made again: called first in that case, it gives a sound one with the same bytes.
        self.remake: Callable[[], RandomAccess] | None = None

    @property
    def size(self) -> int:
        return self.tail.footer.offset + self.tail.footer.length

    @property
    def layers(self) -> Sequence[str]:
        return tuple(self.segments)

    def table(self, layer: str, name: str) -> pa.Table:
        what = described(f"the table '{name}'", layer)
        with self.checking(what):
            require(name in self.segments[layer].tables, "the directory does not list it")
        return self.decoded(name, self.read(self.segments[layer].tables[name], what), what)

    def decoded(self, name: str, data: bytes, what: str) -> pa.Table:
        with self.checking(what):
            if (declared := tables.DECLARED.get(name)) and not data:
                return declared.empty
            return _from_parquet(data, declared) if declared and data.startswith(PARQUET_MAGIC) else _from_stream(data)

    def rows(self, name: str) -> int:
        """The length of a side table of the zones. Parquet's footer tells that without decoding."""
        data = self.read(self.segments[ZONES].tables[name], f"the table '{name}'")
        if not data.startswith(PARQUET_MAGIC):
            return len(_from_stream(data)) if data else 0
        (length, _), end = PARQUET_TAIL.unpack(data[-PARQUET_TAIL.size :]), len(data) - PARQUET_TAIL.size
        return int(_thrift.decode(iter(data[end - length : end]))[_FOOTER_ROWS])

    @contextmanager
    def checking(self, what: str) -> Iterator[None]:
        """Blames a piece whose checksum is right for what decoding and checking it raise."""
        try:
            yield
        except MemoryError:
            raise
        except (ValueError, OSError, pa.ArrowException, zstandard.ZstdError) as error:
            raise DamagedFileError(f"{self.name}: the file is damaged: {what} is not valid: {error}") from error

    def read(self, extent: Extent, what: str) -> bytes:
        if self._file.closed:
            raise InputError(f"{self.name}: the trace is closed")
        if self.remake:
            with suppress(InputError, OSError):
                return self._checked(extent, what)
            self._file = self.remake()
        return self._checked(extent, what)

    def copy_to(self, file: IO[bytes]) -> None:
        for offset in range(0, self.size, _COPIED_BYTES):
            file.write(self._file.read_at(min(_COPIED_BYTES, self.size - offset), offset))

    def _checked(self, extent: Extent, what: str) -> bytes:
        is_inside = 0 <= extent.offset <= extent.offset + extent.length <= self.size
        try:
            data = self._file.read_at(extent.length, extent.offset) if is_inside else b""
        except InputError:
            self.check_identity()
            raise
        if not is_inside or len(data) != extent.length or crc32(data) != extent.crc32:
            self.check_identity()
            raise DamagedFileError(
                f"{self.name}: the file is damaged: {what}, {extent.length} bytes from byte {extent.offset}, "
                "fails its checksum"
            )
        return data


def described(piece: str, layer: str) -> str:
    return piece if layer == ZONES else f"{piece} of the {layer}"


def _from_parquet(data: bytes, declared: Table) -> pa.Table:
    import pyarrow.parquet as pq

    file = pq.ParquetFile(pa.BufferReader(data), pre_buffer=False)
    require(declared.is_numeric and file.schema_arrow.types == declared.schema.types, "its columns are wrong")
    groups = list(map(file.metadata.row_group, range(file.num_row_groups)))
    claimed = sum(max(group.total_byte_size, 8 * group.num_rows * len(declared.names)) for group in groups)
    require(claimed <= _room_for(data), _TOO_LARGE)
    # A column at a time, so that only one is held twice.
    columns = [contiguous(file.read([name], use_threads=False)[0]) for name in file.schema_arrow.names]
    return pa.table(columns, file.schema_arrow.names)


def _room_for(data: bytes) -> int:
    return min(len(data) * _MOST_ZSTD_RATIO, tables.MOST_TABLE_BYTES)


def _from_stream(data: bytes) -> pa.Table:
    messages = pa.ipc.MessageReader.open_stream(_Unpacked(data))
    require((first := next(messages, None)) is not None, "it has no schema")
    schema = pa.ipc.read_schema(first)

    def batches() -> Iterator[pa.RecordBatch]:
        for count, message in enumerate(messages, 1):
            require(count < _MOST_MESSAGES, "it has too many batches")
            require(not inflated_bytes(message), "it is compressed twice")
            (batch := pa.ipc.read_record_batch(message, schema)).validate(full=True)
            yield batch

    return joined(schema, batches())


class _Unpacked(io.RawIOBase):
    """The content of a side table. Arrow asks for as much as a message claims, which is refused before it is held."""

    def __init__(self, data: bytes) -> None:
        self._stream = unpacking(data)
        self._room = _room_for(data)

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> Any:
        self._room -= size
        require(self._room >= 0, _TOO_LARGE)
        return self._stream.read(size)
