"""The directory, which lies just before the Parquet footer and locates everything else.

It is found from the end of the file without parsing the footer, so a query that the indexes answer takes the
same time however many row groups there are.
"""

import json
import struct
from collections.abc import Sequence
from operator import index
from typing import Any, NamedTuple, Protocol

from isal.isal_zlib import crc32

from zonestore.model.errors import DamagedFileError
from zonestore.model.layers import LAYERS, ZONES
from zonestore.model.times import EARLIEST, LATEST
from zonestore.store import versions

PARQUET_MAGIC = b"PAR1"
# In the footer's key-value metadata, for other tools.
VERSION_KEY = "zonestore.version"

_MAGIC = b"ZONE"
PARQUET_TAIL = struct.Struct("<I4s")  # footer length, magic
_SIZES = struct.Struct("<II")  # directory length, format version
_SEAL = struct.Struct("<I4s")  # checksum of the directory and the sizes, magic


class RandomAccess(Protocol):
    """A file that several threads can read at once."""

    @property
    def closed(self) -> bool: ...

    def size(self) -> int: ...

    def read_at(self, length: int, offset: int, /) -> bytes: ...


class Extent(NamedTuple):
    """A checksummed range of the file."""

    offset: int
    length: int
    crc32: int


class Segment(NamedTuple):
    """Where a layer's side tables and its Parquet footer lie. Its table `groups` locates the rest."""

    tables: dict[str, Extent]
    footer: Extent


class Facts(NamedTuple):
    """What the directory says of the whole trace."""

    format: str
    origin_ns: int
    converted_from: str | None = None
    never_kept: Sequence[str] = ()


class Directory(NamedTuple):
    facts: Facts
    # Those of the zones, and of the whole trace.
    tables: dict[str, Extent]
    footer_crc32: int
    # The other layers.
    segments: dict[str, Segment]

    @classmethod
    def decode(cls, text: bytes) -> "Directory":
        fields = json.loads(text)
        tables, footer_crc32 = _extents(fields.pop("tables")), index(fields.pop("footer_crc32"))
        segments = {
            layer: Segment(_extents(own["tables"]), _extent(own["footer"]))
            for layer, own in fields.pop("segments", {}).items()
        }
        facts = Facts(**fields)
        if not {*segments, *facts.never_kept} <= LAYERS.keys() - {ZONES}:
            raise ValueError("it has an unknown layer")
        has_texts = isinstance(facts.format, str) and isinstance(facts.converted_from, str | None)
        if not has_texts or not EARLIEST < index(facts.origin_ns) < LATEST:
            raise ValueError("it has an invalid format name, stamp or origin")
        return cls(facts, tables, footer_crc32, segments)

    def encode(self) -> bytes:
        segments = {layer: segment._asdict() for layer, segment in self.segments.items()}
        fields = self.facts._asdict() | {"tables": self.tables, "footer_crc32": self.footer_crc32, "segments": segments}
        text = json.dumps(fields, separators=(",", ":")).encode()
        sealed = text + _SIZES.pack(len(text), versions.FORMAT_VERSION)
        return sealed + _SEAL.pack(crc32(sealed), _MAGIC)


def _extent(stated: Any) -> Extent:
    return Extent(*map(index, stated))


def _extents(stated: Any) -> dict[str, Extent]:
    return {table: _extent(extent) for table, extent in stated.items()}


class Tail(NamedTuple):
    """The end of a file, from the directory on."""

    offset: int
    directory: Directory
    version: int
    # The directory's checksum. It covers all other checksums, so it tells this file from any other.
    seal: int
    footer: Extent


def find_footer(file: RandomAccess) -> int | None:
    """The offset of the Parquet footer, if a directory lies before it."""
    tail = file.size() - PARQUET_TAIL.size
    if tail < 0 or len(fields := file.read_at(PARQUET_TAIL.size, tail)) < PARQUET_TAIL.size:
        return None
    length, magic = PARQUET_TAIL.unpack(fields)
    footer = tail - length
    if magic != PARQUET_MAGIC or footer < _SIZES.size + _SEAL.size:
        return None
    return footer if file.read_at(len(_MAGIC), footer - len(_MAGIC)) == _MAGIC else None


def is_store(file: RandomAccess) -> bool:
    """Whether a file that starts like Parquet is ours. One that is cut short is taken to be."""
    tail = file.read_at(len(PARQUET_MAGIC), file.size() - len(PARQUET_MAGIC))
    return tail != PARQUET_MAGIC or find_footer(file) is not None


def read_tail(file: RandomAccess, name: str) -> Tail:
    footer = find_footer(file)
    if footer is None:
        raise DamagedFileError(f"{name}: the file is cut short, or its end is damaged")
    end = footer - _SIZES.size - _SEAL.size
    fixed = file.read_at(_SIZES.size + _SEAL.size, end).ljust(_SIZES.size + _SEAL.size, b"\0")
    length, version = _SIZES.unpack_from(fixed)
    seal, _ = _SEAL.unpack_from(fixed, _SIZES.size)
    text = file.read_at(length, end - length) if length <= end else b""
    if crc32(text + fixed[: _SIZES.size]) != seal:
        raise DamagedFileError(f"{name}: the directory, which ends at byte {end}, fails its checksum")
    versions.check_readable(version, name)
    try:
        directory = Directory.decode(text)
    except (ValueError, TypeError, AttributeError, KeyError, RecursionError) as error:
        raise DamagedFileError(f"{name}: the file is damaged: the directory is not valid: {error}") from error
    return Tail(end - length, directory, version, seal, Extent(footer, file.size() - footer, directory.footer_crc32))
