"""Runs on different inputs."""

import random
from itertools import permutations

import pytest
from expected import CORPUS
from hypothesis import given
from hypothesis import strategies as st
from runs import Recording

import zonestore

GPT = CORPUS.parent / "open" / "gpt"
STATED = ["shapes", "grids", "shapes without steps", "grids without steps"]


def serve(folder, lengths, stated="shapes", *, head=600, attention=1.0, heads=1, repeats=1, head_size=1):
    """Each request runs two kernels whose time follows its length, one of them picked by it, and two that do not."""
    recording = Recording(len(lengths) + sum(lengths))

    def kernel(name, time, op, size):
        recording.kernel(name, time, op, [[size, 64]] if "shapes" in stated else None, size)

    for number, length in enumerate(lengths):
        with recording.around("request") if "without" in stated else recording.step(number):
            kernel(f"gemm_tile_{length // 128}", length / 2, "aten::mm", length)
            for _ in range(repeats):
                kernel("flash", attention * length**2 / 1000, "aten::attention", length)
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
    result = zonestore.compare(serve(tmp_path, [256] * 12, stated), serve(tmp_path, [640] * 12, stated))
    assert not result.regressed and not result.inconclusive
    assert result.compared["gpu"] == pytest.approx(700 / (700 + 320 + 409.6), abs=0.01)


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
