"""Launchers that the order of a file decides, against plain references and with the file cut into small pieces."""

import json
from unittest import mock

from chrome_events import flow, named, zone
from hypothesis import given
from hypothesis import strategies as st

import zonestore
from zonestore.formats.chrome import scanning

piece_sizes = st.sampled_from([400, 1 << 20])
WORK_FROM = 1000


def launch_times(folder, events, piece_bytes):
    """When the launcher of each GPU zone starts, in microseconds, in the order of the zones' starts."""
    (folder / "t.json").write_text(json.dumps(events))
    with mock.patch.object(scanning, "PIECE_BYTES", piece_bytes), zonestore.open(folder / "t.json") as trace:
        work = trace.search(kind="gpu").sort("start_ns")
        return [
            None if delay is None else (start - delay) // 1000
            for start, delay in work["start_ns", "launch_delay_ns"].rows()
        ]


@given(
    st.lists(st.tuples(st.booleans(), st.sampled_from(["a", "b", 'c"']), st.integers(0, 2)), max_size=12), piece_sizes
)
def test_onnx_runtimes_launcher_is_the_last_node_of_its_name_in_the_file(tmp_path_factory, rows, piece_bytes):
    events, last, expected = [zone("model_run", 0, 900, "Session")], {}, []
    for at, (is_kernel, name, stream) in enumerate([*rows, (True, "a", 0)], 1):
        if is_kernel:
            events.append(zone("k", WORK_FROM + at, 1, "Kernel", -1, -1, stream=str(stream), parent_name=name))
            expected.append(last.get(name))
        else:
            # Later in the file need not be later in time.
            last[name] = 500 - 2 * at
            events.append(zone(name, last[name], 1, "Node"))
    assert launch_times(tmp_path_factory.mktemp("onnx"), events, piece_bytes) == expected


@given(
    st.lists(st.tuples(st.none() | st.integers(0, 2), st.sampled_from([None, "a", "b"])), min_size=1, max_size=12),
    piece_sizes,
)
def test_protons_graph_kernels_share_the_flow_of_the_first(tmp_path_factory, kernels, piece_bytes):
    events = [named("process", "Trace", 0), named("thread", "GPU Stream 7", 0, 7)]
    events += [zone("scope", 10 * id, 5, "scope", 0) for id in range(3)]
    work, expected = [], []
    for at, (scope, graph) in enumerate(kernels):
        if scope is not None:
            events += [flow("s", "flow", scope, 10 * scope, 0), flow("f", "flow", scope, WORK_FROM + at, 0, 7, bp="e")]
        stack = ["ROOT", graph, "<captured_at>", "k"] if graph else ["ROOT", "k"]
        work.append(zone("k", WORK_FROM + at, 1, "kernel", 0, 7, call_stack=stack))
        continues = scope is None and graph and at and kernels[at - 1][1] == graph
        expected.append(expected[-1] if continues else None if scope is None else 10 * scope)
    assert launch_times(tmp_path_factory.mktemp("proton"), events + work, piece_bytes) == expected


@given(
    st.lists(
        st.tuples(st.sampled_from(["async_npu", "HostToDevice"]), st.integers(0, 2), st.integers(0, 3)), max_size=8
    ),
    st.randoms(),
    piece_sizes,
)
def test_a_flow_gives_the_launcher_wherever_it_stands_unless_another_disagrees(
    tmp_path_factory, flows, random, piece_bytes
):
    events = [zone("call", 10 * call, 5) for call in range(3)] + [
        zone("task", WORK_FROM + task, 1, pid=7) for task in range(4)
    ]
    for id, (category, call, task) in enumerate(flows):
        events += [flow("s", category, id, 10 * call), flow("f", category, id, WORK_FROM + task, 7, bp="e")]
    random.shuffle(events)
    expected = []
    for task in range(4):
        by_category = (
            {call for own, call, to in flows if (own, to) == (category, task)}
            for category in ("async_npu", "HostToDevice")
        )
        calls = next(filter(None, by_category), set())
        expected.append(10 * calls.pop() if len(calls) == 1 else None)
    events.insert(0, named("process", "Ascend Hardware", 7))
    assert launch_times(tmp_path_factory.mktemp("ascend"), events, piece_bytes) == expected
