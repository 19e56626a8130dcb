"""Inputs in object storage."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from typing import IO

from zonestore.formats.source import MAGIC_BYTES, Source
from zonestore.inputs.files import File, is_hidden, natural_order
from zonestore.runtime.remote import AccessDeniedError, Url


class RemoteSource(Source):
    """Its path is only a name."""

    def __init__(self, name: str, url: Url, size: int, magic: bytes) -> None:
        self._url = url
        self._begin(Path("/", str(url)), name, size, magic)

    @property
    def _in_place(self) -> bool:
        return False

    def _open_stored(self) -> IO[bytes]:
        return self._url.stream()

    def beside(self, name: str) -> Source | None:
        url = self._url.with_name(name)
        if not (size := url.visible_size()):
            return None
        with url.open() as file:
            return RemoteSource(str(url), url, size, file.read(MAGIC_BYTES))


def objects(url: Url) -> list[File] | None:
    """Expands a folder or a pattern as on a disk."""
    try:
        size = url.size() if url.key and not url.ends_in_slash else None
    except AccessDeniedError:
        # A policy for `job/*` does not cover the key `job`.
        if found := _in_folder(url):
            return found
        raise
    # Some tools stamp a folder with an empty object of its name.
    if size or (size == 0 and not url.below()):
        return [File(str(url), url, size)]
    return _in_folder(url)


def _in_folder(url: Url) -> list[File] | None:
    names = url.key.split("/") if url.key else []
    plain = list(takewhile(lambda name: not set(name) & set("*?["), names))
    found = _matching(url, [])
    if not found and plain != names:
        found = _matching(replace(url, key="/".join(plain)), names[len(plain) :])
    return found or None


def _matching(folder: Url, pattern: Sequence[str]) -> list[File]:
    found = []
    for url, size in folder.below().items():
        names = url.key.removeprefix(folder.key).strip("/").split("/")
        if not is_hidden(names) and (left := _left_after(pattern, names)) is not None:
            found.append(File(str(url), url, size, optional=left > 0))
    return sorted(found, key=lambda file: natural_order(file.name))


def _left_after(pattern: Sequence[str], names: Sequence[str]) -> int | None:
    """How many names of a path follow those that match: none for a file, and some for what lies in a folder."""
    if not pattern:
        return len(names)
    if pattern[0] == "**":
        tries = (_left_after(pattern[1:], names[skipped:]) for skipped in range(len(names)))
        return next((left for left in tries if left is not None), None)
    matches = names and (names[0] == pattern[0] or fnmatchcase(names[0], pattern[0]))
    return _left_after(pattern[1:], names[1:]) if matches else None
