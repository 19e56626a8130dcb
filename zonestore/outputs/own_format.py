"""Writes a trace as a `.zones` file: byte for byte where it already is one, and zone by zone otherwise."""

from typing import IO

from zonestore.query.dataset import Dataset
from zonestore.query.query import Query
from zonestore.store import versions


def is_one_file(dataset: Dataset, query: Query) -> bool:
    """Whether the trace is exactly what one `.zones` file holds."""
    if len(dataset.parts) > 1:
        return False
    part = dataset.parts[0]
    changed = query.selection or query.added or any(part.placement.reading) or any(part.placement.shifts_ns.values())
    is_renamed = part.placement.rank is not None or part.placement.hosts
    complete = not is_renamed and dataset.warnings == dataset.handles[0].metadata.warnings
    return complete and not changed


def is_one_current_file(dataset: Dataset, query: Query) -> bool:
    return is_one_file(dataset, query) and dataset.parts[0].store.version == versions.FORMAT_VERSION


def write_own(dataset: Dataset, query: Query, stamp: str | None, file: IO[bytes]) -> None:
    if is_one_current_file(dataset, query):
        dataset.parts[0].store.copy_to(file, stamp)
    else:
        from zonestore.outputs.copying import copy_trace

        copy_trace(dataset, query, stamp, file)
