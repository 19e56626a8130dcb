"""Outputs that appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from zonestore.model.errors import OutputError
from zonestore.store.remote import Url


@contextmanager
def replacing(target: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A file that takes the place of `target` if the block ends without an error."""
    if url := Url.parse(target):
        with url.replacing() as file:
            yield file
        return
    path = Path(os.path.realpath(target))
    draft = path.with_name(f".{path.name[:100]}.{secrets.token_hex(6)}.partial")
    try:
        try:
            with draft.open("xb") as file:
                yield file
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise OutputError(f"{os.fspath(target)}: cannot be written: {error.strerror or error}") from error
