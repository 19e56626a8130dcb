"""Has DuckDB write a trace with its defaults. Rows stay in call order, with self times and paths ready-made."""

import sys

import duckdb

import zonestore

trace = zonestore.open(sys.argv[1])
columns = "id, parent_id, kind, context, track, name, path_id, offset_ns, duration_ns, self_ns, depth, args"
duckdb.sql(f"SELECT {columns} FROM trace").write_parquet(sys.argv[2])
