"""Compiles the byte-level loops: every module named `_name.py` is typed Python for Cython."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

# Each loop checks the bounds of what it reads from a file itself.
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "initializedcheck": False,
    "cdivision": True,
    "auto_pickle": False,
}

# `make fuzz` builds with clang, and with this set, into a folder of its own. Without optimising it compiles several
# times faster, and a fuzzer spends its time in the libraries around these loops.
if os.environ.get("ZONESTORE_SANITIZE"):
    FLAGS = ["-O0", "-g1", "-fwrapv", "-fsanitize=address,undefined,fuzzer-no-link", "-fno-sanitize-recover=all"]
else:
    FLAGS = [] if os.name == "nt" else ["-O2", "-g0", "-fwrapv"]

extensions = [
    Extension(
        ".".join(path.with_suffix("").parts),
        [path.as_posix()],
        extra_compile_args=FLAGS,
    )
    for path in sorted(Path("zonestore").rglob("_[a-z]*.py"))
]

# Cython's memoryviews and function objects, compiled once and not into each module.
SHARED = "zonestore._cython"

setup(
    ext_modules=cythonize(
        [*extensions, Extension(SHARED, [], extra_compile_args=FLAGS)],
        build_dir="build/cython",
        compiler_directives=DIRECTIVES,
        shared_utility_qualified_name=SHARED,
        quiet=True,
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
