"""From what the user names to the recordings that it stands for."""

import glob
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePath
from typing import IO, NamedTuple

import pyarrow as pa

from zonestore import formats
from zonestore.formats.source import MAGIC_BYTES, Source
from zonestore.model.errors import InputError
from zonestore.model.notes import note
from zonestore.store.directory import PARQUET_MAGIC, is_store
from zonestore.store.remote import Url

PathLike = str | os.PathLike[str]
STANDARD_INPUT = "-"
OWN_FORMAT = "zones"
_FOLDERS_BEFORE_PATTERN = re.compile(r"(?:[^*\[/]*/)*(?=[^/]*[*\[])")


@dataclass(frozen=True)
class File:
    """An input as any process can find it."""

    # For messages: the path as the user gave it.
    name: str
    place: Path | Url
    size: int
    # Found in a folder, so it may turn out to be no trace without harm.
    optional: bool = False
    # A copy of a pipe, which only this machine has.
    piped: bool = False

    def open(self) -> pa.NativeFile:
        return self.place.open() if isinstance(self.place, Url) else pa.OSFile(os.fsencode(self.place))


@dataclass
class Recording:
    """The files that one reader takes together."""

    format: str
    files: list[File]
    # Empty for a `.zones` file that is read in place.
    sources: list[Source] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.files[0].name


class Recognised(NamedTuple):
    recording: Recording
    # Equal for the files of one recording; None for a file that stands alone.
    key: object = None


class _RemoteSource(Source):
    """Its path is only a name."""

    def __init__(self, file: File, url: Url, magic: bytes) -> None:
        self._url = url
        self._begin(Path("/", str(url)), file.name, file.size, magic)

    @property
    def _in_place(self) -> bool:
        return False

    def _open_stored(self) -> IO[bytes]:
        return self._url.stream()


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


def shown(given: PathLike) -> str:
    return str(Url.parse(given) or os.fspath(given))


def files_of(given: PathLike, resources: ExitStack) -> list[File]:
    """Expands a folder or a pattern. `resources` keeps copies of pipes."""
    with blaming(shown(given)):
        url = Url.parse(given)
        found = _objects(url) if url else _local_files(os.fspath(given), resources)
        if found is None:
            raise InputError("no such file or folder")
        return found


def distinct(files: Iterable[File]) -> list[File]:
    seen: dict[object, File] = {}
    for file in files:
        if seen.setdefault(file.place.resolve() if isinstance(file.place, Path) else file.place, file) is not file:
            note(f"{file.name}: named more than once, and read once")
    return list(seen.values())


def recognise(file: File) -> Recognised:
    with blaming(file.name):
        with file.open() if isinstance(file.place, Url) else file.place.open("rb") as stored:
            magic = stored.read(MAGIC_BYTES)
        if magic == PARQUET_MAGIC:
            with file.open() as stored:
                if is_store(stored):
                    return Recognised(Recording(OWN_FORMAT, [file]))
        place = file.place
        source = _RemoteSource(file, place, magic) if isinstance(place, Url) else Source(place, file.name)
        format = OWN_FORMAT if magic != PARQUET_MAGIC and _unpacks_to_own(source) else formats.detect(source)
        recording_of = None if format == OWN_FORMAT else getattr(formats.reader(format), "recording_of", None)
        key = recording_of and recording_of(source)
        source.forget_head()
        source.progress = 0.0
        return Recognised(Recording(format, [file], [source]), None if key is source else key)


def recordings(recognised: Iterable[Recognised]) -> list[Recording]:
    """Joins the files that make one recording."""
    found: dict[object, Recording] = {}
    for recording, key in recognised:
        first = found.setdefault((recording.format, key or recording.files[0]), recording)
        if first is not recording:
            first.files += recording.files
            first.sources += recording.sources
    return list(found.values())


def _local_files(name: str, resources: ExitStack) -> list[File] | None:
    path = Path(name)
    if name != STANDARD_INPUT and name and path.is_dir():
        inside = (file for file in path.rglob("*") if file.is_file() and not _hidden(file.relative_to(path)))
        return [_local_file(file, optional=True) for file in sorted(map(str, inside), key=_natural)]
    if name != STANDARD_INPUT and path.is_file():
        return [_local_file(name)]
    if name == STANDARD_INPUT or (name and path.exists()):
        copy = _copy_of_pipe(name, resources)
        return [File("standard input" if name == STANDARD_INPUT else name, copy, copy.stat().st_size, piped=True)]
    matches = sorted(filter(os.path.exists, glob.glob(name, recursive=True)), key=_natural)  # noqa: PTH207
    return [file for match in matches for file in _local_files(match, resources) or ()] if matches else None


def _local_file(name: str, *, optional: bool = False) -> File:
    return File(name, Path(name).absolute(), Path(name).stat().st_size, optional)


def _objects(url: Url) -> list[File] | None:
    """In a pattern, `*` also crosses folders."""
    if url.key and (size := url.size()) is not None:
        return [File(str(url), url, size)]
    pattern = _FOLDERS_BEFORE_PATTERN.match(url.key)
    folder = replace(url, key=pattern[0].rstrip("/")) if pattern else url
    found = [
        File(str(inside), inside, size, optional=not pattern)
        for inside, size in folder.below().items()
        if not _hidden(PurePath(inside.key).relative_to(folder.key))
        and (not pattern or fnmatchcase(inside.key, url.key.replace("**/", "*")))
    ]
    return sorted(found, key=lambda file: _natural(file.name)) or None


def _hidden(path: PurePath) -> bool:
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


def _unpacks_to_own(source: Source) -> bool:
    if not source.head.startswith(PARQUET_MAGIC):
        return False
    with source.local_file() as path, pa.OSFile(str(path)) as file:
        return is_store(file)
