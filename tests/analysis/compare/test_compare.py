import re
import runpy
from functools import partial
from itertools import permutations
from pathlib import Path

import pytest
from building import Zone, budgets, build, figures_by, zone_lists
from expected import CORPUS, SAMPLES
from hypothesis import given
from hypothesis import strategies as st
from runs import PROGRAM, US, changed, run

import zonestore
from zonestore import compare

ROOT = Path(__file__).parents[3]
TRAIN = [CORPUS / "pytorch" / f"train_{name}.pt.trace.json.gz" for name in ("base", "rerun", "rerun2")]
CUDA = [CORPUS / "tracy-cuda" / f"cuda-{name}.tracy" for name in ("base", "rerun")]
needs_corpus = pytest.mark.skipif(not CORPUS.exists(), reason="the corpus is absent")


@pytest.fixture
def make(tmp_path):
    return partial(run, tmp_path)


@given(zone_lists(), zone_lists(), budgets)
def test_figures_equal_the_plain_ones_and_no_alarm_is_below_the_thresholds(tmp_path_factory, old, new, budget):
    folder = tmp_path_factory.mktemp("compare")
    with build(folder / "old.zones", old, budget) as base, build(folder / "new.zones", new, budget) as candidate:
        rows = compare(base, candidate).rows.to_dicts()
        itself = compare(base, base)
    assert not itself.regressed and not changed(itself)
    before, after = (figures_by(zones, lambda zone: (zone.kind, zone.name)) for zones in (old, new))
    names = [(row["kind"], name) for row in rows for name in (row["name"], row["base_name"]) if name]
    assert sorted(names) == sorted({*before, *after})
    for row in rows:
        was, now = before[row["kind"], row["base_name"] or row["name"]], after[row["kind"], row["name"]]
        for side, expected in (("base", was), ("candidate", now)):
            assert tuple(row[f"{side}_{figure}"] for figure in ("count", "total_ns", "self_ns")) == expected
        assert row["delta_ns"] == now[2] - was[2]
        assert (row["verdict"] == "new", row["verdict"] == "gone") == (not was[0], not now[0])
        if row["regressed"]:
            whole = sum(figures[2] for (kind, _), figures in before.items() if kind == row["kind"])
            assert row["delta_ns"] >= max(0.1 * was[2], 0.005 * whole, 1) - 1e-3
    failing = [row["delta_ns"] for row in rows if row["regressed"]]
    assert [row["delta_ns"] for row in rows[: len(failing)]] == sorted(failing, reverse=True)


@given(st.sampled_from(list(PROGRAM)), st.floats(1.25, 20), st.floats(0.8, 1.25), st.integers(0, 99))
def test_one_slower_name_is_the_only_change_on_a_machine_of_any_speed(tmp_path_factory, name, ratio, level, seed):
    make = partial(run, tmp_path_factory.mktemp("compare"))
    calls, time = PROGRAM[name]
    base, candidate = make(seed=seed), make({name: (calls, time * ratio / min(level, 1))}, cpu=level, seed=seed + 1)
    forward, backward = compare(base, candidate), compare(candidate, base)
    assert forward.regressed and changed(forward) == {name: "slower"}
    assert not backward.regressed and changed(backward) == {name: "faster"}


@pytest.mark.parametrize("letter", "ck")
def test_each_verdict_with_the_worst_regression_first(make, letter):
    changes = {0: (50, 30 * US), 1: (100, 21 * US), 2: (50, 11 * US), 3: (25, 23 * US), 4: None, 9: (10, 70 * US)}
    result = compare(make(), make({f"{letter}{n}": change for n, change in changes.items()}))
    assert result.rows.select("name", "verdict", "regressed", "delta_ns").rows()[:6] == [
        (f"{letter}1", "more_calls", True, 1050 * US),
        (f"{letter}9", "new", True, 700 * US),
        (f"{letter}0", "slower", True, 500 * US),
        (f"{letter}4", "gone", False, -1200 * US),
        (f"{letter}3", "fewer_calls", False, -575 * US),
        (f"{letter}2", "faster", False, -550 * US),
    ]


