"""The compressed container: blocks of 64 KiB, dealt in turn to streams that can be decoded independently."""

import os
from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from itertools import chain, islice, pairwise, zip_longest
from types import SimpleNamespace
from typing import IO, Any, Self

import lz4.block
import numpy as np
import zstandard

from zonestore.formats.source import Source
from zonestore.formats.tracy.layout import BLOCK_BYTES, MAGIC, OLD_MAGICS, Codec
from zonestore.model.errors import InputError
from zonestore.runtime.pool import Strand, Task, results

_SIZE_BYTES = 4
# Neither codec grows a block by as much as 1%.
_LARGEST_PACKED = BLOCK_BYTES + 1024
# A round is the unit of work: this many blocks, shared between the streams. At each turn a stream must bring the 2 MB
# that it refers back to into the cache again, so a quarter of this size takes a fifth longer to decode.
_ROUND_BLOCKS = 256
_ROUNDS_AHEAD = 1
_WRITTEN_STREAMS = 4
_WRITTEN_LEVEL = 1

# Takes the next blocks of a stream, and returns the content of each.
_Decode = Callable[[list[memoryview]], list[Any]]


def _zstd_stream() -> _Decode:
    """A stream is one frame that is flushed after every block and never ended."""
    waiting: list[bytes] = []
    # `decompressobj` would be simpler, but it has no limit on what a damaged block unpacks to.
    source: Any = SimpleNamespace(read=lambda _: waiting.pop(0) if waiting else b"")
    reader = zstandard.ZstdDecompressor().stream_reader(source)

    def decode(blocks: list[memoryview]) -> list[Any]:
        # One call for all, so that this thread seldom needs the GIL.
        waiting.append(b"".join(blocks))
        out = np.empty(len(blocks) * BLOCK_BYTES + 1, np.uint8).data
        size = reader.readinto1(out)
        return [out[at : min(at + BLOCK_BYTES, size)] for at in range(0, size, BLOCK_BYTES)]

    return decode


def _lz4_stream() -> _Decode:
    """A block may refer back into the one before it in its stream."""
    decoded = [b""]

    def decode(blocks: list[memoryview]) -> list[Any]:
        del decoded[:-1]
        for packed in blocks:
            decoded.append(lz4.block.decompress(packed, BLOCK_BYTES, dict=decoded[-1]))
        return decoded[1:]

    return decode


def _decoded(decode: _Decode, blocks: list[memoryview]) -> list[Any]:
    """Nothing, if any of them is damaged."""
    with suppress(lz4.block.LZ4BlockError, zstandard.ZstdError):
        if blocks and len(contents := decode(blocks)) == len(blocks):
            return contents
    return []


class Blocks:
    """The body of a file as lists of blocks. Other threads decode some megabytes ahead of the caller."""

    def __init__(self, file: IO[bytes], source: Source) -> None:
        self._file = file
        self._source = source
        self._codec, self._streams = _read_header(file)
        self._bounds, self._ends_in_damage = _find_blocks(file)
        self._count = len(self._bounds) - 1
        self.most_bytes = self._count * BLOCK_BYTES
        self._decoding = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._decoding.close()

    def __iter__(self) -> Iterator[list[Any]]:
        """A round with damage is decoded again a block at a time, since the blocks before the damage are good."""
        given = 0
        for turns in (max(_ROUND_BLOCKS // self._streams, 1), 1):
            passed = 0
            for blocks in self._rounds(turns):
                if fresh := blocks[max(given - passed, 0) :]:
                    yield fresh
                passed += len(blocks)
            given = max(given, passed)
            if given == self._count:
                break
        else:
            raise InputError(f"the file is damaged: block {given} cannot be decompressed")
        if self._ends_in_damage:
            raise InputError(f"the file is damaged: block {self._count} has an impossible size")

    def _rounds(self, turns: int) -> Iterator[list[Any]]:
        """In a round, each stream has this many turns. It ends early at damage."""
        size = turns * self._streams
        self._decoding.close()
        decoded = self._decoding.enter_context(closing(results(self._tasks(size), _ROUNDS_AHEAD * self._streams)))
        for first in range(0, self._count, size):
            self._source.progress = first / self._count
            count = min(size, self._count - first)
            blocks = list(
                islice(chain.from_iterable(zip_longest(*islice(decoded, self._streams), fillvalue=b"")), count)
            )
            least_bytes = [BLOCK_BYTES] * (count - 1) + [1 if first + count == self._count else BLOCK_BYTES]
            sound = [*(len(block) >= least for block, least in zip(blocks, least_bytes, strict=False)), False].index(
                False
            )
            if sound == count or turns == 1:
                yield blocks[:sound]
            if sound < count:
                return

    def _tasks(self, size: int) -> Iterator[Task[list[Any]]]:
        """For each round of this many blocks, a task for each stream."""
        new_stream = _zstd_stream if self._codec == Codec.ZSTD else _lz4_stream
        streams = [(Strand(), new_stream()) for _ in range(self._streams)]
        for first in range(0, self._count, size):
            bounds = self._bounds[first : first + size + 1]
            offset = self._file.seek(bounds[0])
            data = memoryview(self._file.read(bounds[-1] - offset))
            blocks = [data[at - offset + _SIZE_BYTES : end - offset] for at, end in pairwise(bounds)]
            for stream, (strand, decode) in enumerate(streams):
                yield strand.submit(_decoded, decode, blocks[stream :: self._streams])


def _read_header(file: IO[bytes]) -> tuple[Codec, int]:
    magic = file.read(len(MAGIC))
    if magic in OLD_MAGICS:
        return OLD_MAGICS[magic], 1
    if len(header := file.read(2)) < 2:
        raise EOFError
    codec, streams = header
    if codec not in tuple(Codec) or not streams:
        raise InputError(
            f"the file is damaged or from an unknown Tracy version: it names codec {codec} and {streams} streams"
        )
    return Codec(codec), streams


def _find_blocks(file: IO[bytes]) -> tuple["array[int]", bool]:
    """Where each whole block begins and the last one ends, and whether an impossible block size follows."""
    bounds, end = array("q", [file.tell()]), file.seek(0, os.SEEK_END)
    while (at := file.seek(bounds[-1]) + _SIZE_BYTES) <= end:
        size = int.from_bytes(file.read(_SIZE_BYTES), "little")
        if not 0 < size <= _LARGEST_PACKED or at + size > end:
            return bounds, not 0 < size <= _LARGEST_PACKED
        bounds.append(at + size)
    return bounds, False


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
