"""Fetches the event rows of a generated database, and prints their number."""

import runpy
import sqlite3
import sys
from pathlib import Path

tables = runpy.run_path(str(Path(__file__).parents[1] / "generate" / f"{sys.argv[2]}.py"))["EVENT_TABLES"]
database = sqlite3.connect(sys.argv[1])
print(sum(len(database.execute(f"SELECT * FROM {table}").fetchall()) for table in tables))
