"""The same questions in each engine: `questions.py ENGINE QUESTION FILE [--repeat]`.

Prints a digest of the answer, or with `--repeat` the median seconds of asking again in the same process.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

RARE_NAME = "network tick"
# Within the busy part of a frame.
SINCE_NS = 100_008_400_000
UNTIL_NS = SINCE_NS + 1_000_000
FLAME_UNTIL_NS = SINCE_NS + 100_000_000

COMMANDS = {
    "rare_name": ("search", "--name", RARE_NAME),
    "longest": ("search", "--sort", "duration", "--limit", "100"),
    "window": ("search", "--since", f"{SINCE_NS}ns", "--until", f"{UNTIL_NS}ns"),
    "percentiles": ("stats", "--percentiles", "50,99"),
    "window_flame": ("flame", "--since", f"{SINCE_NS}ns", "--until", f"{FLAME_UNTIL_NS}ns"),
}

Questions = dict[str, Callable[[], Any]]


def digest(question: str, rows: list[dict[str, Any]]) -> Any:
    if question == "percentiles":
        return sorted([row["kind"], row["name"], row["p50_ns"], row["p99_ns"]] for row in rows)
    if question != "window_flame":
        return sorted([row["id"], row["name"], row["duration_ns"], row["self_ns"]] for row in rows)
    names: dict[str, list[int]] = {}
    for row in rows:
        sums = names.setdefault(row["path"][-1] if "path" in row else row["name"], [0, 0, 0])
        sums[:] = sums[0] + row["count"], sums[1] + row["total_ns"], sums[2] + row["self_ns"]
    return names


def ask_zonestore(file: str) -> Questions:
    import zonestore

    trace = zonestore.open(file)
    return {
        "stats": trace.stats,
        "rare_name": lambda: trace.search(name=RARE_NAME),
        "longest": lambda: trace.search(sort="duration", limit=100),
        "window": lambda: trace.search(since=SINCE_NS, until=UNTIL_NS),
        "percentiles": lambda: trace.stats(percentiles=[50, 99]),
        "window_flame": lambda: trace.flame(since=SINCE_NS, until=FLAME_UNTIL_NS),
    }


def ask_duckdb(file: str) -> Questions:
    import duckdb

    database = duckdb.connect()
    database.execute("SET parquet_metadata_cache = true")
    database.read_parquet(file).create_view("zones")

    def query(sql: str) -> Callable[[], Any]:
        def rows() -> list[dict[str, Any]]:
            result = database.execute(sql)
            return [dict(zip((c[0] for c in result.description), row, strict=True)) for row in result.fetchall()]

        return rows

    def window(until_ns: int) -> str:
        return f"FROM zones WHERE offset_ns < {until_ns} AND offset_ns + duration_ns > {SINCE_NS}"

    return {
        "rare_name": query(f"FROM zones WHERE name = '{RARE_NAME}' ORDER BY offset_ns"),
        "longest": query("FROM zones ORDER BY duration_ns DESC, id LIMIT 100"),
        "window": query(f"{window(UNTIL_NS)} ORDER BY offset_ns"),
        "percentiles": query(
            """SELECT kind, name, p[1] AS p50_ns, p[2] AS p99_ns
            FROM (SELECT kind, name, quantile_disc(duration_ns, [0.5, 0.99]) AS p FROM zones GROUP BY ALL)"""
        ),
        "window_flame": query(
            f"""WITH inside AS MATERIALIZED (
                SELECT id, parent_id, path_id, name,
                    least(offset_ns + duration_ns, {FLAME_UNTIL_NS}) - greatest(offset_ns, {SINCE_NS}) AS ns
                {window(FLAME_UNTIL_NS)}
            )
            SELECT name, count(*) AS count, sum(ns) AS total_ns, sum(ns - coalesce(covered, 0)) AS self_ns
            FROM inside LEFT JOIN (SELECT parent_id AS id, sum(ns) AS covered FROM inside GROUP BY ALL) USING (id)
            GROUP BY path_id, name"""
        ),
    }


def ask_polars(file: str) -> Questions:
    import polars as pl

    zones = pl.scan_parquet(file)
    start, duration = pl.col("offset_ns"), pl.col("duration_ns")

    def window(until_ns: int) -> pl.LazyFrame:
        return zones.filter(start < until_ns, start + duration > SINCE_NS)

    def window_flame() -> pl.DataFrame:
        clipped = (start + duration).clip(upper_bound=FLAME_UNTIL_NS) - start.clip(SINCE_NS)
        inside = window(FLAME_UNTIL_NS).select("id", "parent_id", "path_id", "name", ns=clipped).collect()
        covered = inside.group_by(id="parent_id").agg(covered=pl.col("ns").sum())
        own = pl.col("ns") - pl.col("covered").fill_null(0)
        paths = inside.join(covered, "id", "left").group_by("path_id", "name")
        return paths.agg(count=pl.len(), total_ns=pl.col("ns").sum(), self_ns=own.sum())

    ranked = {f"p{p}_ns": duration.sort().get((pl.len() * p + 99) // 100 - 1) for p in (50, 99)}
    return {
        "rare_name": zones.filter(name=RARE_NAME).sort("offset_ns").collect,
        "longest": zones.top_k(100, by=["duration_ns", "id"], reverse=[False, True]).collect,
        "window": window(UNTIL_NS).sort("offset_ns").collect,
        "percentiles": zones.group_by("kind", "name").agg(**ranked).collect,
        "window_flame": window_flame,
    }


def main(engine: str, question: str, file: str, repeat: str = "") -> None:
    ask = {"zonestore": ask_zonestore, "duckdb": ask_duckdb, "polars": ask_polars}[engine](file)[question]
    answer = ask()
    if not repeat:
        print(json.dumps(digest(question, answer if isinstance(answer, list) else answer.to_dicts())))
        return
    seconds = []
    for _ in range(7):
        start = time.perf_counter()
        ask()
        seconds.append(time.perf_counter() - start)
    print(sorted(seconds)[len(seconds) // 2])


if __name__ == "__main__":
    main(*sys.argv[1:])
