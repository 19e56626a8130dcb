import json
import struct
from collections import Counter
from itertools import product
from unittest import mock

import numpy as np
import polars as pl
import pytest
import zstandard
from building import TINY, Zone, budgets, build, importing, zone_lists
from expected import SAMPLES
from hypothesis import given
from hypothesis import strategies as st
from tracy_captures import Node, body, packed

import zonestore
from zonestore.formats.tracy import tables
from zonestore.ingest import Nesting, limits
from zonestore.model.times import LOST, OPEN

EPOCH_NS = 1_700_000_000_123_456_789


@pytest.fixture
def through_tracy(tmp_path):
    def through(trace):
        trace.save(tmp_path / "out.tracy")
        return zonestore.open(tmp_path / "out.tracy", strict=True)

    return through


@pytest.fixture
def as_tracy_sees(through_tracy):
    """Without the manifest, from which zonestore restores what the writer had to move or cut."""

    def through(trace):
        with mock.patch("zonestore.formats.manifest.Restorer.of", return_value=None):
            return through_tracy(trace)

    return through


def rows(trace, *columns):
    return trace.scan().select(columns).collect().rows()


def frames_of(trace):
    return trace.frames.select("set", "number", "start_ns", "end_ns").rows()


@given(st.sampled_from([0, 5, EPOCH_NS]).flatmap(lambda base: zone_lists(base=base)), budgets)
def test_any_zones_come_back_on_timelines_that_tracy_accepts(tmp_path, as_tracy_sees, zones, budget):
    back = as_tracy_sees(build(tmp_path / "in.zones", zones, budget))
    first = min((zone.start for zone in zones), default=0)
    assert Counter(rows(back, "kind", "name", "offset_ns", "duration_ns")) == Counter(
        (zone.kind, zone.name, zone.start - first, zone.duration if zone.complete else None) for zone in zones
    )
    found = rows(back, "lane_id", "parent_id", "start_ns", "duration_ns")
    free_from = {}
    for lane, parent, start, duration in found:
        if duration is not None:
            assert start >= free_from.get((lane, parent), 0)
            free_from[lane, parent] = start + duration
            if parent is not None:
                _, _, parent_start, parent_duration = found[parent]
                assert parent_start <= start
                assert parent_duration is None or start + duration <= parent_start + parent_duration


@pytest.mark.parametrize("version", ["0.7.8", "0.14.0"])
@pytest.mark.parametrize("budget", [limits.Budget(group_rows=100), limits.DEFAULT])
def test_a_capture_becomes_a_new_one(through_tracy, version, budget):
    with mock.patch.object(limits, "DEFAULT", budget):
        old = zonestore.open(SAMPLES / "tracy" / f"rich-{version}.tracy")
    new = through_tracy(old)
    columns = "kind context track name start_ns duration_ns self_ns parent_id file line function launcher_id cpu_end_ns"
    assert rows(new, *columns.split()) == rows(old, *columns.split())
    assert frames_of(new) == frames_of(old)
    assert [(track.name, track.native_id) for track in new.tracks] == [(t.name, t.native_id) for t in old.tracks]


def test_states_the_totals_that_tracy_allocates_by(tmp_path):
    zones = [Zone("a", 0, 9), Zone("b", 1, 5), Zone("c", 2, 1), Zone("d", 7, 1), Zone("e", 8, 9)]
    build(tmp_path / "in.zones", zones, TINY).save(tmp_path / "out.tracy")
    content = zstandard.ZstdDecompressor().decompressobj().decompress((tmp_path / "out.tracy").read_bytes()[10:])
    # The one empty extra; then five zones, two of them with children, on two threads.
    assert struct.pack("<Q12xQQQ", 1, 5, 2, 2) in content


def test_concurrent_kernels_share_one_context_and_keep_their_launchers(tmp_path, through_tracy):
    zones = [Zone(f"launch {n}", 10 * n, 5, track=f"thread {n}", link=n) for n in range(3)]
    zones += [Zone(f"kernel {n}", 30 + n, 50, kind="gpu", leaf=True, link=n) for n in range(3)]
    back = through_tracy(build(tmp_path / "in.zones", [*zones, Zone("unlinked", 1, 2, kind="gpu")]))
    assert [context.kind for context in back.contexts] == ["cpu", "gpu"]
    assert sorted(rows(back.filter(kind="gpu"), "name", "depth", "launcher_id")) == [
        *((f"kernel {n}", 0, n) for n in range(3)),
        ("unlinked", 0, None),
    ]


