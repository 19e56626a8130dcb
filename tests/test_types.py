"""A user's program, as `mypy --strict` sees it."""

import subprocess
import sys
from pathlib import Path

import pytest

import zonestore

ROOT = Path(__file__).parents[1]
USES = """
import io
from pathlib import Path
from typing import BinaryIO, Unpack, assert_type

import duckdb
import polars as pl
import zonestore


def ask(file: BinaryIO, rows: duckdb.DuckDBPyRelation, **filters: Unpack[zonestore.Filters]) -> zonestore.GpuUsage:
    trace = zonestore.open([zonestore.open(file), Path("a"), "b", io.BytesIO(), pl.LazyFrame(), rows])
    trace = trace.with_columns(pl.col("op"), size=1).filter(longer_than=1.5, frame=[1, 2])
    trace.save(io.BytesIO(), redact="names")
    assert_type(trace.sql("", [1], **filters), pl.DataFrame)
    assert_type(trace.frame_times(), pl.DataFrame)
    assert_type(trace.gpu().gaps, pl.DataFrame)
    trace.stats(nmae="a")  # type: ignore[call-arg]
    return trace.gpu()
"""


def test_every_public_type_can_annotate_a_strict_program(tmp_path):
    pytest.importorskip("mypy")
    types = [name for name in zonestore.__all__ if isinstance(getattr(zonestore, name), type)]
    (tmp_path / "mine.py").write_text(USES + "".join(f"the_{name}: zonestore.{name}\n" for name in types))
    files = [tmp_path / "mine.py", ROOT / "examples/ticks-reader/ticks_reader.py"]
    # Without the project's own settings, and with no word on the package itself, as if that were installed.
    options = ["--strict", "--config-file=", "--follow-imports=silent", f"--cache-dir={ROOT / '.mypy_cache/user'}"]
    done = subprocess.run([sys.executable, "-m", "mypy", *options, *files], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
