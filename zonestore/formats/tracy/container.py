"""The compressed container: blocks of 64 KiB, dealt in turn to streams that can be decoded independently."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain, islice, zip_longest
from typing import IO, Any, Self

import lz4.block

from zonestore.formats.source import Source, zstd
from zonestore.formats.tracy.layout import BLOCK_BYTES, MAGIC, OLD_MAGICS, Codec
from zonestore.model.errors import InputError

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
    decoder = zstd.ZstdDecompressor()
    return lambda packed: decoder.decompress(packed, BLOCK_BYTES + 1)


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
        except (lz4.block.LZ4BlockError, zstd.ZstdError, EOFError):
            break
    return done


class Blocks:
    """The body of a file, a block at a time. Other threads decode a few megabytes ahead of the caller."""

    def __init__(self, file: IO[bytes], source: Source) -> None:
        self._file = file
        self._source = source
        codec, streams = _read_header(file)
        self._decoders = [_zstd_stream() if codec == Codec.ZSTD else _lz4_stream() for _ in range(streams)]
        # A stream always goes to the same thread, which keeps its blocks in order.
        self._threads = [ThreadPoolExecutor(1, "zonestore-decode") for _ in range(min(streams, os.cpu_count() or 1))]
        first = file.tell()
        self._count, self._ends_in_damage = _count_blocks(file)
        file.seek(first)
        self.most_bytes = self._count * BLOCK_BYTES

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for thread in self._threads:
            thread.shutdown(cancel_futures=True)

    def __iter__(self) -> Iterator[bytes]:
        streams = len(self._decoders)
        round_blocks = streams * max(_ROUND_BLOCKS // streams, 1)
        firsts = range(0, self._count, round_blocks)
        rounds = (self._start_round(min(round_blocks, self._count - first)) for first in firsts)
        ahead = deque(islice(rounds, _ROUNDS_AHEAD))
        for first in firsts:
            decoded = [stream.result() for stream in ahead.popleft()]
            ahead.extend(islice(rounds, 1))
            self._source.progress = first / self._count
            for number in range(first, min(first + round_blocks, self._count)):
                turn, stream = divmod(number - first, streams)
                block = decoded[stream][turn] if turn < len(decoded[stream]) else b""
                if not (1 if number == self._count - 1 else BLOCK_BYTES) <= len(block) <= BLOCK_BYTES:
                    raise InputError(f"the file is damaged: block {number} cannot be decompressed")
                yield block
        if self._ends_in_damage:
            raise InputError(f"the file is damaged: block {self._count} has an impossible size")

    def _start_round(self, count: int) -> list[Future[list[bytes]]]:
        blocks = [self._file.read(int.from_bytes(self._file.read(_SIZE_BYTES), "little")) for _ in range(count)]
        return [
            self._threads[stream % len(self._threads)].submit(_decoded, decode, blocks[stream :: len(self._decoders)])
            for stream, decode in enumerate(self._decoders)
        ]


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
    """How many whole blocks follow, and whether they end at damage rather than at the file's end or a cut."""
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
    encoders = [zstd.ZstdCompressor(_WRITTEN_LEVEL) for _ in range(_WRITTEN_STREAMS)]
    ahead: deque[list[Future[list[bytes]]]] = deque()

    def write_until(rounds: int) -> None:
        while len(ahead) > rounds:
            turns = zip_longest(*(stream.result() for stream in ahead.popleft()), fillvalue=b"")
            file.write(b"".join(chain.from_iterable(turns)))

    with ExitStack() as cleanup:
        threads = [cleanup.enter_context(ThreadPoolExecutor(1, "zonestore-encode")) for _ in encoders]
        for data in _in_rounds(body):
            blocks = [data[at : at + BLOCK_BYTES] for at in range(0, len(data), BLOCK_BYTES)]
            ahead.append(
                [
                    thread.submit(_encoded, encoders[stream], blocks[stream::_WRITTEN_STREAMS])
                    for stream, thread in enumerate(threads)
                ]
            )
            write_until(_ROUNDS_AHEAD)
        write_until(0)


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
    packed = (encoder.compress(block, encoder.FLUSH_BLOCK) for block in blocks)
    return [len(block).to_bytes(_SIZE_BYTES, "little") + block for block in packed]
