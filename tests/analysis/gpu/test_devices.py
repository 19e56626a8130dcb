"""Contexts that share a physical GPU."""

from dataclasses import replace
from unittest import mock

import pytest
from building import TINY, Zone, build, importing
from hypothesis import given, settings
from hypothesis import strategies as st

import zonestore
from zonestore.analysis.gpu import work as gpu_work
from zonestore.runtime.sort import Sizes

FIGURES = "zones", "span_ns", "busy_ns", "idle_ns"
UUID = "uuid:GPU-1"


def write(path, *contexts, host_zones=(("main", 0, 200),), **facts):
    """Each context is a name, a device and the starts and durations of its kernels."""
    with zonestore.Writer(path) as out:
        thread = out.context("program", **facts).track("main")
        for zone in host_zones:
            thread.add(*zone)
        for name, device, kernels in contexts:
            stream = out.context(name, "gpu", device=device, **facts).track("stream")
            for start, duration in kernels:
                stream.add(f"kernel of {name}", start, duration)
    return path


def devices(inputs, **options):
    with zonestore.open(inputs, **options) as trace:
        return sorted(trace.gpu().devices.select("contexts", "busy_ns", "idle_ns").rows())


kernels = st.lists(st.tuples(st.integers(0, 60), st.integers(0, 15)), min_size=1, max_size=6)


