"""Tells one build of the package, with the readers that others add to it, from another. Many share a version number."""

# ruff: noqa: PTH
import hashlib
import os
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

READERS_GROUP = "zonestore.readers"


def build() -> str:
    readers = "".join(f", reader {_reader_build(entry)}" for entry in added_readers())
    return f"{import_module('zonestore').__version__} (build {_own_digest()}{readers})"


def added_readers() -> list["EntryPoint"]:
    return _entry_points(tuple(sys.path))


@cache
def _entry_points(_search_path: tuple[str, ...]) -> list["EntryPoint"]:
    from importlib.metadata import entry_points

    return sorted(entry_points(group=READERS_GROUP), key=lambda entry: (entry.name, entry.value))


@cache
def _own_digest() -> str:
    """The compiled modules are installed with their source, so this covers them too."""
    return _digest(_sources_below(Path(__file__).parents[1]))


@cache
def _reader_build(entry: "EntryPoint") -> str:
    """Its author changes the code without changing the version."""
    try:
        spec = find_spec(entry.module)
    except Exception:
        spec = None
    files = [Path(spec.origin)] if spec and spec.origin and Path(spec.origin).is_file() else []
    files = sorted(files[0].parent.glob("*.py")) if files and spec and spec.parent else files
    return f"{entry.name} {entry.dist.version if entry.dist else ''} {_digest(files)}"


def _sources_below(top: Path) -> Iterator[Path]:
    # Each question to a cached import waits for this, and `rglob` takes several times as long.
    for folder, folders, names in os.walk(top):
        folders[:] = sorted(set(folders) - {"__pycache__"})
        yield from (Path(folder, name) for name in sorted(names) if name.endswith((".py", ".pxd")))


def _digest(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for file in files:
        digest.update(file.name.encode() + file.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:12]
