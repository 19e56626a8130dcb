"""Saves a trace as a folder with a `.zones` file for each input. The process that holds an import writes it."""

import os
import re
from pathlib import Path, PurePath
from typing import NamedTuple

from zonestore.analysis.dataset import Dataset
from zonestore.analysis.part import Part
from zonestore.analysis.selection import Selection
from zonestore.files.inputs import PathLike, shown
from zonestore.files.ranks import shared_folders
from zonestore.files.recordings import OWN_FORMAT
from zonestore.model.errors import OutputError
from zonestore.store.atomic import replacing
from zonestore.store.remote import Url

# A number after a dot is no suffix: it may be the rank.
_SUFFIX = re.compile(r"(?i)(?<=.)(\.[a-z][a-z-]*)?(\.gz|\.zst)?$")


class _Layout(NamedTuple):
    """Inputs keep their paths below the folders that they share."""

    folder: Path | Url
    shared: int

    def target(self, input: str) -> Path | Url:
        path = PurePath(input)
        *folders, name = (part for part in path.parts[self.shared :] if part not in (path.anchor, os.pardir))
        return self.folder / "/".join([*folders, f"{_SUFFIX.sub('', name, count=1)}.zones"])


def save_each(dataset: Dataset, selection: Selection, folder: PathLike, format: str) -> None:
    changed = selection or dataset.merge_streams or any(clock["offset_ns"] for clock in dataset.clocks)
    if changed or format != OWN_FORMAT:
        raise OutputError(
            f"{shown(folder)}: a folder takes each input as it is, as a .zones file; "
            "for filters, offsets, merged streams or another format, name one file"
        )
    names = [part.outline.name for part in dataset.stored]
    layout = _Layout(Url.parse(folder) or Path(folder).absolute(), shared_folders(names))
    inputs, taken = set(map(_identity, dataset.paths)), dict[str, str]()
    for name in names:
        if (target := _identity(layout.target(name))) in inputs:
            raise OutputError(f"{target}: this is one of the inputs, which are never overwritten")
        if target in taken:
            raise OutputError(f"{target}: both {taken[target]} and {name} would be written there")
        taken[target] = name
    dataset.map(_save, layout)


def _identity(place: Path | Url) -> str:
    return str(place.resolve() if isinstance(place, Path) else place)


def _save(part: Part, layout: _Layout) -> None:
    target = layout.target(part.store.name)
    if isinstance(target, Path):
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise OutputError(f"{target.parent}: cannot be made a folder: {error.strerror}") from error
    with replacing(target) if isinstance(target, Path) else target.replacing() as file:
        part.store.copy_to(file)
