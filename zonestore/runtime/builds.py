"""Tells one build of the package from another. Many builds share a version number."""

# ruff: noqa: PTH
import hashlib
import os
from functools import cache
from importlib import import_module
from pathlib import Path


def build() -> str:
    return f"{import_module('zonestore').__version__} (build {_source_digest()})"


@cache
def _source_digest() -> str:
    """The compiled modules are installed with their source, so this covers them too."""
    digest = hashlib.sha256()
    # Each question to a cached import waits for this, and `rglob` takes several times as long.
    for folder, folders, names in os.walk(Path(__file__).parents[1]):
        folders[:] = sorted(set(folders) - {"__pycache__"})
        for name in sorted(name for name in names if name.endswith((".py", ".pxd"))):
            digest.update(name.encode() + Path(folder, name).read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:12]
