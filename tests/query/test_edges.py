import json

import pytest
from chrome_events import flow, named, zone

import zonestore

EDGES = {
    ("forward", "backward", "flow"),
    ("cudaLaunchKernel", "kernel", "launch"),
    ("kernel", "cudaDeviceSynchronize", "sync"),
}


def write_rank(folder, rank, *more):
    events = [
        zone("forward", 0, 10, "cpu_op"),
        zone("cudaLaunchKernel", 2, 3, "cuda_runtime", correlation=1),
        zone("kernel", 6, 10 + rank, "kernel", 0, 7, correlation=1),
        zone("cudaDeviceSynchronize", 12, 8, "cuda_runtime", correlation=2),
        zone("backward", 30, 5, "cpu_op", tid=2),
        flow("s", "fwdbwd", 1, 0),
        flow("f", "fwdbwd", 1, 30, tid=2, bp="e"),
        *more,
    ]
    path = folder / f"rank{rank}.json"
    path.write_text(json.dumps({"schemaVersion": 1, "distributedInfo": {"rank": rank}, "traceEvents": events}))
    return path


def named_edges(trace, whole=None):
    """By rank."""
    zones = {id: rest for id, *rest in (whole or trace).scan().select("id", "rank", "name").collect().rows()}
    found = {}
    for source, target, type in trace.edges.rows():
        assert zones[source][0] == zones[target][0]
        found.setdefault(zones[source][0], set()).add((zones[source][1], zones[target][1], type))
    return found


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    with zonestore.open([write_rank(folder, rank) for rank in range(2)]) as trace:
        yield trace


def test_the_edges_of_many_ranks_are_those_of_sql(job):
    assert named_edges(job) == {0: EDGES, 1: EDGES}
    assert sorted(job.edges.rows()) == sorted(job.sql("select * from edges").rows())


def test_a_filter_keeps_the_edges_that_lead_to_its_zones(job):
    assert named_edges(job.filter(rank=1, kind="cpu"), job) == {1: EDGES - {("cudaLaunchKernel", "kernel", "launch")}}
    assert job.filter(name="forward").edges.schema == job.edges.schema
    assert job.filter(of="marks").edges.equals(job.edges)


def test_a_copy_keeps_the_edges_between_its_zones(job, tmp_path):
    job.save(tmp_path / "all.zones")
    assert named_edges(zonestore.open(tmp_path / "all.zones")) == {0: EDGES, 1: EDGES}
    job.filter(rank=1, match="kernel$|Sync").save(tmp_path / "some.zones")
    assert ("kernel", "cudaDeviceSynchronize", "sync") in named_edges(zonestore.open(tmp_path / "some.zones"))[1]
    job.filter(kind="cpu").save(tmp_path / "cpu.zones")
    assert zonestore.open(tmp_path / "cpu.zones").edges["type"].to_list() == ["flow", "flow"]


@pytest.mark.parametrize("name", ["copy.json", "copy.pftrace"])
def test_sync_edges_do_not_come_back_from_an_export_as_others(cli, tmp_path, name):
    assert "sync edges" in cli("convert", write_rank(tmp_path, 0), tmp_path / name).err
    copy = zonestore.open(tmp_path / name)
    assert named_edges(copy) == {0: EDGES - {("kernel", "cudaDeviceSynchronize", "sync")}}
    assert copy.info()["skipped"].get("unbound flows") is None


def test_a_flow_from_a_gpu_zone_is_kept_in_json_and_is_never_read_back_as_a_launch(cli, tmp_path):
    gpu = [named("process", "/device:GPU:0", 1), named("thread", "Stream #7(Compute)", 1, 7)]
    events = [*gpu, zone("kernel", 0, 5, pid=1, tid=7), zone("callback", 6, 2)]
    events += [flow("s", "any", 1, 0, 1, 7), flow("f", "any", 1, 6, bp="e")]
    (tmp_path / "t.json").write_text(json.dumps(events))
    assert "flows" not in cli("convert", tmp_path / "t.json", tmp_path / "copy.json").err
    assert named_edges(zonestore.open(tmp_path / "copy.json")) == {None: {("kernel", "callback", "flow")}}
    assert "flows of GPU zones" in cli("convert", tmp_path / "t.json", tmp_path / "copy.pftrace").err
    assert zonestore.open(tmp_path / "copy.pftrace").edges.is_empty()
