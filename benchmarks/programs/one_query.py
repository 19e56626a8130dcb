"""Runs SQL on the table `zones`, a trace or plain Parquet. It prints the rows or, with `--repeat`, the time."""

import json
import statistics
import sys
import timeit

file, query, *repeat = sys.argv[1:]
if file.endswith(".zones"):
    import zonestore

    trace = zonestore.open(file)

    def ask():
        return trace.sql(query).rows()

else:
    import duckdb

    duckdb.read_parquet(file).create_view("zones")

    def ask():
        return duckdb.sql(query).fetchall()


print(json.dumps(statistics.median(timeit.repeat(ask, number=1, repeat=11)) if repeat else ask()))
