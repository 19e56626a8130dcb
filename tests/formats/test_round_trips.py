"""A conversion changes no answer."""

import json
from collections import Counter

import polars as pl
import pytest
from building import Zone, budgets, build, zone_lists
from expected import CORPUS, SAMPLES, readable_inputs, short_name
from hypothesis import given, settings
from sweeps import one_in

import zonestore

TIMELINES = ["json", "pftrace", "tracy"]
SUFFIXES = [*TIMELINES, "parquet", "arrow", "csv"]
TRACES = [
    SAMPLES.parents[1] / "examples/train.pt.trace.json.gz",
    SAMPLES.parents[1] / "examples/cuda-base.tracy",
    *one_in(2, [path for path in readable_inputs() if path.is_relative_to(SAMPLES) and path.parent.name != "cases"]),
    # One of each sort: async zones, ranks, drifting clocks, ranges that cross, and API calls with results.
    *CORPUS.glob("chrome/node-20.json.gz"),
    *CORPUS.glob("chrome/kineto-two-ranks"),
    *CORPUS.glob("tracy/pair-base.tracy"),
    *sorted(CORPUS.glob("nsight/*.sqlite*[!n]"))[:1],
]


def answers(trace):
    gpu = trace.gpu()
    tables = {
        "stats": trace.stats(),
        "by code": trace.stats(by="context,track,phase,op,kernel_class"),
        "flame": trace.flame(under_launch=True).drop("count"),
        "calls": trace.calls().select("api_kind", "name", "status", "failed", "level", "duration_ns", "args"),
        "busy": gpu.contexts,
        "launchers": gpu.launchers,
        "gaps": gpu.gaps,
    }
    return {name: Counter(map(repr, table.rows())) for name, table in tables.items()}


def check_round_trip(trace, expected, path):
    trace.save(path)
    with zonestore.open(path) as back:
        assert answers(back) == expected, path.suffix
        assert set(zonestore.compare(trace, back).rows["verdict"]) <= {"same"}


@pytest.mark.parametrize("suffix", SUFFIXES)
@settings(max_examples=12)
@given(zones=zone_lists(as_imported=True, incomplete=False), budget=budgets)
def test_any_zones_give_the_same_answers_after_a_conversion(tmp_path, suffix, zones, budget):
    # An import gives GPU work the activity that the builder leaves out.
    build(tmp_path / "built.zones", zones, budget).save(tmp_path / "built.arrow")
    with zonestore.open(tmp_path / "built.arrow") as trace:
        check_round_trip(trace, answers(trace), tmp_path / f"out.{suffix}")


@pytest.mark.parametrize("path", TRACES, ids=short_name)
def test_a_real_trace_gives_the_same_answers_after_a_conversion(path, tmp_path):
    with zonestore.open(path) as trace:
        expected, is_timed = answers(trace), trace.stats()["total_ns"].is_not_null().any()
        for suffix in SUFFIXES if is_timed else SUFFIXES[len(TIMELINES) :]:
            check_round_trip(trace, expected, tmp_path / f"out.{suffix}")


@pytest.mark.parametrize("args", [{"size": 64, "grid": [1, 2]}, {"text": '{"a":1}'}, {"text": '{"a":1} '}])
def test_arguments_come_back_from_the_text_of_a_tracy_zone(tmp_path, args):
    build(tmp_path / "in.zones", [Zone("a", 0, 1, args=args)]).save(tmp_path / "out.tracy")
    assert json.loads(zonestore.open(tmp_path / "out.tracy").search()["args"].item()) == args


@pytest.mark.parametrize("suffix", ["json", "pftrace", "parquet", "csv"])
def test_columns_of_ones_own_come_back(tmp_path, suffix):
    columns = {"occupancy": [0.5, None], "queue_name": ['a"}', "b"], "args": ['{"n":1}', None]}
    table = pl.DataFrame({"kind": ["gpu", "cpu"], "name": "a", "start_ns": 0, "duration_ns": 5, **columns})
    zonestore.open(table).save(tmp_path / f"out.{suffix}")
    back = zonestore.open(tmp_path / f"out.{suffix}").search().sort("kind", descending=True)
    assert back.select(*columns).to_dict(as_series=False) == columns


@pytest.mark.parametrize("suffix", TIMELINES)
def test_a_value_of_megabytes_comes_back(tmp_path, suffix):
    long = "v" * 3_000_000
    columns = {"args": [f'{{"k":"{long}"}}', None], "remark": [None, long], "size": [1, 2]}
    table = pl.DataFrame({"name": "a", "start_ns": [0, 9], "duration_ns": 5, **columns})
    zonestore.open(table).save(tmp_path / f"out.{suffix}")
    assert zonestore.open(tmp_path / f"out.{suffix}").search().select(*columns).equals(table.select(*columns))


@pytest.mark.parametrize("suffix", [".tracy", ".csv", ".parquet", ".arrow", ".json"])
def test_an_export_with_the_deepest_arguments_opens_again(tmp_path, suffix):
    args = '{"k":' + "[" * 1024 + "]" * 1024 + "}"
    (tmp_path / "in.json").write_text(f'[{{"ph":"X","name":"a","args":{args},"ts":1,"dur":2}}]')
    with zonestore.open(tmp_path / "in.json") as trace:
        trace.save(tmp_path / f"out{suffix}")
    with zonestore.open(tmp_path / f"out{suffix}") as trace:
        assert trace.search()["args"].to_list() == [args]
