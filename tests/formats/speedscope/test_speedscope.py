import json
from collections import Counter

import pytest
from building import Zone, budgets, build, zone_lists
from expected import SAMPLES
from hypothesis import given

import zonestore


def replayed(path):
    """(profile, name, start, duration, depth) of each zone, checked as strictly as speedscope checks them."""
    document = json.loads(path.read_text())
    zones = []
    for profile in document["profiles"]:
        stack, clock = [], profile["startValue"]
        for event in profile["events"]:
            assert clock <= event["at"] <= profile["endValue"]
            clock = event["at"]
            if event["type"] == "O":
                stack.append(event)
                continue
            opened = stack.pop()
            assert opened["frame"] == event["frame"]
            name = document["shared"]["frames"][event["frame"]]["name"]
            zones.append((profile["name"], name, opened["at"], clock - opened["at"], len(stack)))
        assert not stack
    return zones


@given(zones=zone_lists(base=10**18), budget=budgets)
def test_every_complete_zone_is_kept_in_profiles_that_nest_strictly(tmp_path, zones, budget):
    trace = build(tmp_path / "built.zones", zones, budget)
    trace.save(tmp_path / "out.speedscope.json")
    found = Counter((zone[0].split(" (")[0], *zone[1:4]) for zone in replayed(tmp_path / "out.speedscope.json"))
    assert found == Counter(
        (f"{zone.kind.upper()} / {zone.track}", zone.name, zone.start - trace.origin_ns, zone.duration)
        for zone in zones
        if zone.complete
    )


def test_only_what_overlaps_moves_to_a_further_profile(tmp_path):
    zones = [Zone("a", 0, 10), Zone("b", 2, 3), Zone("c", 8, 10), Zone("d", 12, 2), Zone("e", 20, 1)]
    build(tmp_path / "built.zones", zones).save(tmp_path / "out.speedscope.json")
    found = {name: (profile, depth) for profile, name, _, _, depth in replayed(tmp_path / "out.speedscope.json")}
    first, second = "CPU / main", "CPU / main (2)"
    assert found == {"a": (first, 0), "b": (first, 1), "c": (second, 0), "d": (second, 1), "e": (first, 0)}


def test_a_log_without_timestamps_is_refused(tmp_path):
    with pytest.raises(zonestore.OutputError, match="without timestamps"):
        zonestore.open(SAMPLES / "sycl" / "made_ur_l0.log").save(tmp_path / "out.speedscope.json")
