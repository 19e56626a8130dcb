"""XSpace (`.xplane.pb`), which JAX and TensorFlow write. `formats.xla` says what its planes and lines mean."""

import re
from typing import TYPE_CHECKING

from zonestore.formats import unpacking
from zonestore.formats.source import Source

if TYPE_CHECKING:
    from zonestore.ingest import Ingest

# What TensorBoard and XProf work out from an XSpace, and keep beside it. Some of these are often empty.
BY_PRODUCTS = (
    r"(?s).*\.(?:(?:hlo_proto|op_stats\w*|overview_page|input_pipeline|tensorflow_stats|kernel_stats|pod_viewer)\.pb"
    r"|memory_profile\.json\.gz|SSTABLE)"
)

_VARINT = rb"[\x80-\xff]{0,9}[\x00-\x7f]"
# There is no magic number. The file starts with a plane: its size, perhaps its id, and its name.
_FIRST_PLANE = (
    rb"\x0a%b(?:\x08%b)?\x12[\x01-\x7f](?:/(?:host|device|virtualdevice):|Task Environment|Host CPUs|Syscalls|#Chip)"
) % (_VARINT, _VARINT)


def sniff(source: Source) -> bool:
    return source.head.startswith(b"\x0a") and re.match(_FIRST_PLANE, source.head) is not None


def copies_of(name: str) -> list[str]:
    host, is_usual, _ = name.rpartition(".xplane.pb")
    stems = (f"{host}.trace.json", "perfetto_trace.json") if is_usual else ()
    return [stem + suffix for stem in stems for suffix in ("", *unpacking.SUFFIXES)]


def read(source: Source, ingest: "Ingest") -> None:
    from zonestore.formats.xspace import reader

    reader.read(source, ingest)
