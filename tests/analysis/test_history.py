import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from runs import US, loop, run

import zonestore
from zonestore.analysis.history.levels import noise_of, stretches


def levels(values):
    return stretches(values, noise_of(values))


def noisy(seed, runs, noise=0.02):
    return np.random.default_rng(seed).normal(0, noise, runs)


def best_cut(values):
    """By trying each."""
    return min(
        range(2, len(values) - 1), key=lambda at: values[:at].var() * at + values[at:].var() * (len(values) - at)
    )


@given(st.integers(0, 999), st.integers(12, 365), st.floats(0, 1), st.sampled_from([-0.5, 0.25, 1]))
def test_a_change_is_found_at_its_run(seed, runs, place, change):
    values = noisy(seed, runs, 0.01)
    values[2 + round(place * (runs - 4)) :] += change
    before, after = levels(values)
    assert before.last < best_cut(values) <= after.first <= best_cut(values) + 1
    assert after.from_level - before.to_level == pytest.approx(change, abs=0.03)


@pytest.mark.parametrize("runs", [8, 30, 365])
def test_noise_and_bad_nights_are_hardly_ever_a_change(runs):
    changed = 0
    for seed in range(300):
        values = noisy(seed, runs, 0.1)
        values[seed % runs] += 2
        (first, *others) = levels(values)
        changed += bool(others) or first.from_level != first.to_level
    assert changed <= (6 if runs < 10 else 1)


@pytest.mark.parametrize("first", [1, 2, 14, 26, 27])
def test_two_bad_nights_are_no_change(first):
    values = noisy(first, 30)
    values[first : first + 2] += 1
    assert len(levels(values)) == 1


def test_a_drift_far_below_the_noise_of_a_night_is_one_change():
    (only,) = levels(noisy(1, 365, 0.05) + np.linspace(0, 0.2, 365))
    assert only.to_level - only.from_level == pytest.approx(0.2, abs=0.02)


def test_a_change_that_is_soon_taken_back_shows():
    values = noisy(2, 365)
    values[200:204] += 0.25
    assert [stretch.first for stretch in levels(values)] == [0, 200, 204]


@pytest.fixture(scope="module")
def nightly(tmp_path_factory):
    """Twelve nights of different lengths. The ninth changes three names, and the fifth is a bad one."""
    folder = tmp_path_factory.mktemp("nightly")
    for night in range(1, 13):
        calls, is_later = 40 + night % 3 * 10, night >= 9
        program = {f"k{n}": (calls, 20 * US) for n in range(5)} | {"csetup": (1, 900 * US)}
        program |= {"kblur": (calls, (158 if is_later else 123) * US), "kcull": (calls * (1 + is_later), 10 * US)}
        program |= {"cnew": (calls, US)} if is_later else {}
        (folder / f"night-{night}").mkdir()
        path = run(folder, program=program, gpu=2 if night == 5 else 1)
        path.rename(folder / f"night-{night}" / "run.zones")
    return folder


def test_json_has_the_runs_in_natural_order_and_the_largest_change_first(cli, nightly):
    paths = [str(nightly / f"night-{night}" / "run.zones") for night in range(1, 13)]
    rows = cli("history", *sorted(paths), "--format", "json").json
    assert [(row["name"], [(one["source"], one["ratio"]) for one in row["changes"]]) for row in rows[:4]] == [
        ("kblur", [(paths[8], pytest.approx(158 / 123))]),
        ("kcull", [(paths[8], pytest.approx(2))]),
        ("cnew", [(paths[8], None)]),
        ("k0", []),
    ]
    assert not any(row["changes"] for row in rows[3:])
    assert [one["source"] for one in rows[0]["runs"]] == paths
    assert rows[0]["runs"][0] == {"source": paths[0], "count": 50, "self_ns": 50 * 123 * US}
    assert [one["count"] for one in rows[2]["runs"]] == [0] * 8 + [40, 50, 60, 40]
    assert zonestore.history(paths).rows.to_dicts() == rows


def test_a_pattern_or_a_folder_stands_for_its_runs(cli, nightly):
    for given_runs in (nightly, nightly / "*" / "run.zones"):
        assert cli("history", given_runs, "--kind", "gpu").out.splitlines()[-3:] == [
            "kblur: 123 us to 158 us, from night-9",
            "kcull: 10.0 us to 10.0 us and 2 times the calls, from night-9",
            "12 runs, night-1 to night-12: 2 of 7 names changed",
        ]


def test_csv_has_a_row_for_each_name_and_run(cli, nightly):
    rows = list(csv.DictReader(io.StringIO(cli("history", nightly, "--name", "kblur", "--format", "csv").out)))
    assert [bool(row["ratio"]) for row in rows] == [night == 9 for night in range(1, 13)]
    assert (rows[0]["name"], rows[0]["count"]) == ("kblur", "50")


def test_steps_give_the_length_and_names_are_matched(tmp_path):
    for night in range(8):
        stages = {f"a.py({10 + night}): f": 100, "infer(batch=1)": 300 if night > 4 else 100, "infer(batch=64)": 4000}
        loop(10 + night * 5, stages, seed=night).save(tmp_path).rename(tmp_path / f"{night}.json")
    (tmp_path / "README").write_text("Nightly runs.")
    (tmp_path / "latest.json").symlink_to("7.json")
    found = zonestore.history(tmp_path)
    assert found.changes.select("name", "source").rows() == [("infer(batch=1)", str(tmp_path / "5.json"))]
    assert "8 runs" in repr(found) and "a.py(17): f" in found.rows["name"]


def test_a_slow_first_step_makes_no_change_when_the_runs_get_longer(tmp_path):
    for night in range(8):
        stages = {"draw": lambda step: 500 if step else 10_000, "cull": 200 if night < 4 else 260}
        loop(10 if night < 4 else 30, stages, seed=night).save(tmp_path).rename(tmp_path / f"{night}.json")
    assert zonestore.history(tmp_path).changes["name"].to_list() == ["cull"]


def test_a_bad_run_is_an_error_unless_it_may_be_skipped(cli, nightly, tmp_path):
    (cut := tmp_path / "cut.zones").write_bytes((nightly / "night-1" / "run.zones").read_bytes()[:300])
    outcomes = [cli("history", nightly / "*", cut, *more) for more in ([], ["--skip-bad"])]
    assert [outcome.status for outcome in outcomes] == [2, 0]
    assert all("cut.zones" in outcome.err for outcome in outcomes) and "12 runs" in outcomes[1].out


def test_too_few_runs_or_no_zones_say_so(cli, nightly):
    assert "it takes 4 runs" in cli("history", nightly / "night-[12]").out
    assert cli("history", nightly, "--name", "absent", "--format", "json").json == []
    assert "no such file" in cli("history", nightly / "absent*").err
