"""Turns rocprofv3's lines into valid CSV. It puts a message in quotes, but does not escape the quotes within it."""

import re
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.csv.header import Header
from zonestore.formats.csv.reader import check_row_size

_MAX_ROW_LINES = 100
# The columns whose text comes from the user.
_FREE_TEXT = ("function", "kernel_name")


class QuoteRepair:
    """`drop` is called with each run of lines that make no row, and with the number of the first one."""

    def __init__(self, header: Header, drop: Callable[[list[bytes], int], None]) -> None:
        self._drop = drop
        self._lines_read = header.line
        # Lines that are no row yet. A message may hold line breaks, so a later line may complete them.
        self.pending: list[bytes] = []
        separator = rb"\x%02x" % ord(header.separator)
        field = rb'(?:"(?:[^"\n]|"")*"|[^"\n%s]*)' % separator
        row = rb"%s(?:%s%s){%d}" % (field, separator, field, len(header.titles) - 1)
        self._valid_block = (rb"\A(?:(?:%s)?\n)*\z" % row).decode()
        self._valid_row = re.compile(row)
        before = next((at for at, name in enumerate(header.titles) if name in _FREE_TEXT), 0)
        plain = rb'(?:"[^"\n]*"|[^"\n%s]*)' % separator
        after = len(header.titles) - before - 1
        self._unescaped_row = re.compile(
            rb'((?:%s%s){%d} *)"(.*)"((?:%s%s){%d})' % (plain, separator, before, separator, plain, after), re.DOTALL
        )

    def repaired(self, lines: bytes) -> bytes:
        """The rows that these whole lines complete."""
        if b"\r" in lines:
            lines = lines.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        as_column = pa.array([lines], pa.large_binary())
        if not self.pending and pc.match_substring_regex(as_column, self._valid_block)[0].as_py():
            self._lines_read += lines.count(b"\n")
            return lines
        rows = b"".join(map(self._add_line, lines.split(b"\n")[:-1]))
        check_row_size(sum(map(len, self.pending)))
        return rows

    def drop_pending(self) -> None:
        if self.pending:
            self._drop(self.pending, self._lines_read - len(self.pending) + 1)
            self.pending = []

    def _add_line(self, line: bytes) -> bytes:
        row = line if self._valid_row.fullmatch(line) else self._escaped(line)
        may_end_row = row is None and b'"' in line and 0 < len(self.pending) < _MAX_ROW_LINES
        if may_end_row and (row := self._escaped(b"\n".join([*self.pending, line]))):
            check_row_size(sum(map(len, self.pending)) + len(line))
            self.pending.clear()
        if row is not None:
            self.drop_pending()
        elif self.pending or line.strip():
            self.pending.append(line)
        self._lines_read += 1
        return b"" if row is None else row + b"\n"

    def _escaped(self, row: bytes) -> bytes | None:
        match = self._unescaped_row.fullmatch(row)
        return match and b'%s"%s"%s' % (match[1].rstrip(b" "), match[2].replace(b'"', b'""'), match[3])


def ends_in_row(header: Header, lines: list[bytes]) -> bool:
    """Whether the last of these lines is a row or completes one."""
    trial = QuoteRepair(header, drop=lambda *_: None)
    trial.repaired(b"\n".join([*lines, b""]))
    return not trial.pending