@settings(max_examples=settings().max_examples // 2)
@given(st.lists(kernels, min_size=2, max_size=3), st.booleans(), st.booleans(), st.integers(0, 40), st.integers(0, 80))
def test_a_device_is_busy_while_any_of_its_contexts_is(tmp_path_factory, works, in_files, only_first, since, length):
    folder, until = tmp_path_factory.mktemp("devices"), since + length
    contexts = [(f"c{number}", UUID, work) for number, work in enumerate(works)]
    # Each file's clock reads 0 a little later.
    shifts = [7 * number * in_files for number in range(len(works))]
    if in_files:
        for context, shift in zip(contexts, shifts, strict=True):
            write(folder / f"{context[0]}.zones", context, epoch_ns=shift)
    else:
        write(folder / "all.zones", *contexts)
    with zonestore.open(folder) as trace, mock.patch.object(gpu_work, "_SIZES", Sizes(100, 2, 1000)):
        usage = trace.gpu(since=since, until=until, context="c0" if only_first else None)

    spans = [[(at + shift, at + shift + ns) for at, ns in work] for work, shift in zip(works, shifts, strict=True)]
    every = [span for own in spans for span in own]
    chosen = spans[0] if only_first else every
    moments = range(max(since, min(every)[0]), min(until, max(end for _, end in every)))
    busy, used = (sum(any(start <= ns < end for start, end in own) for ns in moments) for own in (chosen, every))
    zones = sum(start < until and (end > since or start >= since) for start, end in chosen)
    row = UUID, len(works), zones, len(moments), busy, len(moments) - used
    assert usage.devices.select("name", "contexts", *FIGURES).rows() == ([row] if zones or moments else [])
    assert usage.gaps["idle_ns"].sum() == len(moments) - used
    assert set(usage.contexts["device"]) <= {UUID}


@settings(max_examples=settings().max_examples // 2)
@given(kernels, kernels, st.integers(0, 2))
def test_a_frame_of_a_device_is_that_of_one_context_with_all_the_work(tmp_path_factory, first, second, frame):
    folder, frames = tmp_path_factory.mktemp("devices"), [(n, 20 * n, 20 * n + 20) for n in range(3)]
    with importing(folder / "two.zones", TINY) as ingest:
        label = ingest.add_labels("k", leaf=True)
        for name, work in {"a": first, "b": second}.items():
            lane = ingest.lane(ingest.track(ingest.context(name, "gpu", device="GPU 0"), "stream"))
            ingest.add_zones(lane.id, label, *map(list, zip(*work, strict=True)))
        for one in frames:
            ingest.add_frames("frames", *one)
    zone = Zone("k", 0, 0, kind="gpu", leaf=True)
    zones = [replace(zone, start=start, duration=duration) for start, duration in first + second]
    with zonestore.open(folder / "two.zones") as two, build(folder / "one.zones", zones, frames=frames) as one:
        assert two.gpu(frame=frame).devices.select(FIGURES).equals(one.gpu(frame=frame).contexts.select(FIGURES))


APART, TOGETHER = [(1, 10, 0), (1, 10, 0)], [(2, 20, 30)]


@pytest.mark.parametrize(
    ("device", "first", "second", "expected"),
    [
        (UUID, {"epoch_ns": 0}, {"epoch_ns": 0}, TOGETHER),
        (UUID, {"epoch_ns": 0, "host": "a"}, {"epoch_ns": 0}, TOGETHER),
        (UUID, {"epoch_ns": 0, "host": "a"}, {"epoch_ns": 0, "host": "b"}, APART),
        (UUID, {}, {}, APART),
        (UUID, {"epoch_ns": 0}, {}, APART),
        (UUID, {"epoch_ns": 0}, {"epoch_ns": 10**9}, APART),
        ("pci:0000:03:00.0", {"epoch_ns": 0, "host": "a"}, {"epoch_ns": 0, "host": "a"}, TOGETHER),
        ("pci:0000:03:00.0", {"epoch_ns": 0}, {"epoch_ns": 0}, APART),
        ("GPU 0", {"epoch_ns": 0, "host": "a"}, {"epoch_ns": 0, "host": "a"}, APART),
        (None, {"epoch_ns": 0, "host": "a"}, {"epoch_ns": 0, "host": "a"}, APART),
    ],
)
def test_files_share_a_gpu_only_where_they_show_it(tmp_path, device, first, second, expected):
    files = [
        write(tmp_path / "a.zones", ("a", device, [(0, 10)]), **first),
        write(tmp_path / "b.zones", ("b", device, [(40, 10)]), **second),
    ]
    assert devices(files) == expected
    with zonestore.open(files) as trace:
        trace.save(tmp_path / "merged.zones")
    assert devices(tmp_path / "merged.zones") == expected
    with zonestore.open(files) as trace:
        trace.save(tmp_path / "redacted.zones", redact=True)
    assert len(devices(tmp_path / "redacted.zones")) == len(expected)


def test_the_gpus_of_two_redacted_traces_are_not_taken_for_one(tmp_path):
    for name, start in (("a", 0), ("b", 5)):
        with zonestore.open(write(tmp_path / "t.zones", (name, f"uuid:{name}", [(start, 10)]), epoch_ns=0)) as trace:
            trace.save(tmp_path / f"{name}.zones", redact=True)
    assert len(devices([tmp_path / "a.zones", tmp_path / "b.zones"])) == 2


def test_an_offset_relates_the_clocks(tmp_path):
    files = [write(tmp_path / f"{name}.zones", (name, UUID, [(0, 10)])) for name in "ab"]
    assert devices(files, offset={"b.zones": 40}) == TOGETHER


def test_a_zone_that_never_ended_does_not_join_two_runs(tmp_path):
    with zonestore.Writer(tmp_path / "a.zones") as out:
        out.context("program", epoch_ns=0).track("main").begin("main", 0)
        out.context("a", "gpu", device=UUID, epoch_ns=0).track("stream").add("k", 0, 10)
    write(tmp_path / "b.zones", ("b", UUID, [(0, 10)]), epoch_ns=10**9)
    assert devices(tmp_path) == APART


def test_a_gap_goes_to_the_host_of_the_work_that_ends_it(tmp_path):
    write(tmp_path / "a.zones", ("a", UUID, [(0, 10), (90, 10)]), host_zones=[("load a", 10, 80)], epoch_ns=0)
    write(tmp_path / "b.zones", ("b", UUID, [(30, 10)]), host_zones=[("load b", 0, 30)], epoch_ns=0)
    with zonestore.open(tmp_path) as trace:
        for usage in (trace.gpu(), trace.gpu(context="b")):
            assert usage.gaps.select("host_zone", "idle_ns").rows() == [("load a", 50), ("load b", 20)]


def test_the_command_leads_with_devices_only_where_one_is_shared(tmp_path, cli):
    a, b = [(0, 10), (90, 10)], [(5, 25), (80, 10)]
    shared = write(tmp_path / "shared.zones", ("a", "GPU 0", a), ("b", "GPU 0", b), ("c", "GPU 1", [(0, 5)]))
    lines = cli("gpu", shared).out.splitlines()
    assert [" ".join(line.split()) for line in lines[:3]] == [
        "device contexts span busy idle busy share",
        "GPU 0 2 100 ns 50 ns 50 ns 50.0%",
        "c 1 5 ns 5 ns 0 ns 100.0%",
    ]
    assert lines[-1].split()[:3] == ["50", "ns", "100.0%"]
    assert cli("gpu", shared, "--table", "devices", "--format", "csv").out.splitlines()[1] == "GPU 0,,2,4,100,50,50"

    apart = write(tmp_path / "apart.zones", ("a", "GPU 0", a), ("b", "GPU 1", b))
    assert cli("gpu", apart).out.startswith("b: busy 35 ns")
    rows = cli("gpu", apart, "--format", "json").json["devices"]
    assert [(row["name"], row["busy_ns"], row["idle_ns"]) for row in rows] == [("b", 35, 50), ("a", 20, 80)]
