"""Flat tables with a zone a row: CSV, Parquet and Arrow files."""

from typing import TYPE_CHECKING

from zonestore.formats.source import Source
from zonestore.formats.table.columnar import is_columnar
from zonestore.formats.table.csv_header import find_header

if TYPE_CHECKING:
    from zonestore.ingest import Ingest


def sniff(source: Source) -> bool:
    return is_columnar(source.head) or find_header(source.head) is not None


def read(source: Source, ingest: "Ingest") -> None:
    from zonestore.formats.table.reader import read_table

    read_table(source, ingest)
