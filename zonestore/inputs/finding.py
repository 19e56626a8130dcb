"""From what the user names to the files that it stands for."""

import glob
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Protocol, TypeGuard, cast

from zonestore.inputs.files import (
    FAULTS_OF_A_FILE,
    File,
    PathLike,
    blaming,
    identity,
    is_hidden,
    natural_order,
    printable_name,
    url_of,
)
from zonestore.model.errors import InputError
from zonestore.runtime.notes import note
from zonestore.runtime.scratch import ScratchFile, scratch_folder


class Table(Protocol):
    """A DataFrame or an Arrow table, with a zone a row."""

    def __arrow_c_stream__(self) -> object: ...


@dataclass(frozen=True)
class Unsaved:
    """An input without a path, which can write itself into a file."""

    name: str
    write: Callable[[IO[bytes]], object]


Input = PathLike | Table | Unsaved
STANDARD_INPUT = "-"


def is_table(given: object) -> TypeGuard[Table]:
    """A single column, which has a type, is no table: it may list file names."""
    sort = type(given)
    is_column = (hasattr(sort, "dtype") or hasattr(sort, "type")) and not hasattr(sort, "columns")
    return (hasattr(sort, "__arrow_c_stream__") or hasattr(sort, "collect_schema")) and not is_column


def name_of_file(file: object) -> str:
    name = getattr(file, "name", None)
    return printable_name(name) if isinstance(name, str) and name else type(file).__name__


def shown(given: Input) -> str:
    if isinstance(given, Unsaved):
        return given.name
    if is_table(given):
        return type(given).__name__
    path = cast(PathLike, given)
    return str(url_of(path) or os.fspath(path))


def files_of(given: Input, resources: ExitStack) -> list[File]:
    """Expands a folder or a pattern. `resources` keeps copies of pipes and of tables in memory."""
    with blaming(shown(given)):
        if is_table(given):
            from zonestore.formats.table.columnar import spool

            given = Unsaved(shown(given), partial(spool, given))
        if isinstance(given, Unsaved):
            return [_copy_of(given, resources)]
        given = cast(PathLike, given)
        if url := url_of(given):
            from zonestore.inputs.objects import objects

            found = objects(url)
        else:
            found = _local_files(os.fspath(given), resources)
        if found is None:
            raise InputError("no such file or folder")
        return found


def runs_of(given: Sequence[PathLike]) -> list[tuple[str, bool]]:
    """The runs that some names stand for, in natural order, each with whether it was only found in a folder.

    A file or a folder is a run, and so is each match of a pattern. A folder that is named alone holds the runs.
    """
    found: dict[str, bool] = {}
    for name in map(shown, given):
        with blaming(name), ExitStack() as resources:
            if url_of(name):
                found |= {file.name: file.optional for file in files_of(name, resources)}
            elif len(given) == 1 and Path(name).is_dir():
                found |= {str(path): True for path in Path(name).iterdir() if not is_hidden([path.name])}
            else:
                found |= dict.fromkeys([name] if Path(name).exists() else _matches(Path(name)) or [name], False)
    # A link such as `latest` repeats a run.
    by_place: dict[str, str] = {}
    for name in sorted(found, key=os.path.islink):
        by_place.setdefault(name if url_of(name) else os.path.realpath(name), name)
    return [(name, found[name]) for name in sorted(by_place.values(), key=natural_order)]


def distinct(files: Iterable[File]) -> list[File]:
    seen: dict[object, File] = {}
    for file in files:
        if seen.setdefault(identity(file.place), file) is not file:
            note(f"{file.name}: given more than once, but read only once")
    return list(seen.values())


def _local_files(name: str, resources: ExitStack) -> list[File] | None:
    path = Path(name)
    if name != STANDARD_INPUT and name and path.is_dir():
        return sorted(_files_below(path, set()), key=lambda file: natural_order(file.name))
    if name != STANDARD_INPUT and path.is_file():
        return [_local_file(name)]
    if name == STANDARD_INPUT or (name and path.exists()):
        with nullcontext(sys.stdin.buffer) if name == STANDARD_INPUT else path.open("rb") as pipe:
            own = "standard input" if name == STANDARD_INPUT else name
            return [_copy_of(Unsaved(own, partial(shutil.copyfileobj, pipe)), resources)]
    matches = sorted(filter(os.path.exists, _matches(path)), key=natural_order) if name else []
    # `**` matches a folder as well as what lies in it.
    found: dict[object, File] = {}
    for file in (file for match in matches for file in _local_files(match, resources) or ()):
        found.setdefault(file.place, file)
    return list(found.values()) if matches else None


def _files_below(folder: Path, visited: set[str]) -> Iterator[File]:
    """What cannot be read is listed too, so that no rank goes missing without a word. Links are followed, each once."""
    visited.add(identity(folder))
    paths = (path for path in folder.iterdir() if not is_hidden([path.name]))
    # A folder goes by its own name rather than by that of a link such as `latest`.
    for path in sorted(paths, key=lambda path: (os.path.islink(path), path)):  # noqa: PTH114
        try:
            if path.is_dir() and path.is_symlink() and Path(identity(folder)).is_relative_to(identity(path)):
                note(f"{path}: a link to a folder that contains it, skipped")
            elif path.is_dir():
                yield from _files_below(path, visited) if identity(path) not in visited else ()
            elif path.is_file() or not path.exists():
                yield _local_file(str(path), optional=True)
        except OSError as error:
            if error.errno not in FAULTS_OF_A_FILE:
                raise
            yield File(printable_name(str(path)), path.absolute(), 0, optional=isinstance(error, FileNotFoundError))


def _matches(pattern: Path) -> list[str]:
    """A folder that exists is no part of the pattern, though it may be called `run [2]`."""
    folder = next((parent for parent in pattern.parents if os.path.isdir(parent)), Path())  # noqa: PTH112
    inside = glob.glob(str(pattern.relative_to(folder)), root_dir=folder, recursive=True)  # noqa: PTH207
    return [str(folder / name) for name in inside]


def _local_file(name: str, *, optional: bool = False) -> File:
    return File(printable_name(name), Path(name).absolute(), Path(name).stat().st_size, optional)


def _copy_of(given: Unsaved, resources: ExitStack) -> File:
    copy = resources.enter_context(scratch_folder()) / "input"
    with ScratchFile(copy) as out:
        given.write(out)
    return File(given.name, copy, copy.stat().st_size, piped=True)