def test_the_cause_is_blamed_and_not_its_ancestors_or_annotations(tmp_path):
    def steps(name, kernel):
        zones = []
        for start in range(0, 20_000, 1000):
            zones += [Zone("frame", start, 500 + kernel, kind="gpu"), Zone("blur", start, kernel, kind="gpu")]
            zones += [Zone("forward", start, 4 * kernel, "other", "gpu", role="annotation")]
        return build(tmp_path / name, zones)

    with steps("old.zones", 100) as base, steps("new.zones", 200) as candidate:
        rows = compare(base, candidate).rows.select("name", "verdict", "regressed").rows()
    assert rows == [("blur", "slower", True), ("forward", "slower", False), ("frame", "same", False)]


def test_both_thresholds_are_options(make):
    base, candidate = make({"k9": (50, US // 10)}), make({"k0": (50, 21.6 * US), "k9": (50, US // 5), "k8": (1, US)})
    assert not compare(base, candidate).regressed
    assert compare(base, candidate, threshold=0.05).rows.filter("regressed")["name"].to_list() == ["k0"]
    assert compare(base, candidate, min_share=0).rows.filter("regressed")["name"].to_list() == ["k9", "k8"]
    with pytest.raises(zonestore.QueryError, match="not a threshold"):
        compare(base, candidate, threshold=-1)


@pytest.mark.parametrize(
    ("kind", "level", "runs", "verdict", "regressed"),
    [
        ("gpu", 1.05, 1, "same", False),
        ("gpu", 1.1, 1, "slower", True),
        ("gpu", 0.5, 1, "faster", False),
        ("cpu", 1.3, 1, "slower", False),
        ("cpu", 1.45, 1, "unsure", False),
        ("cpu", 1.5, 1, "slower", True),
        ("cpu", 1.2, 3, "slower", True),
    ],
)
def test_a_shift_of_a_whole_kind_is_reported_as_such(make, kind, level, runs, verdict, regressed):
    base, candidate = [make() for _ in range(runs)], [make(**{kind: level}) for _ in range(runs)]
    result = compare(base[0], candidate[0], also_base=base[1:], also_candidate=candidate[1:])
    shift = result.shifts.filter(kind=kind).row(0, named=True)
    assert (shift["ratio"], shift["verdict"], result.regressed) == (pytest.approx(level), verdict, regressed)
    assert set(changed(result).values()) <= {"shifted"} and not result.rows["regressed"].any()


def test_further_runs_show_which_names_are_erratic(make):
    base = [make({"k0": (50, time * US)}) for time in (20, 30, 25)]
    candidate = [make({"k0": (50, time * US), "k1": (50, 25 * US)}) for time in (31, 21, 29)]
    assert changed(compare(base[0], candidate[0])) == {"k0": "slower", "k1": "slower"}
    assert changed(compare(base[0], candidate[0], also_base=base[1:], also_candidate=candidate[1:])) == {"k1": "slower"}


def test_one_stalled_call_is_noise(make):
    assert not compare(make(), make({"c0": (50, [20 * US] * 49 + [5000 * US])})).regressed


def test_a_kernel_that_is_called_with_several_sizes_is_still_judged(make):
    sizes = [US, 3 * US, 100 * US, 8 * US]
    base, candidate = make({"k0": (24, sizes)}, seed=1), make({"k0": (24, [size * 1.25 for size in sizes])}, seed=2)
    assert changed(compare(base, candidate)) == {"k0": "slower"}


@pytest.mark.parametrize(
    ("change", "culprit"),
    [({"k4": None, "k9": (50, 48 * US)}, "k9"), ({"k9": (5, 200 * US)}, "k9"), ({"k4": (100, 24 * US)}, "k4")],
)
def test_large_kernels_with_unsteady_counts_hide_no_regression(make, change, culprit):
    def large(step):
        return {f"k{n}": (500 + step * (-1) ** n, 20 * US) for n in range(4)}

    result = compare(make(large(0)), make(large(1) | change))
    assert result.rows.filter("regressed")["name"].to_list() == [culprit]


def test_calls_that_move_to_slower_kernels_fail_the_gate(make):
    def shared(fast, slow):
        return {"k0": (fast, 20 * US), "k1": (fast, 20 * US), "k2": (slow, 30 * US), "k3": (slow, 30 * US)}

    assert compare(make(shared(500, 20)), make(shared(450, 70))).regressed


def test_erratic_copies_neither_fail_the_gate_nor_hide_a_slower_kernel(make):
    program = dict.fromkeys(["k0", "k1", "k2", "Memcpy", "Memset"], (20, 100))
    candidate = make({"k0": (20, 120), "Memcpy": (20, 112), "Memset": (20, 88)}, program=program)
    assert changed(compare(make(program=program), candidate)) == {"k0": "slower"}


@pytest.mark.parametrize(("memory", "regressed"), [("Pageable", False), ("Pinned", True)])
def test_a_copy_that_the_host_stages_may_vary_more(make, memory, regressed):
    base, candidate = (make({f"Memcpy HtoD ({memory} -> Device)": (50, time * US)}) for time in (20, 30))
    assert compare(base, candidate).regressed == regressed


def test_a_faster_cpu_may_wait_longer_for_its_copies(make):
    base, candidate = make({"cudaMemcpyAsync": (50, 20 * US)}), make({"cudaMemcpyAsync": (50, 40 * US)}, cpu=0.6)
    assert not compare(base, candidate).regressed


def test_steps_match_despite_their_counters_but_kernels_never_merge(make):
    base, candidate = (make({f"cStep#{n}": (1, 90 * US), f"k #{n}": (1, 90 * US)}) for n in (1, 2))
    assert changed(compare(base, candidate)) == {"k #2": "renamed"}
    assert changed(compare(base, candidate, group_names=False))["cStep#2"] == "renamed"


def test_per_compares_runs_of_different_length_with_the_same_setup(make):
    def steps(number, changes=()):
        program = {name: (number, time) for name, (_, time) in PROGRAM.items()}
        return make(
            changes, program=program | {"csetup": (1, 900 * US)} | {f"cStep#{n}": (1, US) for n in range(number)}
        )

    assert compare(steps(20), steps(60)).regressed
    assert not changed(compare(steps(20), steps(60), per="cStep")) | changed(compare(steps(60), steps(20), per="c0"))
    result = compare(steps(60), steps(30, {"k1": (60, 21 * US)}), per="cStep#N")
    assert result.rows.select("name", "verdict", "delta_ns", "candidate_count").row(0) == (
        "k1",
        "more_calls",
        21 * US,
        2,
    )
    with pytest.raises(zonestore.QueryError, match="no complete zone named 'absent'"):
        compare(steps(20), steps(20), per="absent")


@pytest.mark.parametrize("name", ["c0", "k0"])
def test_a_name_that_is_compared_alone_can_be_faster(make, name):
    assert changed(compare(make(), make({name: (50, 10 * US)}), name=name)) == {name: "faster"}


def test_two_contexts_of_one_trace(make):
    with zonestore.open([make(), make({"k3": (50, 40 * US)})]) as trace:
        first, second = (context.name for context in trace.contexts if context.kind == "gpu")
        assert changed(compare(trace.filter(context=first), trace.filter(context=second))) == {"k3": "slower"}


def test_a_gpu_is_divided_by_the_steps_of_its_own_process(make):
    short, long = (make(program={"cStep": (steps, US), "k": (3 * steps, US)}) for steps in (10, 40))
    with zonestore.open([short, long]) as trace:
        sides = (trace.filter(context=context.name) for context in trace.contexts if context.kind == "gpu")
        rows = compare(*sides, per="cStep").rows
    assert rows.select("verdict", "base_count", "candidate_count").rows() == [("same", 3, 3)]


def test_logs_without_timestamps_are_compared_by_counts():
    short, long = (SAMPLES / "sycl" / f"made_pi_l0_{name}.log" for name in ("crash", "verbose"))
    rows = compare(short, long, name="piKernelSetArg").rows
    calls = [len(re.findall(r"piKernelSetArg\(", log.read_text(encoding="utf-8"))) for log in (short, long)]
    assert rows.select("verdict", "regressed", "delta_ns", "base_count", "candidate_count").rows() == [
        ("more_calls", True, None, *calls)
    ]
    assert not compare(long, long).regressed


def test_a_log_and_a_timed_trace_are_compared_by_counts(make):
    log = SAMPLES / "sycl" / "made_pi_l0_verbose.log"
    row = compare(log, make({"piKernelSetArg": (2, US)}), name="piKernelSetArg").rows.row(0, named=True)
    assert (row["verdict"], row["delta_ns"], row["candidate_self_ns"]) == ("fewer_calls", None, 2 * US)


def test_a_name_matches_where_only_one_format_knows_its_role(tmp_path):
    def traced(role):
        return build(tmp_path / f"{role}.zones", [Zone("blur", 0, 10), Zone("present", 10, 90, role=role)])

    with traced("wait") as base, traced("work") as candidate:
        rows = compare(base, candidate).rows.select("name", "role", "verdict").rows()
    assert rows == [("blur", "work", "same"), ("present", "wait", "same")]


def test_gpu_zones_equal_themselves_in_a_format_without_annotations(tmp_path):
    with zonestore.open(ROOT / "examples" / "train.pt.trace.json.gz") as train:
        train.save(tmp_path / "train.tracy")
        result = compare(train, tmp_path / "train.tracy", kind="gpu")
    assert not changed(result) and not result.inconclusive


def test_the_example_blames_its_slow_kernel():
    result = compare(ROOT / "examples" / "cuda-base.tracy", ROOT / "examples" / "cuda-slow.tracy")
    assert result.rows.filter("regressed").select("name", "verdict").rows() == [("blur", "slower")]


@needs_corpus
@pytest.mark.parametrize(
    ("reruns", "planted"),
    [
        (
            TRAIN,
            {
                "train_slow_kernel.pt.trace.json.gz": "scan_innermost",
                "train_slow_loader.pt.trace.json.gz": "load_batch",
            },
        ),
        (CUDA, {"cuda-slow.tracy": "blur"}),
    ],
)
def test_reruns_raise_no_alarm_and_a_planted_change_comes_first(reruns, planted):
    traces = [zonestore.open(path) for path in reruns]
    assert not any(compare(*pair).regressed for pair in permutations(traces, 2))
    assert not any(compare(one, two, also_base=rest).regressed for one, two, *rest in permutations(traces))
    for name, culprit in planted.items():
        with zonestore.open(reruns[0].with_name(name)) as slow:
            for result in [*(compare(base, slow) for base in traces), compare(traces[0], slow, also_base=traces[1:])]:
                first = result.rows.row(0, named=True)
                assert first["regressed"] and first["verdict"] == "slower" and culprit in first["name"]
    for trace in traces:
        trace.close()


def test_the_benchmark_of_the_gate_counts_alarms_and_finds(make):
    score = runpy.run_path(str(ROOT / "benchmarks" / "gate" / "score.py"))
    usual, slow = ({"planted_kernel": (50, time * US)} for time in (20, 30))
    pairs = [(make(usual), make(usual)), (make(usual), make(slow)), (make(usual), make(usual, cpu=1.4))]
    assert (score["alarms"](pairs), score["found"](pairs, "kernel")) == ((2, 3), (1, 3))
