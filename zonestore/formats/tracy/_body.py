# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, operator"
"""A cursor over the body of a capture. Reading past its end raises `EOFError`."""

from collections.abc import Iterable, Iterator
from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int64_t, uint8_t, uint64_t
from cython.cimports.libc.string import memcpy
from cython.cimports.zonestore.native._buffers import Buffer
from cython.cimports.zonestore.native.spans import Span

from zonestore.model.errors import InputError

# Of what is held in memory. Tracy's own strings end at 64 KiB, and this many bytes are 89 million frames.
MOST_STRING_BYTES = cython.declare(int64_t, 128 << 20)
MOST_ARRAY_BYTES = cython.declare(int64_t, 1 << 30)
PIECE_ROWS = 1 << 17
PIECE_BYTES = cython.declare(int64_t, 4 << 20)


class Body:
    def __init__(self, rounds: Iterable[list[Any]], most_bytes: int, most_list_bytes: int) -> None:
        """Each round is a list of blocks, and none of either is empty."""
        self.most_list_bytes = most_list_bytes
        self.rounds, self.spans = iter(rounds), Buffer()
        self.most_bytes = most_bytes
        # How many items `skip` has passed over, by what they are.
        self.skipped = {}  # type: ignore[var-annotated]

    @property
    def position(self) -> int:
        return self.passed - (self.end - self.at)

    def at_end(self) -> bool:
        return self.at == self.end and not self.next_block()

    def next_block(self) -> cython.int:
        """Returns the size of the block, which is 0 past the last one."""
        if not self.spans.size:
            with cython.gil:
                self.next_round()
        if not self.spans.size:
            return 0
        self.spans.size -= cython.sizeof(Span)
        span: Span = cython.cast(cython.pointer[Span], self.spans.data + self.spans.size)[0]
        self.at, self.end = span.at, span.end
        self.passed += span.end - span.at
        return span.end - span.at

    def next_round(self) -> cython.int:
        block: cython.const[uint8_t][::1]
        self.blocks = next(self.rounds, [])
        for block in reversed(self.blocks):
            span: Span = Span(cython.address(block[0]), cython.address(block[0]) + block.shape[0])
            self.spans.append(cython.address(span), cython.sizeof(Span))
        return 0

    def move(self, out: cython.pointer[uint8_t], size: int64_t) -> cython.int:
        """Passes `size` bytes, and copies them unless `out` is null."""
        while size:
            if self.at == self.end and not self.next_block():
                raise EOFError
            step: int64_t = min(size, self.end - self.at)
            if out:
                memcpy(out, self.at, step)
                out += step
            self.at += step
            size -= step
        return 0

    def uint(self, width: cython.int = 8) -> uint64_t:
        value: uint64_t = 0
        self.move(cython.cast(cython.pointer[uint8_t], cython.address(value)), width)
        return value

    def count(self, item_bytes: int64_t, width: cython.int = 8) -> int64_t:
        """The length of a list, if the rest of the file has room for that many items."""
        return self.checked(self.uint(width), item_bytes)

    def checked(self, count: uint64_t, item_bytes: int64_t) -> int64_t:
        if count > cython.cast(uint64_t, (self.most_bytes - self.passed + (self.end - self.at)) // item_bytes):
            raise EOFError
        if count > cython.cast(uint64_t, self.most_list_bytes // item_bytes):
            raise InputError(f"a list of {count} items unpacks to more than a capture of this size can hold")
        return count

    def read(self, size: int64_t) -> bytes:
        """Memory is taken as bytes arrive, never on the word of a count."""
        out: Buffer = Buffer()
        self.append_to(out, size)
        return out.data[:size] if size else b""

    def append_to(self, out: Buffer, size: int64_t) -> cython.void:
        while size:
            step: int64_t = min(size, 1 << 16)
            self.move(out.extend(step), step)
            size -= step

    def array(self, dtype: Any) -> Any:
        """A list of records of one size."""
        size: int64_t = self.count(dtype.itemsize) * dtype.itemsize
        if size > MOST_ARRAY_BYTES:
            raise InputError(f"a list of frames, names or source locations is larger than {MOST_ARRAY_BYTES >> 30} GiB")
        return np.frombuffer(self.read(size), dtype)

    def pieces(self, dtype: Any, count: int) -> Iterator[Any]:
        """This many records of one size, some at a time."""
        out: Buffer = Buffer()
        for first in range(0, count, PIECE_ROWS):
            self.append_to(out, min(count - first, PIECE_ROWS) * dtype.itemsize)
            yield out.take(dtype)

    def lists(self, head: Any, item: Any) -> Iterator[tuple[Any, Any]]:
        """A list of lists, some at a time: their heads, and all their items. A head has the field `count`."""
        left: int64_t = self.count(head.itemsize)
        head_bytes: int64_t = head.itemsize
        item_bytes: int64_t = item.itemsize
        count_at: int64_t = head.fields["count"][1]
        count_bytes: int64_t = head["count"].itemsize
        heads: Buffer = Buffer()
        items: Buffer = Buffer()
        while left:
            self.append_to(heads, head_bytes)
            count: uint64_t = 0
            memcpy(cython.address(count), heads.data + heads.size - head_bytes + count_at, count_bytes)
            if self.checked(count, item_bytes) * item_bytes > MOST_STRING_BYTES:
                raise InputError(f"a string is longer than {MOST_STRING_BYTES >> 20} MiB")
            self.append_to(items, count * item_bytes)
            left -= 1
            if not left or heads.size + items.size >= PIECE_BYTES:
                yield heads.take(head), items.take(item)

    def skip(self, shape: tuple) -> Any:  # type: ignore[type-arg]
        """Passes over a `layout.Shape`. It recurses on the shape, which no file can deepen."""
        for part in shape:
            if isinstance(part, int):
                self.move(cython.NULL, part)
                continue
            item_bytes: int64_t = part.least_bytes
            count: int64_t = self.count(item_bytes, part.width)
            self.move(cython.NULL, part.gap)
            if part.flat:
                self.move(cython.NULL, count * item_bytes)
            else:
                for _ in range(count):
                    self.skip(part.item)
            if part.skipped:
                self.skipped[part.skipped] = self.skipped.get(part.skipped, 0) + count
