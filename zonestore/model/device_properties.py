"""What a trace says about the make of a GPU, in one form for all profilers."""

import json
import re
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class DeviceProperties:
    """The make of a GPU, as its trace states it. What the trace does not state is None.

    Attributes:
        name: The product, such as `"NVIDIA H200"`.
        compute_capability: Such as `"9.0"`. For an AMD GPU it is the start of its architecture: `"9.4"` for gfx942.
        multiprocessors: Its streaming multiprocessors or compute units.
        memory_bytes: The size of its memory.
        peak_tflops_per_s: Its highest rate of arithmetic.
        peak_gb_per_s: The bandwidth of its memory.
    """

    name: str | None = None
    compute_capability: str | None = None
    multiprocessors: int | None = None
    memory_bytes: int | None = None
    peak_tflops_per_s: float | None = None
    peak_gb_per_s: float | None = None


def stored_properties(**stated: Any) -> str | None:
    """Any fields of `DeviceProperties`, as `store.tables.CONTEXTS` holds them. Numbers may be given as text."""
    known = {name: value for name, value in vars(_checked(stated)).items() if value is not None}
    return json.dumps(known, separators=(",", ":")) if known else None


def read_properties(stored: str | None) -> DeviceProperties | None:
    try:
        stated = json.loads(stored or "null")
    except (ValueError, RecursionError):
        return None
    return _checked(stated) if isinstance(stated, dict) else None


def _checked(stated: dict[str, Any]) -> DeviceProperties:
    """Profilers write a blank or 0 for what they could not find out."""
    name, capability = stated.get("name"), str(stated.get("compute_capability"))
    counts = (_positive(stated.get(key)) for key in ("multiprocessors", "memory_bytes"))
    multiprocessors, memory_bytes = (int(count or 0) or None for count in counts)
    return DeviceProperties(
        (name.strip() or None) if isinstance(name, str) else None,
        capability if re.fullmatch(r"[1-9][0-9]?\.[0-9]{1,2}", capability) else None,
        multiprocessors,
        memory_bytes,
        _positive(stated.get("peak_tflops_per_s")),
        _positive(stated.get("peak_gb_per_s")),
    )


def _positive(value: Any) -> float | None:
    try:
        return float(value) if 0 < float(value) < 2**53 else None
    except (TypeError, ValueError, OverflowError):
        return None
