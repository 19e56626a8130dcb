"""Walks a JSON document of any size: its outer levels key by key, its long arrays as tables."""

import codecs
import re
from collections.abc import Iterator
from typing import IO

import pyarrow as pa

from zonestore.formats.json_lines import table_of
from zonestore.model.errors import InputError
from zonestore.native._json import LineCutter

BLOCK_BYTES = 8 << 20
MAX_RECORD_BYTES = 64 << 20
MAX_DEPTH = 100

_NOT_SPACE = re.compile(rb"\S")
# A string, or any other scalar with the byte after it in sight.
_SCALAR = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"|[^\s",:\]}]++(?=.)', re.DOTALL)


class JsonStream:
    """Each method reads the value that comes next. All raise `EOFError` where the text ends early."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._text = bytearray(file.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8))
        self._at = 0
        self._bytes_dropped = 0

    @property
    def position(self) -> str:
        return f"byte {self._bytes_dropped + self._at}"

    def at_end(self) -> bool:
        try:
            self._peek()
        except EOFError:
            return True
        return False

    def members(self) -> Iterator[str]:
        """The keys of an object. The caller reads or skips each one's value."""
        for _ in self._items(b"{", b"}"):
            key = self.scalar()
            self._expect(b":")
            yield key.strip('"')

    def elements(self) -> Iterator[None]:
        """Stops before each element of an array, which the caller reads or skips."""
        return self._items(b"[", b"]")

    def scalar(self) -> str:
        """As it is spelled."""
        if self._peek() in b",:]}":
            raise self._invalid("a value")
        while not (match := _SCALAR.match(self._text, self._at)):
            self._read_more()
        self._check_size(match.end())
        self._at = match.end()
        return match[0].decode(errors="replace")

    def skip(self) -> int:
        """Passes over any value, and returns its length if it is an array."""
        opening = self._peek()
        if opening not in b"[{":
            self.scalar()
            return 0
        self._at += 1
        is_filled = opening == b"[" and self._peek() != b"]"
        cutter = LineCutter()
        while (end := cutter.scan(self._text, self._at)) == len(self._text):
            self._at = end
            self._read_more()
        self._at = end + 1
        return cutter.commas + 1 if is_filled else 0

    def records(self, schema: pa.Schema) -> Iterator[pa.Table]:
        """The objects of an array, with the members that the schema names."""
        if not self._enter(b"["):
            return
        cutter, scanned = LineCutter(), self._at
        while True:
            end = cutter.scan(self._text, scanned)
            if cutter.deepest > MAX_DEPTH:
                raise InputError(f"a record after {self.position} is nested more than {MAX_DEPTH} deep")
            is_closed = end < len(self._text)
            if (whole := end if is_closed else self._text.rfind(b"\n", self._at)) >= self._at:
                # Only the first record can have begun in an earlier block.
                self._check_size(first if (first := self._text.find(b"\n", self._at, whole)) >= 0 else whole)
                yield from self._parse(whole, schema)
                self._at = whole + 1
            if is_closed:
                return
            scanned = end - self._at
            self._read_more()

    def _parse(self, end: int, schema: pa.Schema) -> Iterator[pa.Table]:
        if not _NOT_SPACE.search(self._text, self._at, end):
            return
        try:
            table = table_of(self._text[self._at : end], schema)
        except (ValueError, TypeError, OverflowError) as error:
            raise InputError(f"the records after {self.position} are damaged: {error}") from error
        while any(pa.types.is_struct(type) for type in table.schema.types):
            table = table.flatten()
        yield table.combine_chunks()

    def _items(self, opening: bytes, closing: bytes) -> Iterator[None]:
        if not self._enter(opening):
            return
        while self._peek() != closing:
            yield
            if self._peek() != closing:
                self._expect(b",")
        self._at += 1

    def _enter(self, opening: bytes) -> bool:
        """False for `null`."""
        if self._peek() == b"n" and self.scalar() == "null":
            return False
        self._expect(opening)
        return True

    def _expect(self, sign: bytes) -> None:
        if self._peek() != sign:
            raise self._invalid(f"`{sign.decode()}`")
        self._at += 1

    def _invalid(self, expected: str) -> InputError:
        return InputError(f"the JSON is not as rocprofv3 writes it: expected {expected} at {self.position}")

    def _peek(self) -> bytes:
        while not (match := _NOT_SPACE.search(self._text, self._at)):
            self._at = len(self._text)
            self._read_more()
        self._at = match.start()
        return bytes(match[0])

    def _check_size(self, end: int) -> None:
        if end - self._at > MAX_RECORD_BYTES:
            raise InputError(f"the value at {self.position} is larger than {MAX_RECORD_BYTES >> 20} MiB")

    def _read_more(self) -> None:
        self._check_size(len(self._text))
        if not (block := self._file.read(BLOCK_BYTES)):
            raise EOFError
        self._bytes_dropped += self._at
        self._text, self._at = self._text[self._at :] + block, 0
