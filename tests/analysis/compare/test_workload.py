"""Runs on different inputs."""

import random
from itertools import permutations

import pytest
from expected import CORPUS
from hypothesis import given
from hypothesis import strategies as st
from runs import Recording, loop

import zonestore

GPT = CORPUS.parent / "open" / "gpt"
STATED = ["shapes", "grids", "shapes without steps", "grids without steps"]


def serve(folder, lengths, stated="shapes", *, head=600, attention=1.0, heads=1, repeats=1, head_size=1, flash="flash"):
    """Each request runs two kernels whose time follows its length, one of them picked by it, and two that do not."""
    recording = Recording(len(lengths) + sum(lengths))

    def kernel(name, time, op, size):
        recording.kernel(name, time, op, [[size, 64]] if "shapes" in stated else None, size)

    for number, length in enumerate(lengths):
        with recording.around("request") if "without" in stated else recording.step(number):
            kernel(f"gemm_tile_{length // 128}", length / 2, "aten::mm", length)
            for _ in range(repeats):
                kernel(flash, attention * length**2 / 1000, "aten::attention", length)
            kernel("norm", 100, "aten::norm", 8)
            for _ in range(heads):
                kernel("head", head * head_size, "aten::head", round(100 * head_size))
    return recording.save(folder)


def drawn(seed, choices=range(64, 1024), count=12):
    return random.Random(seed).choices(choices, k=count)


def failing(result):
    return result.rows.filter("regressed", kind="gpu").select("name", "verdict").rows()


@given(st.integers(0, 999), st.sampled_from(STATED), st.sampled_from([600, 720]))
def test_other_lengths_pass_and_hide_no_slower_kernel(tmp_path_factory, seed, stated, head):
    folder, lengths = tmp_path_factory.mktemp("lengths"), [drawn(seed), drawn(seed + 1000)]
    result = zonestore.compare(serve(folder, lengths[0], stated), serve(folder, lengths[1], stated, head=head))
    assert (failing(result), result.inconclusive) == ([("head", "slower")] if head > 600 else [], None)
    assert result.regressed == (head > 600)
    shares = []
    for own, other, fixed in zip(lengths, lengths[::-1], (700, 100 + head), strict=True):
        times = [(length in other, length / 2 + length**2 / 1000) for length in own]
        shares.append(1 - sum(time for shared, time in times if not shared) / sum(fixed + time for _, time in times))
    assert result.compared["gpu"] == pytest.approx(min(shares), abs=0.01)


@pytest.mark.parametrize("stated", STATED)
def test_a_kernel_is_judged_on_the_lengths_that_both_sides_have(tmp_path, stated):
    short, long = [128] * 20 + [512] * 4 + [900] * 2, [128] * 4 + [512] * 16 + [900] * 6
    assert not zonestore.compare(serve(tmp_path, short, stated), serve(tmp_path, long, stated)).regressed
    result = zonestore.compare(serve(tmp_path, long, stated), serve(tmp_path, short, stated, attention=1.3))
    row = result.rows.row(0, named=True)
    assert failing(result) == [("flash", "slower")]
    assert row["ratio"] < 1 and row["compared_ratio"] == pytest.approx(1.3, abs=0.02)


@pytest.mark.parametrize("stated", STATED)
@pytest.mark.parametrize("seed", [1, 2])
def test_more_calls_fail_on_the_same_inputs_and_on_others(tmp_path, stated, seed):
    base = serve(tmp_path, drawn(1), stated)
    for change, name in (({"heads": 2}, "head"), ({"repeats": 2}, "flash")):
        assert [row[0] for row in failing(zonestore.compare(base, serve(tmp_path, drawn(seed), stated, **change)))] == [
            name
        ]


@pytest.mark.parametrize("lengths", [[256] * 12, drawn(1)])
def test_one_operator_with_more_data_is_a_change_of_the_code(tmp_path, lengths):
    result = zonestore.compare(serve(tmp_path, lengths), serve(tmp_path, lengths, head_size=1.25))
    assert (failing(result), result.compared) == ([("head", "slower")], None)


@pytest.mark.parametrize("stated", STATED)
def test_another_fixed_length_passes(tmp_path, stated):
    result = zonestore.compare(serve(tmp_path, [256] * 12, stated), serve(tmp_path, [380] * 12, stated))
    assert not result.regressed and not result.inconclusive
    assert result.compared["gpu"] == pytest.approx(700 / (700 + 190 + 144.4), abs=0.01)


@pytest.mark.parametrize("stated", ["shapes", "shapes without steps"])
@pytest.mark.parametrize(("attention", "verdict"), [(1, "renamed"), (1.3, "slower")])
def test_a_renamed_kernel_is_followed_across_lengths(tmp_path, stated, attention, verdict):
    base, lengths = (drawn(seed, range(64, 1024, 128), 30) for seed in (1, 2))
    renamed = serve(tmp_path, lengths, stated, attention=attention, flash="flash_v3")
    result = zonestore.compare(serve(tmp_path, base, stated), renamed)
    assert result.rows.select("base_name", "verdict").row(0) == ("flash", verdict)
    assert result.regressed == (verdict == "slower")