def test_a_range_that_starts_in_a_short_sibling_stays_under_its_parent(tmp_path, as_tracy_sees):
    zones = [Zone("step", 0, 100), Zone("enter", 5, 10), Zone("range", 10, 80), Zone("work", 20, 50)]
    back = as_tracy_sees(build(tmp_path / "in.zones", zones))
    assert rows(back, "name", "depth", "self_ns") == [
        ("step", 0, 20),
        ("range", 1, 30),
        ("work", 2, 50),
        ("enter", 0, 10),
    ]


def test_lost_zones_share_one_further_thread(tmp_path, as_tracy_sees):
    zones = [Zone("a", 10 * n, LOST if n % 2 else 5) for n in range(20)]
    assert [track.name for track in as_tracy_sees(build(tmp_path / "in.zones", zones)).tracks] == ["main", "main (2)"]


def test_text_values_and_colours_survive(tmp_path, through_tracy):
    lines = ["", "7", 'a "b" \\ \t \N{SNOWMAN}', "0 [0x0]", "18446744073709551615 [0xffffffffffffffff]"]
    texts = [None, *(text.encode() for text in [*lines[1:], *map("\n".join, product(lines, lines))])]
    zones = [Node("a", 0, 0, text=text, colour=colour) for text in texts for colour in (0, 0x01A2FF)]
    (tmp_path / "in.tracy").write_bytes(packed(body({1: zones})))
    old = zonestore.open(tmp_path / "in.tracy")
    assert rows(through_tracy(old), "args") == rows(old, "args")


@pytest.mark.parametrize("args", [{"bytes": 4}, {"value": -1}, {"value": 1.5}, {"color": "red"}, {"text": "a", "n": 1}])
def test_other_args_become_the_text(tmp_path, as_tracy_sees, args):
    ((found,),) = rows(as_tracy_sees(build(tmp_path / "in.zones", [Zone("a", 0, 1, args=args)])), "args")
    assert json.loads(json.loads(found)["text"]) == args


def many_names(path, counts):
    with importing(path) as ingest:
        for kind, count in counts.items():
            lane = ingest.lane(ingest.track(ingest.context(kind, kind), kind), Nesting.CONTAINED)
            first = ingest.add_labels([f"{kind} {number}" for number in range(count)])
            ingest.add_zones(lane.id, first + np.arange(count), 10 * np.arange(count), np.arange(count) % 9)
    return zonestore.open(path)


def test_holds_more_names_than_tracy_has_locations(tmp_path, through_tracy):
    trace = many_names(tmp_path / "in.zones", {"cpu": 30_000, "gpu": 40_000})
    assert rows(through_tracy(trace), "kind", "name", "duration_ns") == rows(trace, "kind", "name", "duration_ns")


def test_refuses_more_gpu_names_than_locations(tmp_path):
    with pytest.raises(zonestore.OutputError, match="GPU zone names"):
        many_names(tmp_path / "in.zones", {"gpu": 66_000}).save(tmp_path / "out.tracy")


def test_texts_beyond_the_string_table_are_left_out_with_a_note(tmp_path, cli):
    build(tmp_path / "in.zones", [Zone("a", n, 1, args={"n": n}) for n in range(9)])
    with mock.patch.object(tables, "MOST_STRINGS", 2**16 + 5):
        assert "texts beyond" in cli("convert", tmp_path / "in.zones", tmp_path / "out.tracy").err
    assert rows(zonestore.open(tmp_path / "out.tracy"), "name", "args") == [("a", None)] * 9


def test_refuses_more_than_39_hours(tmp_path):
    with pytest.raises(zonestore.OutputError, match="39 hours"):
        build(tmp_path / "in.zones", [Zone("a", 0, 1), Zone("a", 2**47, 1)]).save(tmp_path / "out.tracy")
    assert not (tmp_path / "out.tracy").exists()


