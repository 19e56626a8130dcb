from collections import Counter

from building import Zone, build, zone_lists
from hypothesis import given

import zonestore


def folded(trace, path):
    trace.save(path)
    return path.read_text().splitlines()


@given(zones=zone_lists())
def test_each_call_path_has_one_line_with_its_self_time(tmp_path, zones):
    weights = Counter()
    for zone in zones:
        weights[";".join(zone.path)] += zone.clipped()[1] if zone.complete else 0
    lines = folded(build(tmp_path / "built.zones", zones), tmp_path / "out.folded")
    assert lines == [f"{path} {weight}" for path, weight in sorted(weights.items()) if weight]


def test_a_name_cannot_split_a_frame_or_a_line(tmp_path):
    assert folded(build(tmp_path / "built.zones", [Zone("a;b\nc", 0, 5)]), tmp_path / "out.folded") == ["a:b c 5"]


def test_a_log_without_timestamps_is_weighed_by_counts(tmp_path):
    (tmp_path / "run.log").write_text("---> piA(\nZE ---> zeB()\nZE ---> zeB()\n) ---> 0\n")
    assert folded(zonestore.open(tmp_path / "run.log"), tmp_path / "out.folded") == ["piA 1", "piA;zeB 2"]
