"""Unpacks zstd frames in bounded memory, and notices when the last one is cut short."""

import io
from collections.abc import Iterator
from typing import IO, Any

import zstandard

# A file starts with a frame of data or, as pzstd writes it, with one of the sixteen kinds of skippable frame.
MAGICS = (zstandard.FRAME_HEADER, *((0x184D2A50 + kind).to_bytes(4, "little") for kind in range(16)))
_READ_BYTES = 1 << 17
# The decoder returns all that its input holds, and four bytes can hold 128 KiB. So one call returns up to 32 MiB.
_FED_BYTES = 1 << 10


def unpacked_chunks(file: IO[bytes]) -> Iterator[bytes]:
    """The content of all frames. After the last bytes before a cut, it raises `EOFError`.

    An empty chunk follows each frame, so that a caller can limit the work that a run of empty frames causes.
    This uses `decompressobj` because `stream_reader` does not tell a cut from the end of a frame.
    """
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


class ZstdReader(io.BufferedIOBase):
    """The content of a zstd file as a stream. Like `gzip.GzipFile`, it raises `EOFError` at a cut."""

    def __init__(self, file: IO[bytes]) -> None:
        self._chunks = filter(None, unpacked_chunks(file))
        self._chunk = io.BytesIO()

    def read1(self, size: Any = -1) -> bytes:
        if data := self._chunk.read(size):
            return data
        self._chunk = io.BytesIO(next(self._chunks, b""))
        return self._chunk.read(size)
