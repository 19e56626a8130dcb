"""Remarks for the user that are neither results nor errors. They go through `logging`, as "zonestore"."""

import logging

from zonestore.model.secrets import without_secrets
from zonestore.runtime.text import printable

LOGGER = logging.getLogger("zonestore")


def note(message: str) -> None:
    LOGGER.warning("%s", printable(without_secrets(message)))
