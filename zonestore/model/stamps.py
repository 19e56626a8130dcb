"""The stamp by which a conversion shows which inputs it was made from, without naming them.

It is two digests of paths: of the inputs as they were given, and of the files that those led to. So a folder with new
files counts as the same input, and so do the same files reached in another way.
"""

import hashlib
import os
import re
from collections.abc import Iterable

# Where a format has keys.
KEY = "zonestore_converted_from"
PATTERN = "[0-9a-f]{32}"
# Stands for the stamp of a conversion that has none.
UNKNOWN_INPUTS = ""
# What a `.zones` file that a `Writer` made states as its source.
# In version 1, which has no stamp, all others are conversions.
WRITER_FORMAT = "writer"

_DIGITS = 16


def stamp_of(given: Iterable[str], files: Iterable[str]) -> str:
    return _digest(given) + _digest(files)


def as_text(stamp: str) -> str:
    """For a format that has only room for a remark."""
    return f"{KEY}={stamp}"


def stamp_in(data: bytes) -> str | None:
    found = re.search(as_text(f"({PATTERN})").encode(), data)
    return found and found[1].decode()


def have_same_inputs(one: str, other: str) -> bool:
    return bool(one) and (one[:_DIGITS] == other[:_DIGITS] or one[_DIGITS:] == other[_DIGITS:])


def _digest(paths: Iterable[str]) -> str:
    return hashlib.sha256(os.fsencode("\0".join(sorted(set(paths))))).hexdigest()[:_DIGITS]
