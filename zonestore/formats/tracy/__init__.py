"""Captures of the Tracy profiler, versions 0.7.8 to 0.14."""

from contextlib import suppress

from zonestore.formats.source import Source
from zonestore.formats.tracy.layout import MAGIC, OLD_MAGICS
from zonestore.ingest.interface import Ingest
from zonestore.model.stamps import stamp_in

# The stamp stands in place of the host information, the last of the header's three strings.
_HEADER_BYTES = 2304


def sniff(source: Source) -> bool:
    return source.head.startswith((MAGIC, *OLD_MAGICS))


def conversion_of(source: Source) -> tuple[str, str] | None:
    from zonestore.formats.tracy.container import Blocks

    with source.local_file() as path, path.open("rb") as file, suppress(EOFError), Blocks(file, source) as blocks:
        if stamp := stamp_in(bytes(next(iter(blocks), [b""])[0][:_HEADER_BYTES])):
            return "tracy", stamp
    return None


def read(source: Source, ingest: Ingest) -> None:
    from zonestore.formats.tracy.reader import read_capture

    read_capture(source, ingest)
