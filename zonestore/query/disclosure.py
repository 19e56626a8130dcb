"""What an output may tell of its inputs. Outputs get passed on, so none names a folder, and a filtered one holds
nothing of what was filtered out."""

import os
from collections import Counter
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import PurePath

import numpy as np

from zonestore.model.layers import ZONES
from zonestore.model.warnings import Problem, TraceWarning
from zonestore.native.arrays import Ints, Mask, contiguous
from zonestore.query.dataset import Dataset, name_of
from zonestore.query.part import Coded, Part
from zonestore.query.query import Query
from zonestore.query.scan import Scan
from zonestore.query.selection import Selection

_UNNAMED = "an input"
# These hold for any selection, since what is missing might have been in it.
_ZONES_MISSING = (Problem.TRUNCATED.code, Problem.BAD_INPUT.code)


@dataclass(frozen=True)
class Disclosure:
    name: str
    format: str
    warnings: list[TraceWarning]
    skipped: dict[str, int]


def disclosure(dataset: Dataset, selection: Selection) -> Disclosure:
    if not selection:
        warnings = [replace(warning, source=PurePath(warning.source).name) for warning in dataset.warnings]
        return Disclosure(_file_name(dataset.name), dataset.format, warnings, dataset.skipped)
    rows, dataset = dataset.of_layer(selection.layer), dataset.of_layer(ZONES)
    sources = rows.map(_selected_sources, Query.of(rows, selection))
    shown = [(part.metadata, own) for part, own in zip(dataset.handles, sources, strict=True) if own]
    # By identity, since the files of a job may have one name and equal warnings.
    named = {id(warning) for metadata, own in shown for warning in metadata.warnings if warning.source in own}
    # An example quotes an event, which may be any zone's.
    warnings = [
        replace(warning, example=None, position=None, source=warning.source if id(warning) in named else _UNNAMED)
        for warning in dataset.warnings
        if id(warning) in named or warning.code in _ZONES_MISSING
    ]
    skipped: Counter[str] = Counter()
    for metadata, own in shown:
        if own == {context.source for context in metadata.contexts}:
            skipped.update({row["type"]: row["count"] for row in metadata.skipped})
    if len(dataset.handles) in (1, len(shown)):
        return Disclosure(_file_name(dataset.name), dataset.format, warnings, dict(skipped))
    name = name_of([_file_name(metadata.name) for metadata, _ in shown] or ["no input"])
    format = "+".join(dict.fromkeys(metadata.format for metadata, _ in shown)) or "none"
    return Disclosure(name, format, warnings, dict(skipped))


def selected_paths(scan: Scan) -> Mask:
    """The call paths that have a selected zone."""
    selected = np.zeros_like(scan.paths)
    for paths in _paths_by_group(scan):
        selected[paths] = True
    return selected


def _paths_by_group(scan: Scan) -> Generator[Ints, None, None]:
    if scan.indexed:
        yield np.flatnonzero(scan.paths)
    else:
        yield from scan.map(lambda rows: rows.paths)


def _selected_sources(part: Part, query: Query) -> set[str]:
    """The imported files that a part has selected zones from."""
    scan, sources = Scan(part, query), Coded(part.path_contexts, contiguous(part.store.table("contexts")["source"]))

    def sources_of(paths: Ints | Mask) -> set[str]:
        return set(sources.values.take(np.flatnonzero(np.bincount(sources.codes[paths]))).to_pylist())

    possible, found = sources_of(scan.paths), set()
    with closing(_paths_by_group(scan)) as groups:
        for paths in groups:
            found |= sources_of(paths)
            if found == possible:
                break
    return found


def _file_name(name: str) -> str:
    return PurePath(os.path.abspath(name)).name  # noqa: PTH100