def test_recordings_on_distant_clocks_each_start_at_zero(tmp_path, through_tracy):
    for name, start in (("a", 7), ("b", EPOCH_NS)):
        build(tmp_path / f"{name}.zones", [Zone(name, start, 3)])
    back = through_tracy(zonestore.open([tmp_path / "a.zones", tmp_path / "b.zones"]))
    assert rows(back, "name", "start_ns", "duration_ns") == [("a", 0, 3), ("b", 0, 3)]


@pytest.mark.parametrize("first", [0, 1, 2, 412])
def test_frames_keep_their_numbers(tmp_path, through_tracy, first):
    frames = [(first + n, EPOCH_NS + 10 * n, EPOCH_NS + 10 * n + 10) for n in range(3)]
    back = through_tracy(build(tmp_path / "in.zones", [Zone("a", EPOCH_NS + 12, 3)], frames=frames))
    assert [frame[1:] for frame in frames_of(back)] == [(first + n, 10 * n, 10 * n + 10) for n in range(3)]


def test_says_what_it_leaves_out(tmp_path, cli):
    zones = [Zone("a\0b", 0, 1), Zone("blur", 0, 1, kind="gpu", args={"grid": 4})]
    build(tmp_path / "in.zones", zones, frames=[(5, 0, 1), (6, 3, 4)])
    outcome = cli("convert", tmp_path / "in.zones", tmp_path / "out.tracy")
    assert outcome.status == 0
    assert "NUL characters, arguments of GPU zones, gaps between frames" in outcome.err


def test_hosts_and_ranks_come_back(tmp_path, through_tracy):
    with zonestore.Writer(tmp_path / "in.zones") as out:
        out.context("trainer", host="node1", rank=3).track("main").add("step", 0, 1)
    (context,) = through_tracy(zonestore.open(tmp_path / "in.zones")).contexts
    assert (context.host, context.rank) == ("node1", 3)


@pytest.mark.parametrize("levels", [1024, 2500])
def test_zones_too_deep_for_tracys_loader_move_to_further_threads(through_tracy, as_tracy_sees, levels):
    nested = pl.DataFrame({"name": "a", "start_ns": range(levels), "end_ns": range(2 * levels, levels, -1)})
    back = as_tracy_sees(zonestore.open(nested))
    assert sorted(rows(back, "duration_ns")) == [(duration,) for duration in range(2, 2 * levels + 1, 2)]
    assert max(rows(back, "depth")) == (1023,)
    assert max(rows(through_tracy(zonestore.open(nested)), "depth")) == (levels - 1,)


