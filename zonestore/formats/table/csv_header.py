"""Finds the line of a CSV file that names the columns of zones."""

from itertools import pairwise

from zonestore.formats.csv.header import Header, possible_headers
from zonestore.formats.table.columns import UNIT_WORDS, Columns, recognise
from zonestore.model.errors import InputError


def find_header(head: bytes) -> Header | None:
    """A table that has only some of the needed columns is refused."""
    passed = []
    for header, below in pairwise([*possible_headers(head), None]):
        assert header
        if not (columns := recognise(header.titles)).missing:
            # A legacy encoding's micro sign is not decoded, and microseconds would then be taken for seconds.
            if any("\N{REPLACEMENT CHARACTER}" in time.title for time in columns.times.values()):
                raise InputError(f"the column names on line {header.line} are not UTF-8; save the file as UTF-8")
            return _with_units(header, below, columns) if below else header
        if columns.producer.advice:
            columns.require_complete()
        passed.append(header.titles)
    if len(passed) > 1 and len(set(map(len, passed))) == 1:
        columns = recognise(passed[0])
        if len(columns.missing) == 1 or (len(columns.missing) == 2 and len(columns.names) > 2):
            columns.require_complete()
    return None


def _with_units(header: Header, below: Header, columns: Columns) -> Header:
    """Where a producer gives its units a line of their own, they join the titles: `Start (ms)`."""
    units = dict(enumerate(unit.strip() for unit in below.titles))
    if not columns.producer.units_below or units.get(columns.names.index("start")) not in UNIT_WORDS:
        return header
    titles = [f"{title.strip()} ({units[at]})" if units.get(at) else title for at, title in enumerate(header.titles)]
    return below._replace(titles=titles)
