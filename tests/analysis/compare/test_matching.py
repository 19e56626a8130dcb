"""Names that are one thing, and numbers that tell things apart."""

import pyarrow as pa
import pytest
from runs import changed, loop

import zonestore
from zonestore.query.naming import moved_functions


@pytest.fixture
def compare(tmp_path):
    return lambda base, candidate, **options: zonestore.compare(
        base.save(tmp_path), candidate.save(tmp_path), **options
    )


def launching(*kernels):
    def each(recording, _):
        for kernel in kernels:
            recording.kernel(*kernel)

    return loop(each=each)


@pytest.mark.parametrize(
    ("name", "time", "verdict"),
    [("filter_v2", 80, "renamed"), ("top_k", 80, "renamed"), ("filter_v2", 100, "slower"), ("filter_v2", 40, "faster")],
)
def test_a_renamed_kernel_is_one_row(compare, name, time, verdict):
    result = compare(launching(("filter", 80)), launching((name, time)))
    assert (changed(result), result.regressed) == ({name: verdict}, verdict == "slower")
    assert result.rows.select("base_name", "base_count", "candidate_count").row(0) == ("filter", 40, 40)


def test_several_renamed_kernels_find_their_own_successors(compare):
    base = launching(("scale_rows", 50), ("scale_columns", 50))
    rows = compare(base, launching(("v2::scale_columns", 50), ("v2::scale_rows", 70))).rows
    assert rows.select("base_name", "name", "verdict").rows()[:2] == [
        ("scale_rows", "v2::scale_rows", "slower"),
        ("scale_columns", "v2::scale_columns", "renamed"),
    ]


def test_a_new_kernel_of_another_operator_is_no_renamed_one(compare):
    result = compare(launching(("relu", 30, "aten::relu")), launching(("sort", 30, "aten::sort")), kind="gpu")
    assert (changed(result), result.regressed) == ({"sort": "new", "relu": "gone"}, True)


@pytest.mark.parametrize(("time", "regressed"), [(50, False), (90, True)])
def test_kernels_that_take_over_within_an_operator_are_judged_together(compare, time, regressed):
    base = launching(("split_k", 20, "aten::mm"), ("split_k", 20, "aten::mm"), ("reduce", 20, "aten::mm"))
    assert compare(base, launching(("tile_256", time, "aten::mm")), kind="gpu").regressed == regressed


@pytest.mark.parametrize(("time", "regressed"), [(100, False), (400, True)])
def test_a_kernel_that_fuses_much_of_the_work_is_judged_against_it(compare, time, regressed):
    base = launching(("add", 150, "aten::add"), ("gelu", 150, "aten::gelu"))
    assert compare(base, launching(("triton_fused", time)), kind="gpu").regressed == regressed


def test_other_kernels_for_the_same_operators_are_compared_by_operator(compare):
    base = launching(("nvjet", 2000, "aten::mm"), ("flash", 1000, "aten::attention"))
    other = launching(*[("Cijk", 700, "aten::mm")] * 2, *[("attn_fwd", 650, "aten::attention")] * 2)
    rows = compare(base, other, by="op", kind="gpu").rows
    assert rows.select("op", "regressed", "base_count", "candidate_count").rows() == [
        ("aten::attention", True, 40, 80),
        ("aten::mm", False, 40, 80),
        ("ProfilerStep#N", False, 40, 40),
    ]


@pytest.mark.parametrize("by", ["op", "op,name", "category", "name,track", "args.stream", "kernel_class"])
def test_groups_have_the_figures_of_stats(tmp_path, by):
    base, candidate = (launching((name, 50, "aten::mm"), ("relu", 9, "aten::relu")).save(tmp_path) for name in "ab")
    rows, keys = zonestore.compare(base, candidate, by=by, group_names=False).rows, ["kind", *by.split(",")]
    for side, path in (("base", base), ("candidate", candidate)):
        figures = ["count", "self_ns", "total_ns"]
        found = rows.filter(rows[f"{side}_count"] > 0).select(*keys, *(f"{side}_{figure}" for figure in figures))
        with zonestore.open(path) as trace:
            assert set(found.rows()) == set(trace.stats(by=by).select(*keys, *figures).rows())


@pytest.mark.parametrize("form", ["model.py({}): forward", "$model.py:{} forward", "forward (model.py:{})"])
def test_a_python_function_is_matched_wherever_it_moves(compare, tmp_path, form):
    base = loop(stages={form.format(10): 200, form.format(22): 50})
    moved = loop(stages={form.format(22): 200, form.format(34): 100})
    rows = compare(base, moved).rows.filter("regressed").select("base_name", "name", "verdict").rows()
    assert rows == [(form.format(22), form.format(34), "slower")]
    with zonestore.open(base.save(tmp_path)) as old, zonestore.open(moved.save(tmp_path)) as new:
        tree = new.flame(base=old)
    assert (tree["count"] == tree["base_count"]).all()


def test_functions_that_cannot_be_paired_share_a_row():
    runs = [pa.array([f"a.py({line}): f" for line in lines], pa.large_string()) for lines in ([1, 5], [2, 6, 9])]
    assert [set(moves.values()) for moves in moved_functions(runs)] == [{"a.py(N): f"}] * 2
    assert moved_functions([runs[1][:2], runs[1]]) == [{}, {}]


BATCHES = {"infer(batch=1)": 100, "infer(batch=64)": 4000}


def test_a_number_that_recurs_is_no_counter(compare):
    result = compare(loop(stages=BATCHES), loop(stages=BATCHES | {"infer(batch=1)": 300}))
    assert (changed(result), result.regressed) == ({"infer(batch=1)": "slower"}, True)
    assert "infer(batch=64)" in result.rows["name"]


def test_another_mix_of_such_numbers_is_no_regression(compare):
    def serving(large):
        return loop(each=lambda recording, step: recording.cpu(*list(BATCHES.items())[step % 4 < large]))

    result = compare(serving(1), serving(3))
    assert (changed(result), result.regressed) == (dict.fromkeys(BATCHES, "other_inputs"), False)


def test_a_counter_that_recurs_stays_one_row(compare):
    def epochs(steps, time):
        return loop(steps, each=lambda recording, step: recording.cpu(f"Batch {step // 2}", time))

    assert changed(compare(epochs(200, 100), epochs(240, 100))) == {}
    assert changed(compare(epochs(200, 100), epochs(200, 130))) == {"Batch N": "slower"}