@pytest.mark.parametrize("excess", [0, 2])
def test_names_are_cut_to_tracys_buffers(tmp_path, as_tracy_sees, caplog, excess):
    def text(size):
        return "x" * (size % 2) + "é" * ((size + excess) // 2)

    with importing(tmp_path / "in.zones") as ingest:
        for kind, size in (("cpu", 1023), ("gpu", 4095)):
            track = ingest.track(ingest.context(text(size), kind), text(size))
            ingest.add_zones(ingest.lane(track).id, ingest.add_labels(text(65_000)), 0, 10)
        ingest.add_frames(text(950), 1, 0, 10)
    back = as_tracy_sees(zonestore.open(tmp_path / "in.zones"))
    texts = [*(context.name for context in back.contexts), *back.search()["name"], *back.frames["set"]]
    assert [len(text.encode()) for text in texts] == [1023, 4095, 65_000, 65_000, 950]
    assert caplog.text.count("the ends of very long names") == bool(excess)


FURTHER = {
    "marks": "context track native_id name start_ns severity category args zone_id",
    "counters": "context track name category unit start_ns duration_ns value",
    "allocations": "context track name start_ns duration_ns address bytes zone_id",
}


def further_rows(trace, layer, columns=None):
    return rows(trace.filter(of=layer), *(columns or FURTHER[layer]).split())


@pytest.mark.parametrize("budget", [limits.Budget(group_rows=16, sort_bytes=1000), limits.DEFAULT])
def test_messages_plots_and_allocations_come_back(through_tracy, budget):
    with mock.patch.object(limits, "DEFAULT", budget):
        old = zonestore.open(SAMPLES / "tracy" / "rich-0.14.0.tracy")
        new = through_tracy(old)
    for layer in FURTHER:
        assert Counter(further_rows(new, layer)) == Counter(further_rows(old, layer))
    before, after = (trace.search(of="allocations", stack=True, limit=None)["stack"].to_list() for trace in (old, new))
    assert sorted(before) == sorted(after)
    assert ["main", "Default allocator"] in [stack[-2:] for stack in after]


@pytest.fixture
def two_processes(tmp_path):
    """Only the first has zones. Both have a counter and a pool of the same names."""
    with importing(path := tmp_path / "in.zones") as ingest:
        marks, counters, blocks = ingest.layer("marks"), ingest.counters, ingest.allocations
        zones = ingest.lane(ingest.track(game := ingest.context("game", "cpu"), "main", "7"))
        ingest.add_zones(zones.id, ingest.add_labels("frame"), EPOCH_NS + 10, 50)
        tracks = zones.track, marks.track(tool := marks.context("tool", "cpu"), "log", "8")
        for number, (context, track) in enumerate(zip((game, tool), tracks, strict=True)):
            times = [EPOCH_NS + 20 - number, EPOCH_NS + 30 + number]
            marks.add_zones(marks.lane(track).id, marks.add_labels(""), times, 0, name=["a", "b"], severity="error")
            counters.place(series := counters.series("load", ["bytes", "Hz"][number]), context)
            counters.add_points(series.lane.id, [EPOCH_NS, *times], [1.0, -2.0, 4.0])
            block = {"bytes": 8, "address": [64, 96]}
            blocks.add_zones(blocks.lane(track).id, blocks.add_labels("heap"), times, [5, OPEN], **block)
    return zonestore.open(path)


def test_further_rows_come_back_in_their_own_processes(two_processes, through_tracy):
    back = through_tracy(two_processes)
    for layer, columns in FURTHER.items():
        columns = columns.replace("start_ns", "offset_ns").removesuffix(" zone_id")
        assert further_rows(back, layer, columns) == further_rows(two_processes, layer, columns)
    assert [context.name for context in back.contexts] == ["game"]


def test_tracy_sees_names_that_tell_processes_apart(two_processes, as_tracy_sees):
    back = as_tracy_sees(two_processes)
    assert set(further_rows(back, "counters", "name unit")) == {("game: load", "bytes"), ("tool: load", None)}
    assert set(further_rows(back, "allocations", "name track")) == {
        ("game: heap", "game: main"),
        ("tool: heap", "tool: log"),
    }


def test_states_the_order_and_the_figures_that_tracy_relies_on(two_processes, tmp_path):
    two_processes.save(tmp_path / "out.tracy")
    content = zstandard.ZstdDecompressor().decompressobj().decompress((tmp_path / "out.tracy").read_bytes()[10:])
    messages = content[content.index(struct.pack("<QQq", 4, 3, 19)) + 8 :]
    assert [struct.unpack_from("<q", messages, 34 * row + 8)[0] for row in range(4)] == [19, 1, 10, 1]
    # The least value, the greatest, their sum and their number.
    assert content.count(struct.pack("<dddQ", -2, 4, 3, 3)) == 2
    # Two blocks, one alive and one freed; then the highest and the lowest address, and the bytes in use.
    assert content.count(struct.pack("<5Q", 2, 1, 1, 64, 8)) == content.count(struct.pack("<3Q", 104, 64, 8)) == 2


def test_what_tracy_cannot_draw_is_left_out_and_named(tmp_path, through_tracy, caplog):
    with importing(path := tmp_path / "in.zones") as ingest:
        zones = ingest.lane(ingest.track(game := ingest.context("game", "cpu"), "main"))
        ingest.add_zones(zones.id, ingest.add_labels("frame"), EPOCH_NS, 50)
        ingest.counters.place(series := ingest.counters.series("load"), game)
        ingest.counters.add_points(series.lane.id, [0, EPOCH_NS + 1, EPOCH_NS + 2], [1.0, float("nan"), 3.0])
    assert further_rows(through_tracy(zonestore.open(path)), "counters", "start_ns value") == [(2, 3)]
    assert "points that lie many hours from the zones, counter values that are not finite" in caplog.text
