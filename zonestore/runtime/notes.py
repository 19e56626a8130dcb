"""Remarks for the user that are neither results nor errors. They go through `logging`, as "zonestore"."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from zonestore.model.secrets import without_secrets
from zonestore.runtime.text import printable

LOGGER = logging.getLogger("zonestore")
_IS_QUIET = ContextVar("is quiet", default=False)


def note(message: str) -> None:
    if not _IS_QUIET.get():
        LOGGER.warning("%s", printable(without_secrets(message)))


@contextmanager
def quietly() -> Iterator[None]:
    """For a question that the user did not ask, and whose notes would be about figures that are not shown."""
    token = _IS_QUIET.set(True)
    try:
        yield
    finally:
        _IS_QUIET.reset(token)
