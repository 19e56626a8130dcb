"""Compiles the byte-level loops: every module named `_name.py` is typed Python for Cython."""

import os
from multiprocessing import get_start_method
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

# Every index into an array is checked. A loop that walks bytes through a pointer checks its own bounds.
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": True,
    "wraparound": False,
    "initializedcheck": False,
    "cdivision": True,
    "auto_pickle": False,
    "show_performance_hints": False,
}

# The sanitizers of `make test-sanitized` and `make fuzz`, which each build into a folder of their own.
if sanitizers := os.environ.get("ZONESTORE_SANITIZE"):
    FLAGS = ["-O1", "-g1", "-fwrapv", "-DZONESTORE_SANITIZE", f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all"]
    # The ordinary build tests the vector instructions, so this one tests what other processors run.
    FLAGS += [] if "fuzzer" in sanitizers else ["-DZONESTORE_PORTABLE"]
else:
    FLAGS = [] if os.name == "nt" else ["-O3", "-g0", "-fwrapv"]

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
        # Its workers are forked. Elsewhere they would run this script again.
        nthreads=os.cpu_count() if get_start_method() == "fork" else 0,
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
