"""Names a GPU by what a table's cells say of it."""

import re
from collections.abc import Sequence

from zonestore.formats.devices import by_uuid

_NOTHING = re.compile(r"(?i)\s*(?:|nan?|n/a|#n/a|null|none|<na>|-|-1)\s*")
_UUID = re.compile(r"(?i)(?:GPU-)?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# As NVIDIA's tools write it: `NVIDIA H200 (0)`.
_PRODUCT_AND_NUMBER = re.compile(r"(.*)\((\d+)\)")
_NUMBER = re.compile(r"(?i)(?:(?:.*/(?:device:)?)?(?:gpu|cuda|hip|rocm)[ :_]?)?(\d+)")


def is_stated(cell: str | None) -> bool:
    """-1 is the stream and the device of CPU work in many tools."""
    return cell is not None and not _NOTHING.fullmatch(cell)


def described(cells: Sequence[str | None], type: str) -> tuple[str, str | None]:
    """The name of a context on this device, and its `device`. A product's name alone shows no physical GPU."""
    stated = [cell.strip() for cell in cells if cell and is_stated(cell)]
    name = " ".join(stated)
    if product := _PRODUCT_AND_NUMBER.fullmatch(name):
        device = f"{type} {product[2]}"
        return f"{device} ({product[1].strip()})" if product[1] else device, device
    uuids = map(by_uuid, filter(_UUID.fullmatch, stated))
    numbers = (f"{type} {match[1]}" for match in map(_NUMBER.fullmatch, stated) if match)
    return name if name.upper().startswith(type) else f"{type} {name}".strip(), next(uuids, next(numbers, None))


def holds_across_recordings(device: str, host: str | None) -> bool:
    return device.startswith("uuid:") or (device.startswith("pci:") and host is not None)
