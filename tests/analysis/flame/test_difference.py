import pytest
from building import Zone, build, figures_by, zone_lists
from expected import SAMPLES
from hypothesis import given

import zonestore

FIGURES = ("count", "total_ns", "self_ns")


@given(zone_lists(), zone_lists())
def test_a_difference_equals_the_plain_one(tmp_path_factory, old, new):
    folder = tmp_path_factory.mktemp("difference")
    with build(folder / "old.zones", old) as base, build(folder / "new.zones", new) as candidate:
        rows = candidate.flame(base=base).to_dicts()
    before, after = (figures_by(zones, lambda zone: (zone.kind, *zone.path)) for zones in (old, new))
    paths = [(row["kind"], *row["path"]) for row in rows]
    assert sorted(paths) == sorted({*before, *after})
    for position, (path, row) in enumerate(zip(paths, rows, strict=True)):
        assert tuple(row[figure] for figure in FIGURES) == after[path]
        assert tuple(row[f"base_{figure}"] for figure in FIGURES) == before[path]
        assert all(row[f"delta_{figure}"] == row[figure] - row[f"base_{figure}"] for figure in FIGURES)
        assert path[:-1] not in paths[position:]


@pytest.fixture
def pair(tmp_path):
    for name, step, load in (("old", 1, 100), ("new", 7, 400)):
        zones = [Zone(f"step#{step}", 0, 5000 + load), Zone("draw", 0, 4000), Zone("load", 4000, load)]
        build(tmp_path / f"{name}.zones", zones).close()
    return tmp_path / "new.zones", "--base", tmp_path / "old.zones"


def test_the_terminal_shows_what_changed_before_what_is_wide(cli, pair):
    assert [line[12:].split() for line in cli("flame", *pair).out.splitlines()[1:]] == [
        ["+300", "ns", "+5.9%", "0", "ns", "1", "step#N"],
        ["+300", "ns", "+300.0%", "+300", "ns", "1", "load"],
        ["0", "ns", "+0.0%", "0", "ns", "1", "draw"],
    ]


def test_a_difference_can_be_inverted_or_keep_exact_names(cli, pair):
    first = cli("flame", *pair, "--inverted", "--format", "json").json[0]
    assert (first["path"], first["delta_total_ns"]) == (["load"], 300)
    roots = cli("flame", *pair, "--no-group-names", "--max-depth", "1", "--format", "json").json
    assert [(row["path"], row["delta_self_ns"]) for row in roots] == [(["step#7"], 5400), (["step#1"], -5100)]


def test_against_a_log_only_counts_differ(tmp_path):
    with (
        zonestore.open(SAMPLES / "sycl" / "made_pi_l0_crash.log") as log,
        build(tmp_path / "timed.zones", [Zone("piQueueFinish", 0, 10)]) as timed,
    ):
        rows = timed.flame(base=log, name="piQueueFinish").to_dicts()
        calls = log.stats(name="piQueueFinish")["count"].item()
    assert [(row["total_ns"], row["delta_total_ns"], row["delta_count"]) for row in rows] == [(10, None, 1 - calls)]
