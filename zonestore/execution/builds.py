"""Tells one build of the package from another. Many builds share a version number."""

import hashlib
from functools import cache
from importlib import import_module
from pathlib import Path


def build() -> str:
    return f"{import_module('zonestore').__version__} (build {_source_digest()})"


@cache
def _source_digest() -> str:
    """The compiled modules are installed with their source, so this covers them too."""
    package, digest = Path(__file__).parents[1], hashlib.sha256()
    for name in sorted(path.relative_to(package).as_posix() for path in package.rglob("*.p[xy]*")):
        if name.endswith((".py", ".pxd")):
            digest.update(name.encode() + (package / name).read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:12]
