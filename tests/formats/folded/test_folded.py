from collections import Counter

from building import Zone, build, zone_lists
from hypothesis import given

import zonestore


def folded(trace, path):
    trace.save(path)
    return path.read_text().splitlines()


@given(zones=zone_lists())
def test_each_call_path_has_one_line_with_its_self_time(tmp_path, zones):
    weights, both = Counter(), len({zone.kind for zone in zones if zone.complete}) == 2
    for zone in zones:
        weights[";".join([zone.kind] * both + list(zone.path))] += zone.clipped()[1] if zone.complete else 0
    lines = folded(build(tmp_path / "built.zones", zones), tmp_path / "out.folded")
    assert lines == [f"{path} {weight}" for path, weight in sorted(weights.items()) if weight]


def test_a_name_cannot_split_a_frame_or_a_line(tmp_path):
    assert folded(build(tmp_path / "built.zones", [Zone("a;b\nc", 0, 5)]), tmp_path / "out.folded") == ["a:b c 5"]


def test_a_name_does_not_end_like_the_count_of_a_difference(tmp_path):
    trace = build(tmp_path / "built.zones", [Zone("Frame 12", 0, 9), Zone("pass 2 of 3.5", 1, 2)])
    assert folded(trace, tmp_path / "out.folded") == ["Frame_12 7", "Frame_12;pass 2 of_3.5 2"]


def test_a_window_clips_the_weights(tmp_path):
    trace = build(tmp_path / "built.zones", [Zone("frame", 0, 100), Zone("draw", 10, 50)]).filter(since=55, until=62)
    assert folded(trace, tmp_path / "out.folded") == ["frame 2", "frame;draw 5"]


def test_a_log_without_timestamps_is_weighed_by_counts(tmp_path):
    (tmp_path / "run.log").write_text("---> piA(\nZE ---> zeB()\nZE ---> zeB()\n) ---> 0\n")
    assert folded(zonestore.open(tmp_path / "run.log"), tmp_path / "out.folded") == ["piA 1", "piA;zeB 2"]
