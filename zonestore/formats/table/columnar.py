"""The rows of Parquet and Arrow files, and of a table in memory."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import accumulate
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from zonestore.formats.source import Source
from zonestore.model.errors import DamagedFileError, InputError
from zonestore.native.ipc import inflated_bytes

BATCH_ROWS = 1 << 16

_PARQUET = b"PAR1"
_ARROW_FILE = b"ARROW1\0\0"
_ARROW_STREAM = b"\xff\xff\xff\xff"
_OWN_KEY = b"zonestore.version"


def is_columnar(head: bytes) -> bool:
    # A stream goes on with the length of its schema, which is padded to eight bytes.
    length = int.from_bytes(head[4:8], "little")
    return head.startswith((_PARQUET, _ARROW_FILE)) or (head.startswith(_ARROW_STREAM) and length > 0 == length % 8)


def columnar_format(head: bytes) -> str | None:
    return ("parquet" if head.startswith(_PARQUET) else "arrow") if is_columnar(head) else None


def spool(table: Any, file: IO[bytes]) -> None:
    """Writes a table as an Arrow stream, for it is read more than once."""
    from zonestore.ingest.values import batches_of

    try:
        schema, batches = batches_of(table, BATCH_ROWS)
        with pa.ipc.new_stream(file, schema) as out:
            for batch in batches:
                out.write_batch(batch)
    except pa.ArrowException as error:
        raise InputError(f"it cannot be turned into Arrow columns: {error}") from error


class ColumnarFile:
    """A Parquet or Arrow file. Unlike those of CSV, its columns have types."""

    separator = None

    def __init__(self, source: Source, path: Path) -> None:
        self._source = source
        self._path = path
        if not source.head.startswith(_PARQUET):
            self._check_arrow_batches()
        with self._opened() as (schema, _):
            self.types: list[pa.DataType] = schema.types
            self.titles: list[str] = schema.names
            self.metadata: dict[bytes, bytes] = schema.metadata or {}

    def batches(self, *, quiet: bool = False) -> Iterator[pa.RecordBatch]:
        with self._opened() as (_, batches):
            for batch in batches:
                batch.validate(full=True)
                for first in range(0, len(batch), BATCH_ROWS):
                    yield batch.slice(first, BATCH_ROWS)

    def _check_arrow_batches(self) -> None:
        """A file is a stream between a magic and a footer. Damage is left for reading to name."""
        with suppress(pa.ArrowException, OSError), pa.memory_map(os.fsencode(self._path)) as file:
            file.seek(len(_ARROW_FILE) * self._source.head.startswith(_ARROW_FILE))
            for size in accumulate(map(inflated_bytes, pa.ipc.MessageReader.open_stream(file))):
                self._source.check_unpacked(size)

    @contextmanager
    def _opened(self) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
        with pa.OSFile(os.fsencode(self._path)) as file:
            try:
                schema, batches = self._parse(file)
                yield schema, self._watched(batches, file)
            except (pa.ArrowException, OSError, UnicodeError) as error:
                # Arrow gives an OSError without a number for what it cannot decode.
                if isinstance(error, MemoryError) or getattr(error, "errno", None):
                    raise
                raise DamagedFileError(f"the file is damaged: {str(error).strip()}") from error

    def _parse(self, file: pa.NativeFile) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
        if self._source.head.startswith(_ARROW_STREAM):
            stream = pa.ipc.open_stream(file)
            return stream.schema, stream
        if self._source.head.startswith(_ARROW_FILE):
            arrow = pa.ipc.open_file(file)
            return arrow.schema, map(arrow.get_batch, range(arrow.num_record_batches))
        import pyarrow.parquet as pq

        parquet = pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20, page_checksum_verification=True)
        if _OWN_KEY in (parquet.metadata.metadata or {}):
            raise DamagedFileError(
                "the .zones file has lost its directory of tables: it is damaged, or another tool rewrote it"
            )
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        self._source.check_unpacked(sum(group.total_byte_size for group in groups))
        return parquet.schema_arrow, parquet.iter_batches(BATCH_ROWS)

    def _watched(self, batches: Iterator[pa.RecordBatch], file: pa.NativeFile) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            self._source.progress = file.tell() / file.size()
            yield batch
