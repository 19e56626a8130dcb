"""Makes CSV of rows that were written without quotes, although their text may hold separators, quotes and line ends."""

import re
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.csv.header import Header
from zonestore.formats.csv.reader import check_row_size
from zonestore.native.arrays import Ints, Mask, to_numpy

_BYTES = pa.large_binary()
_SEARCHED_FIRST = 1 << 14


class Quoter:
    """The numbers between the texts show where each text ends. Rows that are CSV already stay as they are.

    `texts` has a pattern for each position that holds text, in which `{field}` is any text without a separator.
    Text in the last field can go on in further lines.
    """

    def __init__(self, header: Header, texts: Mapping[int, str]) -> None:
        self._separator = header.separator.encode()
        self._count = len(header.titles)
        self._texts = texts
        self._ends_in_text = self._count - 1 in texts
        separator = rf"\x{ord(header.separator):02x}"
        field, quoted = rf"[^{separator}\n]*", r' *"(?:[^"]|"")*"'

        def row(patterns: Mapping[int, str], number: str) -> str:
            *fields, last = (f"(?P<f{at}>{patterns.get(at, number)})" for at in range(self._count))
            # An editor drops a last field that is empty.
            ending = f"(?:{separator}{last})" + "?" * self._ends_in_text
            return f"(?s)^{separator.join(fields)}{ending}$".replace("{field}", field)

        no_number = rf"(?:{field}[^\d\s{separator}]{field})?"
        loose = {at: no_number if "{field}" in pattern else pattern for at, pattern in texts.items()}
        self._readings = row(texts, r"-?\d*"), row(loose, r"[-\d. ]*")
        titles = separator.join(rf'[ "]*{re.escape(title)}"?' for title in header.titles)
        self._starts_row = row(loose, rf'"[^"]*"|[^A-DF-Za-df-z{separator}]*') + f"|{titles}$"
        cell = rf'(?:{quoted}|(?:[^"{separator}\n]{field})?)'
        self._is_csv = rf"^{cell}(?:{separator}{cell}){{{self._count - 1}}}$"

    def whole_rows(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        """Takes blocks of whole lines, and keeps the lines of a row together."""
        rest = b""
        for block in blocks:
            text = rest + _with_line_feeds(block)
            end = self._start_of_last_row(text) if self._ends_in_text else len(text)
            check_row_size(len(rest := text[end:]))
            yield text[:end]
        yield rest

    def quoted(self, block: bytes) -> bytes:
        if not block or self._is_plain(block):
            return block
        rows = self._rows(_lines(block))
        left = pc.invert(pc.match_substring_regex(rows, self._is_csv))
        for reading in self._readings:
            repaired = self._joined(pc.extract_regex(own := rows.filter(left), reading))
            rows = pc.replace_with_mask(rows, left, pc.coalesce(repaired, own))
            left = pc.replace_with_mask(left, left, repaired.is_null())
        return _runs(rows, np.array([0]))[0].as_py() + b"\n"

    def _start_of_last_row(self, text: bytes) -> int:
        for first in (text.rfind(b"\n", 0, max(len(text) - _SEARCHED_FIRST, 0)) + 1, 0):
            if len(starts := np.flatnonzero(self._starting(lines := _lines(text[first:])))):
                return first + int((to_numpy(pc.binary_length(lines[: starts[-1]])) + 1).sum())
        return len(text)

    def _is_plain(self, block: bytes) -> bool:
        """A quick test: each line has a row's separators, and digits before just those that follow a number."""
        characters = np.frombuffer(block, np.uint8)
        ends = np.flatnonzero((characters == ord(self._separator)) | (characters == ord("\n")))
        if b'"' in block or len(ends) % self._count or not block.endswith(b"\n"):
            return False
        is_last = np.arange(self._count) == self._count - 1
        last = characters.take(ends - 1).reshape(-1, self._count)[:, 1:-1]
        is_number = np.array([at not in self._texts for at in range(1, self._count - 1)])
        fitting = ((last - ord("0") < 10) == is_number) | (last == ord(self._separator))
        return bool(fitting.all() and ((characters.take(ends) == ord("\n")).reshape(-1, self._count) == is_last).all())

    def _starting(self, lines: pa.Array) -> Mask:
        return to_numpy(pc.match_substring_regex(lines, self._starts_row))

    def _rows(self, lines: pa.Array) -> pa.Array:
        """A line that starts no row goes on with the text of the row above, if that has any."""
        if not self._ends_in_text or (starting := self._starting(lines)).all():
            return lines
        above = np.maximum.accumulate(np.where(starting, np.arange(len(lines)), 0))
        has_text = starting & ~to_numpy(pc.ends_with(lines, self._separator))
        return pc.replace_substring_regex(_runs(lines, np.flatnonzero(starting | ~has_text[above])), r"\n+$", "")

    def _joined(self, fields: pa.StructArray) -> pa.Array:
        quote, nothing, separator = (pa.scalar(text, _BYTES) for text in (b'"', b"", self._separator))
        cells = fields.flatten()
        for at in self._texts:
            quoted = pc.binary_join_element_wise(quote, pc.replace_substring(cells[at], '"', '""'), quote, nothing)
            cells[at] = pc.if_else(pc.equal(cells[at], nothing), nothing, quoted)
        return pc.binary_join_element_wise(*cells, separator)


def _with_line_feeds(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def _lines(block: bytes) -> pa.Array:
    return pc.split_pattern(pa.array([block.removesuffix(b"\n")], _BYTES), "\n").flatten()


def _runs(lines: pa.Array, firsts: Ints) -> pa.Array:
    """Joins the lines from each of the `firsts` up to the next."""
    runs = pa.LargeListArray.from_arrays(np.append(firsts, len(lines)), lines)
    return pc.binary_join(runs, pa.scalar(b"\n", _BYTES))
