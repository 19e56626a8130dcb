"""Reads one layer of a `.zones` file, of any version, piece by piece."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from copy import copy
from typing import IO, TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
from isal.isal_zlib import crc32
from numpy.typing import NDArray

from zonestore.model.layers import LAYERS, ZONES
from zonestore.model.zone_event import undocumented
from zonestore.native.arrays import Ints, to_numpy
from zonestore.store import tables, versions
from zonestore.store.checks import check_table, require
from zonestore.store.directory import PARQUET_MAGIC, Extent, RandomAccess
from zonestore.store.file import StoredFile, described

if TYPE_CHECKING:
    from zonestore.store.parquet.reading import Footer

_SIGNATURE = Extent(0, len(PARQUET_MAGIC), crc32(PARQUET_MAGIC))


class Store:
    """The zones of an open file, or with `of` another layer. Side tables are read when first asked for, and kept."""

    def __init__(self, file: RandomAccess, name: str) -> None:
        self.name = name
        self.file = StoredFile(file, name)
        _, directory, self.version, self.seal, _ = self.file.tail
        self.format, self.origin_ns, self.converted_from, _ = directory.facts
        self._contents = versions.upgraded(self.file, self.version)
        self.layers, self.never_kept = self._contents.layers, self._contents.never_kept
        self._begin(ZONES, None)

    def _begin(self, layer: str, zones: Self | None) -> None:
        self.layer = layer
        self._zones = zones
        self._tables: dict[str, pa.Table] = {}
        self._arrays: dict[tuple[str, str], NDArray[Any]] = {}
        self._bounds: dict[str, Ints] = {}
        self._footer: Footer | None = None

    def of(self, layer: str) -> Self:
        """A layer that the file lacks has no rows."""
        zones = self._zones or self
        if layer in (self.layer, ZONES):
            return self if layer == self.layer else zones
        other = copy(self)
        other._begin(layer, zones)
        return other

    def table(self, name: str) -> pa.Table:
        """One of `tables.SIDE_TABLES`."""
        if self._zones and name in tables.OF_TRACE:
            return self._zones.table(name)
        if name not in self._tables:
            table = self._contents.table(self.layer, name) if self.layer in self.layers else self._absent(name)
            with self.checking(f"the table '{name}'"):
                check_table(name, table, self)
            self._tables[name] = table
        return self._tables[name]

    def checking(self, piece: str) -> AbstractContextManager[None]:
        return self.file.checking(described(piece, self.layer))

    def array(self, table: str, column: str) -> NDArray[Any]:
        """A numeric column of a side table, with -1 for null."""
        if (table, column) not in self._arrays:
            self._arrays[table, column] = to_numpy(self.table(table)[column], -1)
        return self._arrays[table, column]

    @property
    def extensions(self) -> pa.Schema:
        """The extension columns of all contexts."""
        return self.table("extensions").schema

    @property
    def first_ids(self) -> Ints:
        """The id of each row group's first row, and last the number of rows."""
        return self.group_bounds("zones")

    def group_bounds(self, counts: str) -> Ints:
        """Where each group's rows begin in a table, from that table's column of `groups`."""
        if counts not in self._bounds:
            self._bounds[counts] = np.concatenate([[0], np.cumsum(self.array("groups", counts), dtype=np.int64)])
        return self._bounds[counts]

    def open_group(self, group: int) -> Callable[[str], pa.Array]:
        """Reads and checks a row group, and returns the function that decodes a column of it."""
        extent = self._extent("groups", group)
        data = self._read(extent, f"row group {group}")
        footer = self._footer = self._footer or self._read_footer()

        def decode(column: str) -> pa.Array:
            with self.checking(f"row group {group}"):
                values = footer.column(column, group, data, extent.offset)
                require(len(values) == self.array("groups", "zones")[group], f"`{column}` has a wrong length")
                return values

        return decode

    def node(self, row: int) -> pa.Table:
        """The table `buckets` of a row of `pyramid`."""
        piece = f"node {row} of the pyramid"
        table = self.file.decoded("buckets", self._read(self._extent("pyramid", row), piece), piece)
        with self.checking(piece):
            check_table("buckets", table, self)
        return table

    def copy_to(self, file: IO[bytes], stamp: str | None) -> None:
        """Writes a file of the current version again, as a conversion with this stamp."""
        self.verify()
        pieces = sorted(extent for layer in self.layers for extent, _ in self.of(layer)._pieces())[:-1]
        with self.checking("the directory"):
            ends = [piece.offset + piece.length for piece in pieces]
            require(
                ends == [*(piece.offset for piece in pieces[1:]), self.file.tail.offset], "its pieces do not adjoin"
            )
        file.writelines(self._read(piece, "a piece") for piece in pieces)
        file.write(self.stamped_tail(stamp)[1])

    def stamped_tail(self, stamp: str | None) -> tuple[int, bytes]:
        """From where the file must be written again to give it this stamp, and with what."""
        offset, directory, _, _, footer = self.file.tail
        stamped = directory._replace(facts=directory.facts._replace(converted_from=stamp))
        return offset, stamped.encode() + self._read(footer, "the footer")

    def verify(self) -> None:
        """Checks every byte of the file. Raises `DamagedFileError` at the first piece that is wrong."""
        for store in map(self.of, self.layers):
            for extent, piece in store._pieces():
                store._read(extent, piece)
            for name in (*tables.SIDE_TABLES, "extensions"):
                store.table(name)

    def _pieces(self) -> list[tuple[Extent, str]]:
        segment = self.file.segments[self.layer]
        return [
            *([] if self._zones else [(_SIGNATURE, "the signature")]),
            (segment.footer, "the footer"),
            *((extent, f"the table '{name}'") for name, extent in segment.tables.items()),
            *((self._extent("groups", row), f"row group {row}") for row in range(self.table("groups").num_rows)),
            *(
                (self._extent("pyramid", row), f"node {row} of the pyramid")
                for row in range(len(self.table("pyramid")))
            ),
        ]

    def _absent(self, name: str) -> pa.Table:
        if name == "extensions":
            return undocumented(LAYERS[self.layer].extensions).empty_table()
        return tables.SIDE_TABLES[name].empty

    def _read_footer(self) -> "Footer":
        from zonestore.store.parquet.reading import Footer

        data = self._read(self.file.segments[self.layer].footer, "the footer")
        with self.checking("the footer"):
            footer = Footer(data)
            metadata = footer.metadata
            groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
            require(all(group.total_byte_size <= tables.MOST_TABLE_BYTES for group in groups), "a group is too large")
            rows = [group.num_rows for group in groups]
            require(rows == self.array("groups", "zones").tolist(), "its row groups are not those of `groups`")
            types = dict(zip(footer.schema.names, footer.schema.types, strict=True))
            for name in ("start_ns", "duration_ns", "path_id"):
                require(types.get(name) == tables.ZONES.field(name).type, f"`{name}` is missing or has a wrong type")
        return footer

    def _extent(self, table: str, row: int) -> Extent:
        return Extent(*(int(self.array(table, field)[row]) for field in Extent._fields))

    def _read(self, extent: Extent, piece: str) -> bytes:
        return self.file.read(extent, described(piece, self.layer))
