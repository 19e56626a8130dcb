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
_NAME = rb"(?:\x08%b)?\x12[\x01-\x7f]" % _VARINT
# There is no magic number. The file starts with a plane: its size, perhaps its id, and its name.
_PLANE = rb"\x0a%b%b" % (_VARINT, _NAME)
_KNOWN_PLANE = _PLANE + rb"(?:/(?:host|device|virtualdevice):|Task Environment|Host CPUs|Syscalls|#Chip)"


def sniff(source: Source) -> bool:
    head = source.head
    return head.startswith(b"\x0a") and bool(re.match(_PLANE + rb"[ -~]", head) and re.search(_KNOWN_PLANE, head))


def copies_of(name: str) -> list[str]:
    host, is_usual, _ = name.rpartition(".xplane.pb")
    stems = (f"{host}.trace.json", "perfetto_trace.json") if is_usual else ()
    return [stem + suffix for stem in stems for suffix in ("", *unpacking.SUFFIXES)]


def read(source: Source, ingest: "Ingest") -> None:
    from zonestore.formats.xspace import reader

    reader.read(source, ingest)
