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

extensions = [
    Extension(
        ".".join(path.with_suffix("").parts),
        [path.as_posix()],
        extra_compile_args=[] if os.name == "nt" else ["-O2", "-g0", "-fwrapv"],
    )
    for path in sorted(Path("zonestore").rglob("_[a-z]*.py"))
]

# Cython's memoryviews and function objects, compiled once and not into each module.
SHARED = "zonestore._cython"

setup(
    ext_modules=cythonize(
        [*extensions, Extension(SHARED, [], extra_compile_args=extensions[0].extra_compile_args)],
        build_dir="build/cython",
        compiler_directives=DIRECTIVES,
        shared_utility_qualified_name=SHARED,
        quiet=True,
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
