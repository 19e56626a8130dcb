"""Flat tables with a zone a row: CSV, Parquet and Arrow files."""

from typing import TYPE_CHECKING

from zonestore.formats.source import Source
from zonestore.formats.table.columnar import is_columnar
from zonestore.formats.table.csv_header import find_header
from zonestore.model.errors import UnknownFormatError

if TYPE_CHECKING:
    from zonestore.ingest import Ingest


def sniff(source: Source) -> bool:
    if source.head.startswith(b"PK\3\4") and b"xl/" in source.head and b"[Content_Types].xml" in source.head:
        raise UnknownFormatError("the file is an Excel workbook; save the sheet as CSV in UTF-8")
    return is_columnar(source.head) or find_header(source.head) is not None


def read(source: Source, ingest: "Ingest") -> None:
    from zonestore.formats.table.reader import read_table

    read_table(source, ingest)
