"""From what the user names to the recordings that it stands for."""

import glob
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from zonestore import formats
from zonestore.formats.source import Source
from zonestore.model.errors import InputError, UnknownFormatError
from zonestore.model.notes import note
from zonestore.store.directory import PARQUET_MAGIC, is_store

PathLike = str | os.PathLike[str]
STANDARD_INPUT = "-"
OWN_FORMAT = "zones"


@dataclass
class Recording:
    """The files that one reader takes together."""

    format: str
    sources: list[Source] = field(default_factory=list)
    # Found in a folder, so it may turn out to be no trace without harm.
    optional: bool = False

    @property
    def name(self) -> str:
        return self.sources[0].name


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Puts a file's name before the errors that reading it raises."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(f"{name}: "):
            raise
        raise type(error)(f"{name}: {error}") from error
    except OSError as error:
        raise InputError(f"{name}: cannot be read: {error.strerror or error}") from error
    except OverflowError as error:
        raise InputError(f"{name}: {error}") from error


def recordings(inputs: Iterable[PathLike], resources: ExitStack) -> list[Recording]:
    """Expands folders and patterns, and recognises each file. `resources` keeps copies of pipes."""
    found: dict[object, Recording] = {}
    seen: set[Path] = set()
    for name, optional in (file for given in inputs for file in _files(os.fspath(given))):
        with passing_over(name, optional), blaming(name):
            path = Path(name) if name != STANDARD_INPUT and Path(name).is_file() else _copy_of_pipe(name, resources)
            if path.resolve() in seen:
                note(f"{name}: named more than once, and read once")
                continue
            seen.add(path.resolve())
            source = Source(path, "standard input" if name == STANDARD_INPUT else name)
            format = OWN_FORMAT if _is_own(source) else formats.detect(source)
            recording_of = None if format == OWN_FORMAT else getattr(formats.reader(format), "recording_of", None)
            key = format, (recording_of and recording_of(source)) or path
            found.setdefault(key, Recording(format, optional=optional)).sources.append(source)
            source.forget_head()
    return list(found.values())


@contextmanager
def passing_over(name: str, optional: bool) -> Iterator[None]:
    try:
        yield
    except UnknownFormatError:
        if not optional:
            raise
        note(f"{name}: not a trace, passed over")


def _files(name: str) -> list[tuple[str, bool]]:
    """The files that a name stands for, and whether each came from a folder."""
    path = Path(name)
    with blaming(name):
        if name and path.is_dir():
            inside = (file for file in path.rglob("*") if file.is_file() and not _hidden(file.relative_to(path)))
            return [(file, True) for file in sorted(map(str, inside), key=_natural)]
        if name == STANDARD_INPUT or (name and path.exists()):
            return [(name, False)]
    if matches := sorted(glob.glob(name, recursive=True), key=_natural):  # noqa: PTH207
        return [file for match in matches for file in _files(match)]
    raise InputError(f"{name}: no such file or folder")


def _hidden(path: Path) -> bool:
    return any(part.startswith(".") for part in path.parts)


def _natural(name: str) -> list[str]:
    """Puts rank-2 before rank-10."""
    return [piece.zfill(20) if piece.isdigit() else piece for piece in re.split(r"(\d+)", name)]


def _copy_of_pipe(name: str, resources: ExitStack) -> Path:
    copy = Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="zonestore-")), "input")
    with (
        nullcontext(sys.stdin.buffer) if name == STANDARD_INPUT else Path(name).open("rb") as pipe,
        copy.open("wb") as out,
    ):
        shutil.copyfileobj(pipe, out)
    return copy


def _is_own(source: Source) -> bool:
    if not source.head.startswith(PARQUET_MAGIC):
        return False
    with source.local_file() as path, pa.OSFile(str(path)) as file:
        return is_store(file)