def test_sizes_that_did_not_grow_explain_no_added_time(tmp_path):
    base = serve(tmp_path, [384] * 12)
    assert ("flash", "slower") in failing(zonestore.compare(base, serve(tmp_path, [383] * 12, attention=3)))


@pytest.mark.parametrize(("factor", "regressed"), [(1, False), (3, True)])
def test_host_work_without_sizes_may_grow_as_the_kernels_do(tmp_path, factor, regressed):
    def program(length, factor):
        def each(recording, _):
            recording.cpu("tokenize", length * factor, "user_annotation")
            for name in ("embed", "attend"):
                recording.kernel(name, length / 10, f"aten::{name}", [[length]])

        return loop(each=each).save(tmp_path)

    assert zonestore.compare(program(200, 1), program(400, factor)).regressed == regressed


def test_an_operator_whose_shape_hides_its_size_is_compared_by_its_grid(tmp_path):
    def program(lengths):
        def each(recording, step):
            recording.kernel("gather", lengths[step], "aten::index", [[20_000, 512], []], lengths[step])
            recording.kernel("norm", lengths[step] / 10, "aten::norm", [[lengths[step]]])

        return loop(len(lengths), each=each).save(tmp_path)

    result = zonestore.compare(program([100, 100, 200, 900] * 5), program([100, 300, 800, 900] * 5), kind="gpu")
    assert not result.regressed and result.rows.filter(name="gather")["compared_ratio"][0] == pytest.approx(1, abs=0.02)


def test_the_user_can_say_that_the_inputs_are_the_same(tmp_path):
    base, padded = serve(tmp_path, drawn(1)), serve(tmp_path, [1024] * 12)
    assert [zonestore.compare(base, padded, same_inputs=same).regressed for same in (False, True)] == [False, True]


def decoding(folder, seed, *, samples=1, extra=False):
    """Every token takes the same kernels, and only the number of tokens varies."""

    def each(recording, step):
        for _ in range(tokens[step]):
            for name in ("embed", "attend", "project", *["sample"] * samples):
                recording.kernel(name, 200, f"aten::{name}", [[1, 64]], 1)
        if extra and step % 2:
            recording.kernel("sort", 900, "aten::sort", [[tokens[step]]], 1)

    tokens = drawn(seed, range(2, 20), 24)
    return loop(24, each=each).save(folder)


@pytest.mark.parametrize("seed", range(2, 8))
def test_other_numbers_of_tokens_pass_and_hide_no_further_work(tmp_path, seed):
    base = decoding(tmp_path, 1)
    result = zonestore.compare(base, decoding(tmp_path, seed))
    assert not result.regressed and not result.inconclusive
    assert failing(zonestore.compare(base, decoding(tmp_path, seed, samples=3))) == [("sample", "more_calls")]
    assert failing(zonestore.compare(base, decoding(tmp_path, seed, extra=True))) == [("sort", "new")]


def test_a_slower_rank_is_named_where_each_rank_has_its_own_inputs(tmp_path):
    for rank in range(16):
        for side, seed in (("base", rank), ("rerun", 100 + rank), ("slower", 200 + rank)):
            lengths, attention = drawn(seed, range(384, 640), 24), 2.2 if (side, rank) == ("slower", 3) else 1
            path = serve(tmp_path / side, lengths, attention=attention)
            path.rename(path.with_name(f"rank-{rank}.json"))
    rerun, slower = (zonestore.compare(tmp_path / "base", tmp_path / side) for side in ("rerun", "slower"))
    assert not rerun.regressed and slower.rows.filter("regressed").select("name", "ranks").rows() == [("flash", [3])]


def test_too_little_in_common_is_no_answer(tmp_path):
    base, candidate = (serve(tmp_path, drawn(1, range(first, 4000, 2))) for first in (2000, 2001))
    assert "% of the GPU time could be compared" in zonestore.compare(base, candidate).inconclusive


@pytest.mark.skipif(not GPT.exists(), reason="the recorded traces are absent")
def test_a_model_that_decodes_requests_of_random_length():
    traces = {path.name.split(".")[0][7:]: zonestore.open(path) for path in GPT.glob("decode_*")}
    for base, candidate in permutations(["seed1", "seed1b", "seed2", "seed3"], 2):
        result = zonestore.compare(traces[base], traces[candidate])
        assert not result.regressed and not result.inconclusive
    firsts = {
        "slow20": ("logit_filter", "slower", True),
        "renamed": ("logit_filter_v2", "renamed", False),
        "sync": ("cudaDeviceSynchronize", "more_calls", True),
    }
    for base in ("seed1", "seed2"):
        for candidate, first in firsts.items():
            result = zonestore.compare(traces[base], traces[candidate])
            assert (result.rows.select("name", "verdict", "regressed").row(0), result.regressed) == (first, first[2])
    for trace in traces.values():
        trace.close()
