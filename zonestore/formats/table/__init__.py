"""Flat tables with a zone a row: CSV, Parquet and Arrow files."""

from typing import TYPE_CHECKING

from zonestore.formats.source import Source
from zonestore.formats.table.columnar import ColumnarFile, columnar_format, is_columnar
from zonestore.formats.table.csv_header import find_header
from zonestore.model import stamps
from zonestore.model.errors import UnknownFormatError

if TYPE_CHECKING:
    from zonestore.ingest import Ingest


def sniff(source: Source) -> bool:
    if source.head.startswith(b"PK\3\4") and b"xl/" in source.head and b"[Content_Types].xml" in source.head:
        raise UnknownFormatError("the file is an Excel workbook; save the sheet as CSV in UTF-8")
    return is_columnar(source.head) or find_header(source.head) is not None


def variant_of(source: Source) -> str:
    return columnar_format(source.head) or "csv"


def conversion_of(source: Source) -> tuple[str, str] | None:
    """An export is known by its columns. CSV has no place for a stamp."""
    from zonestore.formats.table.writers import FLAT_COLUMNS

    if is_columnar(source.head):
        with source.local_file() as path:
            file = ColumnarFile(source, path)
        titles, stamp = file.titles, file.metadata.get(stamps.KEY.encode(), b"").decode(errors="replace")
    else:
        titles, stamp = header.titles if (header := find_header(source.head)) else [], stamps.UNKNOWN_INPUTS
    return (variant_of(source), stamp) if titles[: len(FLAT_COLUMNS)] == FLAT_COLUMNS else None


def read(source: Source, ingest: "Ingest") -> None:
    from zonestore.formats.table.reader import read_table

    read_table(source, ingest)
