"""Captures of the Tracy profiler, versions 0.7.8 to 0.14."""

from zonestore.formats.source import Source
from zonestore.formats.tracy.layout import MAGIC, OLD_MAGICS
from zonestore.ingest.interface import Ingest


def sniff(source: Source) -> bool:
    return source.head.startswith((MAGIC, *OLD_MAGICS))


def read(source: Source, ingest: Ingest) -> None:
    from zonestore.formats.tracy.reader import read_capture

    read_capture(source, ingest)
