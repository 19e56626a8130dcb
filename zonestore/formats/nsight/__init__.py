"""NVIDIA Nsight Systems, as `nsys export` writes it to SQLite."""

from zonestore.formats.source import SQLITE_MAGIC, Source
from zonestore.ingest.interface import Ingest
from zonestore.model.errors import UnknownFormatError

_REPORT_MAGIC = b"NVIDIA Tegra Profiler Report"
_REPORT_SUFFIXES = {".nsys-rep", ".qdrep"}


def sniff(source: Source) -> bool:
    if source.head.startswith(SQLITE_MAGIC):
        from zonestore.formats.sqlite import relations_of

        tables = relations_of(source)
        if "StringTable" in tables and "StringIds" not in tables:
            raise UnknownFormatError(
                "this is a database of nvprof, which zonestore does not read; record with `nsys profile`, "
                "then run `nsys export -t sqlite REPORT.nsys-rep`"
            )
        return "StringIds" in tables
    # The format is closed, so a report that starts otherwise is still known by its name.
    if source.head.startswith(_REPORT_MAGIC) or source.path.suffix.lower() in _REPORT_SUFFIXES:
        raise UnknownFormatError(
            "this is an Nsight Systems report (.nsys-rep or .qdrep), a closed format; "
            f"run `nsys export -t sqlite {source.path.name}` and read the .sqlite file"
        )
    return False


def read(source: Source, ingest: Ingest) -> None:
    from zonestore.formats.nsight.events import ExportReader
    from zonestore.formats.sqlite import open_database

    ingest.producer = "Nsight Systems"
    with open_database(source) as database:
        ExportReader(database, source, ingest).read()
