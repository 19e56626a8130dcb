import json
from collections import Counter

import pytest
from building import budgets, importing
from chrome_events import flow, named, zone
from hypothesis import given, settings
from hypothesis import strategies as st

import zonestore

# Each lane has a zone from 10 n to 10 n + 6 for these n. The last lane is a GPU's.
LANES, SLOTS = 3, 4
flow_events = st.lists(
    st.tuples(st.integers(0, 10 * SLOTS), st.integers(0, 2), st.sampled_from("sstff"), st.integers(0, LANES - 1)),
    max_size=14,
    unique_by=lambda event: event[0],
)


def plainly_joined(events):
    """Each flow as the zones of its two ends, None for one that is lacking."""
    for key in {key for _, key, _, _ in events}:
        chains, early = [], []
        for time, _, phase, lane in sorted(event for event in events if event[1] == key):
            found = (lane, time // 10) if time % 10 <= 6 and time < 10 * SLOTS else None
            if phase == "s" or (phase == "t" and (not chains or "f" in dict(chains[-1]))):
                chains.append([])
            (chains[-1] if chains else early).append((phase, found))
        if early and chains and len(chains[0]) == 1:
            (_, source), (_, target) = chains.pop(0)[0], early.pop()
            yield source, target if source and target and source[1] <= target[1] else None
        yield from ((None, found) for _, found in early)
        for (_, source), *rest in chains:
            yield from [(source, None)][: not rest]
            for phase, found in rest:
                yield source, found
                source = found if phase == "t" and found else source


@settings(max_examples=40)
@given(flow_events, budgets)
def test_each_flow_is_an_edge_or_is_counted(tmp_path_factory, events, budget):
    path = tmp_path_factory.mktemp("flows") / "t.zones"
    with importing(path, budget) as ingest:
        cpu, gpu, label = ingest.context("cpu", "cpu"), ingest.context("gpu", "gpu"), ingest.add_labels("zone")
        for context in (cpu, cpu, gpu):
            ingest.add_zones(ingest.lane(ingest.track(context, "track")).id, label, [*range(0, 10 * SLOTS, 10)], 6)
        for time, key, phase, lane in events:
            ingest.add_flows(key, lane, time, phase != "s", phase == "t")
    flows = list(plainly_joined(events))
    whole = [ends for ends in flows if all(ends)]
    edges = [ends for ends in whole if ends[0] != ends[1]]
    skipped = Counter({"unbound flows": len(flows) - len(whole), "flows within one zone": len(whole) - len(edges)})
    with zonestore.open(path) as trace:
        assert sorted((divmod(a, SLOTS), divmod(b, SLOTS)) for a, b, _ in trace.edges.rows()) == sorted(edges)
        assert trace.info()["skipped"] == +skipped


@pytest.fixture
def read(tmp_path):
    def edges_and_skipped(*events):
        (tmp_path / "t.json").write_text(json.dumps(events))
        with zonestore.open(tmp_path / "t.json") as trace:
            names = dict(trace.search().select("id", "name").rows())
            return [(names[a], names[b], type) for a, b, type in trace.edges.rows()], trace.info()["skipped"]

    return edges_and_skipped


def test_of_pytorchs_arrows_only_those_of_no_launch_are_counted(read):
    assert read(
        zone("cudaGraphLaunch", 0, 5, "cuda_runtime", correlation=1),
        zone("node", 10, 5, "kernel", 0, 7, correlation=1),
        flow("f", "ac2g", 1, 10, 0, 7, bp="e"),
        zone("cudaMalloc", 6, 2, "cuda_runtime", correlation=2),
        flow("f", "ac2g", 2, 6, bp="e"),
        zone("launched earlier", 1, 5, "kernel", 0, 7, correlation=0),
        flow("f", "ac2g", 0, 1, 0, 7, bp="e"),
    ) == ([("cudaGraphLaunch", "node", "launch")], {"unbound flows": 2})


def test_a_flow_beside_a_launch_is_neither_an_edge_nor_lost(read):
    assert read(
        named("process", "/device:GPU:0", 1),
        named("thread", "Stream #7(Compute)", 1, 7),
        zone("launch", 0, 5, correlation_id=1),
        zone("other", 6, 2),
        zone("kernel", 10, 5, pid=1, tid=7, correlation_id=1),
        *(flow("s", "any", id, ts) for id, ts in ((8, 1), (9, 7))),
        *(flow("f", "any", id, 11, 1, 7, bp="e") for id in (8, 9)),
    ) == ([("launch", "kernel", "launch"), ("other", "kernel", "flow")], {})


def test_flows_that_are_the_only_links_are_counted_where_they_give_no_launch(read):
    assert read(
        named("process", "GPU0", 1),
        zone("call", 0, 9),
        zone("kernel", 10, 5, pid=1),
        *(flow("s", "api_op", id, ts) for id, ts in ((1, 1), (2, 2), (3, 3))),
        # The second arrives at no zone, the third never, and the fourth has no start.
        *(flow("f", "api_op", id, ts, pid=1, bp="e") for id, ts in ((1, 10), (2, 20), (4, 30))),
    ) == ([("call", "kernel", "launch")], {"unbound flows": 3})


def test_zones_with_one_bind_id_make_a_flow(read):
    assert read(
        zone("post", 0, 5) | {"bind_id": "0xa", "flow_out": True},
        zone("pass on", 10, 5, tid=2) | {"bind_id": "0xa", "flow_in": True, "flow_out": True},
        zone("run", 20, 5) | {"bind_id": "0xa", "flow_in": True, "flow_out": False},
        zone("posted earlier", 30, 5) | {"bind_id": "0xb", "flow_in": True},
    ) == ([("pass on", "run", "flow"), ("post", "pass on", "flow")], {"unbound flows": 1})
