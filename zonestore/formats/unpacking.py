"""Unpacks gzip, zlib, zstd, xz and bzip2 in bounded memory, a chunk at a time.

After the last bytes before a cut, each function raises `EOFError`. The libraries' own streams either do not notice a
cut, or lose the bytes before it. An empty chunk follows each frame or member, so that a caller can limit the work
that a run of empty ones causes.
"""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from typing import IO

import zstandard
from isal import isal_zlib

from zonestore.model.errors import InputError

# What damage raises.
ERRORS: tuple[type[Exception], ...] = (isal_zlib.error, zstandard.ZstdError)  # type: ignore[assignment]
SUFFIXES = ".gz", ".zst", ".xz", ".bz2"
GZIP_MAGIC = b"\x1f\x8b"
# A file starts with a frame of data or, as pzstd writes it, with one of the sixteen kinds of skippable frame.
ZSTD_MAGICS = (zstandard.FRAME_HEADER, *((0x184D2A50 + kind).to_bytes(4, "little") for kind in range(16)))
XZ_MAGIC = b"\xfd7zX"
# The last byte is the size of a block.
BZIP2_MAGICS = tuple(b"BZh%d" % level for level in range(1, 10))
_READ_BYTES = 1 << 17
_CHUNK_BYTES = 1 << 20
_GZIP_OR_ZLIB = isal_zlib.MAX_WBITS | 32
# The decoder returns all that its input holds, and four bytes can hold 128 KiB. So one call returns up to 32 MiB.
_FED_BYTES = 1 << 10


def zstd_chunks(file: IO[bytes]) -> Iterator[bytes]:
    decompressor = zstandard.ZstdDecompressor()
    frame = None
    while packed := memoryview(file.read(_READ_BYTES)):
        for first in range(0, len(packed), _FED_BYTES):
            fed: bytes | memoryview = packed[first : first + _FED_BYTES]
            while fed:
                frame = frame or decompressor.decompressobj()
                if chunk := frame.decompress(fed):
                    yield chunk
                fed = frame.unused_data
                if frame.eof:
                    frame = None
                    yield b""
    if frame:
        raise EOFError


def standard_chunks(module: str, file: IO[bytes]) -> Iterator[bytes]:
    """For the module `lzma` or `bz2`, which few commands need."""
    codec = import_module(module)
    try:
        with codec.open(file) as content:
            yield from iter(partial(content.read1, _CHUNK_BYTES), b"")
    except getattr(codec, "LZMAError", OSError) as error:
        if getattr(error, "errno", None):
            raise
        raise InputError(f"the compressed data is damaged: {error}") from error


def inflated_chunks(file: IO[bytes]) -> Iterator[bytes]:
    """For gzip or zlib. Zeros may pad a member, as on a tape, and a script may have added a line break."""
    fed = first_byte = b""
    while fed := fed or file.read(_READ_BYTES):
        if not (fed := fed.lstrip(b"\0\r\n")):
            continue
        first_byte = first_byte or fed[:1]
        if fed[:1] != first_byte:
            raise isal_zlib.error("other bytes follow its end")  # type: ignore[operator]
        inflater = isal_zlib.decompressobj(_GZIP_OR_ZLIB)
        while not inflater.eof:
            chunk = inflater.decompress(fed, _CHUNK_BYTES)
            fed = inflater.unconsumed_tail
            if chunk:
                yield chunk
            elif not (inflater.eof or (fed := fed or file.read(_READ_BYTES))):
                raise EOFError
        fed = inflater.unused_data
        yield b""
