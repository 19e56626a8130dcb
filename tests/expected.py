"""Traces with independent expected values, and the check of a trace against them."""

import json
from collections import Counter
from pathlib import Path

import polars as pl

SAMPLES = Path(__file__).parent / "samples"
# Not part of the repository. The tests that need it are left out where it is absent.
SHARED = Path(__file__).parents[2] / "shared"
CORPUS = SHARED / "corpus"
GPT = SHARED / "open" / "gpt"
SUFFIX = ".expected.json"


def inputs_in(folder):
    return [path.with_name(path.name.removesuffix(SUFFIX)) for path in sorted(folder.glob(f"*{SUFFIX}"))]


def expected_of(path):
    return json.loads(path.with_name(path.name + SUFFIX).read_text(encoding="utf-8"))


def all_inputs():
    """The samples, and those of the shared inputs that are not among them."""
    inputs = {}
    for folder in [*sorted(SAMPLES.glob("*")), SHARED / "cases", *sorted(CORPUS.glob("*"))]:
        for path in inputs_in(folder):
            inputs.setdefault(short_name(path), path)
    return list(inputs.values())


def readable_inputs():
    return [path for path in all_inputs() if not expected_of(path).get("error")]


def timed_inputs():
    """All but SYCL's logs, which have no timestamps."""
    return [path for path in readable_inputs() if path.suffix != ".log"]


def short_name(path):
    return f"{path.parent.name}/{path.name}"


def figures(trace):
    """Count and total for each kind and name: what every conversion must keep."""
    return {(row["kind"], row["name"]): (row["count"], row["sum_ns"]) for row in trace.stats().to_dicts()}


def check(trace, expected):
    info = trace.info()
    zones = trace.search()
    complete = zones.filter("complete")
    if isinstance(expected["zones"], list):
        assert complete.height == len(expected["zones"])
        _check_listed(complete, expected["zones"], expected.get("tolerance_ns", 0))
    else:
        assert info["zones"] == expected["zones"]
    _check_listed(complete, expected.get("spot", []), expected.get("tolerance_ns", 0))
    _check_names(trace, expected)

    parents = complete.join(zones.select(parent_id="id", parent="name"), on="parent_id")
    launched = complete.filter(pl.col("kind") == "gpu", pl.col("role") != "annotation")
    found = {
        "incomplete": lambda: info["incomplete"],
        "linked": lambda: info["linked"],
        "gpu_tracks": lambda: sum(track.kind == "gpu" for track in trace.tracks),
        "threads": lambda: sum(track.zones > 0 for track in trace.tracks),
        "warns": lambda: bool(trace.warnings),
        "skipped_batches": lambda: sum(w.count for w in trace.warnings if w.code == "adreno_batch_skipped"),
        "link_delay_ns": lambda: complete.filter(pl.col("role") != "annotation")["launch_delay_ns"].sum(),
        "max_depth": lambda: complete["depth"].max(),
        "status": lambda: dict(Counter(complete["status"].drop_nulls())),
        "children": lambda: dict(Counter(parents["parent"])),
        "producer": lambda: info["producer"],
        "gpu_contexts": lambda: sum(context.kind == "gpu" for context in trace.contexts),
        "ranks": lambda: sorted({context.rank for context in trace.contexts if context.kind == "gpu"}),
        "busy_ns": lambda: trace.gpu().contexts["busy_ns"].sum(),
        "calls": lambda: trace.calls().height,
        "launch_delays_ns": lambda: launched.sort("start_ns")["launch_delay_ns"].to_list(),
        "args": lambda: {name: json.loads(zones.filter(name=name)["args"].item()) for name in expected["args"]},
    }
    keys = found.keys() & expected.keys()
    assert {key: found[key]() for key in keys} == {key: expected[key] for key in keys}


def _check_listed(zones, listed, tolerance):
    for name, start, duration, depth, kind in listed:
        assert zones.filter(
            pl.col("name") == name,
            pl.col("kind") == kind,
            (pl.col("start_ns") - start).abs() <= tolerance,
            (pl.col("duration_ns") - duration).abs() <= tolerance,
            depth is None or pl.col("depth") == depth,
        ).height, (name, start, duration, depth, kind)


def _check_names(trace, expected):
    # A name has a row for each role, and the expected total is the plain sum.
    figures = pl.col("count", "self_ns").sum(), pl.min("min_ns"), pl.max("max_ns"), pl.sum("sum_ns").alias("total_ns")
    rows = {(row["kind"], row["name"]): row for row in trace.stats().group_by("kind", "name").agg(figures).to_dicts()}
    tolerance = expected.get("tolerance_ns", 0)
    if expected.get("by_name_is_complete"):
        assert rows.keys() == {(row["kind"], row["name"]) for row in expected["by_name"]}
    for want in expected.get("by_name", []):
        got = rows[want["kind"], want["name"]]
        assert got["count"] == want["count"], want
        for figure in want.keys() & {"total_ns", "self_ns", "min_ns", "max_ns"}:
            allowed = tolerance * (want["count"] if figure in ("total_ns", "self_ns") else 1)
            assert abs(got[figure] - want[figure]) <= allowed, (figure, got, want)
