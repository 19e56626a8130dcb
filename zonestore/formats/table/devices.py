"""Names a GPU by what a table's cells say of it."""

import re
from collections.abc import Sequence

from zonestore.model.device_properties import stored_properties
from zonestore.model.devices import by_uuid

# -1 is the stream and the device of CPU work in many tools.
_NOTHING = re.compile(r"(?i)|nan?|#?n/a|null|none|<na>|-|-1")
# As pandas writes the whole numbers of a column with gaps.
_WHOLE = re.compile(r"(-?\d+)\.0+")
_UUID = re.compile(r"(?i)(?:GPU-)?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# As NVIDIA's tools write it: `NVIDIA H200 (0)`.
_PRODUCT_AND_NUMBER = re.compile(r"(.*)\((\d+)\)")
_NUMBER = re.compile(r"(?i)(?:(?:.*/(?:device:)?)?(?:gpu|cuda|hip|rocm)[ :_]?)?(\d+)")


def stated(cell: str | None) -> str | None:
    """The device or stream that a cell names, if any."""
    text = (cell or "").strip()
    text = whole[1] if (whole := _WHOLE.fullmatch(text)) else text
    return None if _NOTHING.fullmatch(text) else text


def described(cells: Sequence[str | None], type: str) -> tuple[str, str | None]:
    """The name of a context on this device, and its `device`. A product's name alone shows no physical GPU."""
    texts = list(filter(None, map(stated, cells)))
    name = " ".join(texts)
    if product := _PRODUCT_AND_NUMBER.fullmatch(name):
        device = f"{type} {product[2]}"
        return f"{device} ({product[1].strip()})" if product[1] else device, device
    uuids = map(by_uuid, filter(_UUID.fullmatch, texts))
    numbers = (f"{type} {match[1]}" for match in map(_NUMBER.fullmatch, texts) if match)
    return name if name.upper().startswith(type) else f"{type} {name}".strip(), next(uuids, next(numbers, None))


def properties(cells: Sequence[str | None]) -> str | None:
    product = _PRODUCT_AND_NUMBER.fullmatch(" ".join(filter(None, map(stated, cells))))
    return stored_properties(name=product[1]) if product else None
