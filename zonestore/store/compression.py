"""zstd for the pieces of a file, on any thread."""

import threading
from contextlib import suppress
from typing import Any

import zstandard


class _Compressors(threading.local):
    """Each keeps its tables from one piece to the next."""

    def __init__(self) -> None:
        self.for_numbers, self.for_texts = zstandard.ZstdCompressor(1), zstandard.ZstdCompressor(3)
        self.back = zstandard.ZstdDecompressor()


_own = _Compressors()


def compressed(data: Any, *, is_text: bool = False) -> bytes:
    return (_own.for_texts if is_text else _own.for_numbers).compress(data)


def unpacking(frames: bytes) -> zstandard.ZstdDecompressionReader:
    """A reader of any number of frames. The thread must be done with it before it decompresses anything else."""
    return _own.back.stream_reader(frames, read_across_frames=True)


def decompressed(frame: Any, size: int) -> bytes:
    """Raises `ValueError` unless the frame states this size, and has it."""
    with suppress(zstandard.ZstdError):
        if zstandard.frame_content_size(frame) == size:
            return _own.back.decompress(frame, allow_extra_data=False)
    raise ValueError("it is not the zstd frame that was expected")
