import pyarrow as pa
import pytest
from building import Zone, build

from zonestore.query.naming import stems


@pytest.mark.parametrize(
    ("first", "second", "stem"),
    [
        ("ProfilerStep#12", "ProfilerStep#3", "ProfilerStep#N"),
        ("aten::to, op_id = 990347", "aten::to, seq = 4, op_id = 5", "aten::to"),
        (
            "aten::mm, op_id = 1, sizes = [[2, 3]]",
            "aten::mm, op_id = 2, sizes = [[2, 3]]",
            "aten::mm, sizes = [[2, 3]]",
        ),
        ("<function f at 0x7f3a12bc9d00>", "<function f at 0x000001F4A0B1C2D0>", "<function f at 0x...>"),
        ("Frame 7", "Frame 412", "Frame N"),
        ("iteration9", "iteration10", "iterationN"),
        ("frame_1", "frame_2", "frame_N"),
        ("train_step 1", "train_step 2", "train_step N"),
        ("Epoch 3/10", "Epoch 4/20", "Epoch N"),
        ("Choreographer#doFrame 1234", "Choreographer#doFrame 9", "Choreographer#doFrame N"),
        ("serve(request_id=17)", "serve(request_id=4)", "serve(request_id=N)"),
    ],
)
def test_counters_and_addresses_are_taken_off(first, second, stem):
    assert stems(pa.array([first, "plain", second])).to_pylist() == [stem, "plain", stem]


def test_numbers_that_tell_code_apart_stay():
    names = [
        "ampere_sgemm_128x64_nn",
        "triton_poi_fused_add_12",
        "fusion.12",
        "kernel<4, {lambda()#2}::operator()() const::{lambda(float)#1}>",
        "mask<0x00ff00ff, 0x0000ffff>",
        "nn.Module: Linear_3",
        "train.py(41): step",
        "layer 3",
        "step1",
        "filter2",
        "Optimizer.step#AdamW.step",
    ]
    assert stems(pa.array(names)).to_pylist() == names


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    zones = []
    for n in (1, 2):
        zones += [Zone(f"step#{n}", 100 * n, 90), Zone("launch", 100 * n + 80, 2, link=n)]
        zones += [Zone(f"pass #{n}", 100 * n + 85, 10, "queue", "gpu", leaf=True, link=n)]
        zones += [Zone(f"step#{n}", 100 * n + 85, 10, "queue", "gpu", role="annotation")]
    path = tmp_path_factory.mktemp("naming") / "steps.zones"
    build(path, zones).close()
    return path


def test_stats_groups_all_names_but_those_of_gpu_work(cli, path):
    rows = cli("stats", path, "--group-names", "--format", "json").json
    assert {(row["kind"], row["name"]): row["count"] for row in rows} == {
        ("cpu", "step#N"): 2,
        ("cpu", "launch"): 2,
        ("gpu", "step#N"): 2,
        ("gpu", "pass #1"): 1,
        ("gpu", "pass #2"): 1,
    }


def test_gpu_groups_launchers_and_gaps(cli, path):
    usage = cli("gpu", path, "--group-names", "--format", "json").json
    assert {row["name"]: row["gpu_ns"] for row in usage["launchers"]} == {"step#N": 20, "launch": 20}
    assert (usage["gaps"][0]["host_zone"], usage["gaps"][0]["idle_ns"]) == ("step#N", 85)


def test_flame_groups_the_stacks_that_launch(cli, path):
    rows = cli("flame", path, "--group-names", "--under-launch", "--kind", "gpu", "--format", "json").json
    assert [row["path"] for row in rows] == [["step#N", "launch", "pass #1"], ["step#N", "launch", "pass #2"]]
