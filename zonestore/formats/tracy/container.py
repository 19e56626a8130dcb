"""The compressed container: blocks of 64 KiB, dealt in turn to streams that can be decoded independently."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import chain, islice, zip_longest
from types import SimpleNamespace
from typing import IO, Any, Self

import lz4.block
import zstandard

from zonestore.formats.source import Source
from zonestore.formats.tracy.layout import BLOCK_BYTES, MAGIC, OLD_MAGICS, Codec
from zonestore.model.errors import InputError
from zonestore.runtime.pool import Strand, Task, results

_SIZE_BYTES = 4
# Neither codec grows a block by as much as 1%.
_LARGEST_PACKED = BLOCK_BYTES + 1024
# A round is the unit of work: this many blocks, shared between the streams.
_ROUND_BLOCKS = 64
_ROUNDS_AHEAD = 3
_WRITTEN_STREAMS = 4
_WRITTEN_LEVEL = 1

_Decode = Callable[[bytes], bytes]


def _zstd_stream() -> _Decode:
    """A stream is one frame that is flushed after every block and never ended."""
    waiting: list[bytes] = []
    # `decompressobj` would be simpler, but it has no limit on what a damaged block unpacks to.
    source: Any = SimpleNamespace(read=lambda _: waiting.pop(0) if waiting else b"")
    reader = zstandard.ZstdDecompressor().stream_reader(source)

    def decode(packed: bytes) -> bytes:
        waiting.append(packed)
        return reader.read1(BLOCK_BYTES + 1)

    return decode


def _lz4_stream() -> _Decode:
    """A block may refer back into the one before it in its stream."""
    previous = b""

    def decode(packed: bytes) -> bytes:
        nonlocal previous
        previous = lz4.block.decompress(packed, BLOCK_BYTES, dict=previous)
        return previous

    return decode


def _decoded(decode: _Decode, blocks: list[bytes]) -> list[bytes]:
    """Stops at a block that cannot be decoded, since those before it are still good."""
    done = []
    for packed in blocks:
        try:
            done.append(decode(packed))
        except (lz4.block.LZ4BlockError, zstandard.ZstdError):
            break
    return done


class Blocks:
    """The body of a file, a block at a time. Other threads decode a few megabytes ahead of the caller."""

    def __init__(self, file: IO[bytes], source: Source) -> None:
        self._file = file
        self._source = source
        codec, streams = _read_header(file)
        self._streams = [(Strand(), _zstd_stream() if codec == Codec.ZSTD else _lz4_stream()) for _ in range(streams)]
        self._round_blocks = streams * max(_ROUND_BLOCKS // streams, 1)
        self._decoded = results(self._tasks(), _ROUNDS_AHEAD * streams)
        first = file.tell()
        self._count, self._ends_in_damage = _count_blocks(file)
        file.seek(first)
        self.most_bytes = self._count * BLOCK_BYTES

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._decoded.close()

    def __iter__(self) -> Iterator[bytes]:
        streams = len(self._streams)
        for first in range(0, self._count, self._round_blocks):
            decoded = list(islice(self._decoded, streams))
            self._source.progress = first / self._count
            for number in range(first, min(first + self._round_blocks, self._count)):
                turn, stream = divmod(number - first, streams)
                block = decoded[stream][turn] if turn < len(decoded[stream]) else b""
                if not (1 if number == self._count - 1 else BLOCK_BYTES) <= len(block) <= BLOCK_BYTES:
                    raise InputError(f"the file is damaged: block {number} cannot be decompressed")
                yield block
        if self._ends_in_damage:
            raise InputError(f"the file is damaged: block {self._count} has an impossible size")

    def _tasks(self) -> Iterator[Task[list[bytes]]]:
        """For each round, a task for each stream."""
        for first in range(0, self._count, self._round_blocks):
            count = min(self._round_blocks, self._count - first)
            blocks = [self._file.read(int.from_bytes(self._file.read(_SIZE_BYTES), "little")) for _ in range(count)]
            for stream, (strand, decode) in enumerate(self._streams):
                yield strand.submit(_decoded, decode, blocks[stream :: len(self._streams)])


def _read_header(file: IO[bytes]) -> tuple[Codec, int]:
    magic = file.read(len(MAGIC))
    if magic in OLD_MAGICS:
        return OLD_MAGICS[magic], 1
    if len(header := file.read(2)) < 2:
        raise EOFError
    codec, streams = header
    if codec not in tuple(Codec) or not streams:
        raise InputError(f"the file is damaged or of an unknown Tracy: it names codec {codec} and {streams} streams")
    return Codec(codec), streams


def _count_blocks(file: IO[bytes]) -> tuple[int, bool]:
    """Returns how many whole blocks follow, and whether an impossible block size comes after them."""
    at, end = file.tell(), file.seek(0, os.SEEK_END)
    count = 0
    while at + _SIZE_BYTES <= end:
        file.seek(at)
        size = int.from_bytes(file.read(_SIZE_BYTES), "little")
        if not 0 < size <= _LARGEST_PACKED:
            return count, True
        at += _SIZE_BYTES + size
        count += at <= end
    return count, False


def write_blocks(file: IO[bytes], body: Iterable[Any]) -> None:
    """Writes the current container. Other threads compress while the caller produces the pieces of the body."""
    file.write(MAGIC + bytes([Codec.ZSTD, _WRITTEN_STREAMS]))
    streams = [(Strand(), zstandard.ZstdCompressor(_WRITTEN_LEVEL).compressobj()) for _ in range(_WRITTEN_STREAMS)]

    def tasks() -> Iterator[Task[list[bytes]]]:
        for data in _in_rounds(body):
            blocks = [data[at : at + BLOCK_BYTES] for at in range(0, len(data), BLOCK_BYTES)]
            for stream, (strand, encoder) in enumerate(streams):
                yield strand.submit(_encoded, encoder, blocks[stream::_WRITTEN_STREAMS])

    with closing(results(tasks(), _ROUNDS_AHEAD * _WRITTEN_STREAMS)) as encoded:
        while one_round := list(islice(encoded, _WRITTEN_STREAMS)):
            file.write(b"".join(chain.from_iterable(zip_longest(*one_round, fillvalue=b""))))


def _in_rounds(body: Iterable[Any]) -> Iterator[memoryview]:
    size = _ROUND_BLOCKS * BLOCK_BYTES
    pending = bytearray()
    for piece in body:
        pending += memoryview(piece)
        while len(pending) >= size:
            yield memoryview(pending)[:size]
            pending = pending[size:]
    yield memoryview(pending)


def _encoded(encoder: Any, blocks: list[memoryview]) -> list[bytes]:
    packed = (encoder.compress(block) + encoder.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK) for block in blocks)
    return [len(block).to_bytes(_SIZE_BYTES, "little") + block for block in packed]
