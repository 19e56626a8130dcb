"""Saves a trace as a folder with a `.zones` file for each input. The process that holds an import writes it."""

import os
import re
from dataclasses import replace
from pathlib import Path, PurePath
from typing import NamedTuple

from zonestore.inputs.files import PathLike, identity
from zonestore.inputs.finding import shown
from zonestore.inputs.ranks import shared_folders
from zonestore.inputs.recordings import OWN_FORMAT
from zonestore.model.errors import OutputError
from zonestore.model.stamps import stamp_of
from zonestore.outputs.conversions import conversion_at
from zonestore.outputs.own_format import write_own
from zonestore.query.dataset import Dataset
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.selection import Selection
from zonestore.runtime.atomic import replacing
from zonestore.runtime.pool import ordered_map
from zonestore.runtime.remote import Url

# A number after a dot is no suffix: it may be the rank.
_SUFFIX = re.compile(r"(?i)(?<=.)(\.[a-z][a-z-]*)?(\.gz|\.zst)?$")


class _Targets(NamedTuple):
    """Inputs keep their paths below the folders that they share."""

    folder: Path | Url
    shared: int
    # The caller's working folder, from which relative inputs count.
    start: str

    def target(self, input: str) -> Path | Url:
        path = PurePath(input)
        *folders, name = (part for part in path.parts[self.shared :] if part not in (path.anchor, os.pardir))
        return self.folder / "/".join([*folders, f"{_SUFFIX.sub('', name, count=1)}.zones"])

    def stamp(self, input: str) -> str:
        path = input if Url.parse(input) else os.path.normpath(Path(self.start, input))
        return stamp_of([path], [path])


def save_each(dataset: Dataset, query: Query, folder: PathLike, format: str, *, force: bool) -> None:
    layers = Selection(layers=query.selection.layers)
    # Hosts that were aligned by default are aligned again when the folder is opened.
    asked = (clock for clock in dataset.clocks if dataset.aligned_on or clock["aligned_by"] == "offset")
    is_shifted = any(clock["offset_ns"] for clock in asked)
    changed = replace(query.selection, layers=()) or query.added or any(dataset.reading) or is_shifted
    if changed or format != OWN_FORMAT:
        raise OutputError(
            f"{shown(folder)}: a folder gets an unchanged .zones file for each input; "
            "for filters, columns, offsets, merged streams, --communication or another format, name one file"
        )
    names = [part.metadata.name for part in dataset.handles]
    targets = _Targets(Url.parse(folder) or Path(folder).absolute(), shared_folders(names), str(Path.cwd()))
    inputs, taken = {identity(file) for file in dataset.inputs.files if not isinstance(file, str)}, dict[str, str]()
    for name in names:
        if (target := identity(targets.target(name))) in inputs:
            raise OutputError(f"{target}: this is one of the inputs, which are never overwritten")
        if target in taken:
            raise OutputError(f"{target}: both {taken[target]} and {name} would be written there")
        taken[target] = name
    if not force:
        for name, earlier in zip(names, ordered_map(conversion_at, map(targets.target, names)), strict=True):
            if earlier:
                earlier.require_replaceable(dataset.inputs.formats, targets.stamp(name))
    dataset.map(_save, targets, layers)


def _save(part: Part, targets: _Targets, layers: Selection) -> None:
    target = targets.target(part.store.name)
    if isinstance(target, Path):
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise OutputError(f"{target.parent}: cannot be made a folder: {error.strerror}") from error
    with replacing(target) as file:
        alone = Dataset.of(part.zones.store, part.placement.hosts).of_layer(layers.layer)
        write_own(alone, Query.of(alone, layers), targets.stamp(part.store.name), file)
