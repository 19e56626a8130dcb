"""Finds the line of a CSV file that names the columns of zones."""

from zonestore.formats.csv.header import Header, possible_headers
from zonestore.formats.table.columns import recognise
from zonestore.model.errors import InputError


def find_header(head: bytes) -> Header | None:
    """A table that has only some of the needed columns is refused."""
    passed = []
    for header in possible_headers(head):
        if not (columns := recognise(header.titles)).missing:
            # A legacy encoding's micro sign is not decoded, and microseconds would then be taken for seconds.
            if any("\N{REPLACEMENT CHARACTER}" in time.title for time in columns.times.values()):
                raise InputError(f"the titles on line {header.line} are not UTF-8; save the file as UTF-8")
            return header
        passed.append(header.titles)
    if len(passed) > 1 and len(set(map(len, passed))) == 1:
        columns = recognise(passed[0])
        if len(columns.missing) == 1 or (len(columns.missing) == 2 and len(columns.names) > 2):
            columns.require_complete()
    return None
