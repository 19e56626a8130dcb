"""AMD's rocprofv3, in its three outputs: a rocpd database, JSON, or a set of CSV files."""

import re

from zonestore.formats.rocm.csv_header import find_header, prefix_of
from zonestore.formats.source import SQLITE_MAGIC, Source
from zonestore.ingest.interface import Ingest
from zonestore.model.errors import UnknownFormatError

HAS_SEVERAL_OUTPUTS = True
_JSON_START = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*"rocprofiler-sdk-tool"\s*:')


def sniff(source: Source) -> bool:
    if not source.head.startswith(SQLITE_MAGIC):
        return bool(_JSON_START.match(source.head) or find_header(source.head))
    from zonestore.formats.sqlite import relations_of

    tables = relations_of(source)
    # These files have a `rocpd_metadata` too.
    if tables & {"rocpd_api", "rocpd_op"}:
        raise UnknownFormatError(
            "this is an .rpd file of rocmProfileData, which zonestore does not read; "
            f"export it with `rpd2tracing.py {source.path.name} trace.json`"
        )
    if "rocpd_metadata" in tables:
        return True
    if tables & {"HIP", "HSA", "KERN", "OPS", "COPY"}:
        raise UnknownFormatError(
            "this is a database of rocprof version 1, which zonestore does not read; "
            "read the results.json that rocprof wrote beside it, or record with rocprofv3"
        )
    if any(table.startswith("compute_") for table in tables):
        raise UnknownFormatError(
            "this is a database of rocprof-compute, which zonestore does not read; "
            "read the workload's pmc_perf.csv, or record with `rocprofv3 --sys-trace -- PROGRAM`"
        )
    return False


def recording_of(source: Source) -> object:
    """The CSV files of one folder with one prefix are one process. Any other file stands alone."""
    return (source.path.resolve().parent, prefix_of(source.path.name)) if _is_csv(source) else None


def read(source: Source, ingest: Ingest, *others: Source) -> None:
    from zonestore.formats.rocm.recording import RocprofRun

    recording = RocprofRun(ingest)
    if _is_csv(source):
        from zonestore.formats.rocm.csv_files import read_csv_files

        read_csv_files([source, *others], recording)
    elif source.head.startswith(SQLITE_MAGIC):
        from zonestore.formats.rocm.rocpd import read_rocpd

        read_rocpd(source, recording)
    else:
        from zonestore.formats.rocm.json_records import read_json

        read_json(source, recording)
    recording.finish()


def _is_csv(source: Source) -> bool:
    return not (source.head.startswith(SQLITE_MAGIC) or _JSON_START.match(source.head))
