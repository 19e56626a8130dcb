"""Perfetto's protobuf traces, as Android, Chrome, the ROCm profilers, PyTorch and the Perfetto SDK write them."""

from typing import TYPE_CHECKING

from zonestore.formats.perfetto import devtools
from zonestore.formats.source import Source
from zonestore.model.stamps import stamp_in

if TYPE_CHECKING:
    from zonestore.ingest import Ingest

_PACKET_TAG = b"\x0a"
_STAMP_WITHIN_BYTES = 256


def sniff(source: Source) -> bool:
    if devtools.is_export(source):
        return True
    if not source.head.startswith(_PACKET_TAG):
        return False
    from zonestore.formats.perfetto import _recognition

    return _recognition.are_packets(source.head)


def conversion_of(source: Source) -> tuple[str, str] | None:
    return ("perfetto", stamp) if (stamp := stamp_in(source.head[:_STAMP_WITHIN_BYTES])) else None


def read(source: Source, ingest: "Ingest") -> None:
    from zonestore.formats.perfetto import reader

    ingest.stamp = stamp_in(source.head[:_STAMP_WITHIN_BYTES])
    reader.read(source, ingest)
