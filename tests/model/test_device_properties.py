import json
from pathlib import Path

import pytest
from chrome_events import zone
from xspaces import Event, plane, xspace

import zonestore
from zonestore import DeviceProperties

SAMPLES = Path(__file__).parents[1] / "samples"
H200 = {"name": "NVIDIA H200", "computeMajor": 9, "computeMinor": 0, "numSms": 132, "totalGlobalMem": 150109880320}


def recorded(tmp_path, listed):
    events = [
        zone("gemm", 0, 5, "kernel", pid=0),
        zone("gemm", 0, 5, "kernel", pid=1),
        zone("aten::mm", 0, 1, "cpu_op"),
    ]
    (tmp_path / "t.json").write_text(json.dumps({"traceEvents": events, "deviceProperties": listed}))
    return zonestore.open(tmp_path / "t.json")


def properties(trace):
    return [context.device_properties for context in trace.contexts if context.kind == "gpu"]


@pytest.mark.parametrize("copy", ["copy.zones", "copy.json", "copy.pftrace"])
def test_each_gpu_keeps_its_own_properties_through_a_conversion(tmp_path, cli, copy):
    recorded(tmp_path, [{"id": 1, "name": "Tesla T4", "numSms": 0}, {"id": 0, **H200}]).save(tmp_path / copy)
    expected = [DeviceProperties("NVIDIA H200", "9.0", 132, 150109880320), DeviceProperties("Tesla T4")]
    assert properties(zonestore.open(tmp_path / copy)) == expected
    shown = json.loads(cli("info", tmp_path / copy, "--format", "json").out)["contexts"]
    assert [one["device_properties"] for one in shown] == [None, *map(vars, expected)]


@pytest.mark.parametrize(
    "listed", [[], "text", [7], [{"id": 0, "name": [], "computeMajor": -1, "numSms": [1], "totalGlobalMem": "nan"}]]
)
def test_what_is_no_property_is_left_out(tmp_path, listed):
    assert properties(recorded(tmp_path, listed)) == [None, None]


def test_redaction_hashes_only_the_name_and_only_with_the_other_names(tmp_path):
    trace = recorded(tmp_path, [{"id": 0, **H200}])
    trace.save(tmp_path / "plain.zones", redact=True)
    trace.save(tmp_path / "names.zones", redact="names")
    assert properties(zonestore.open(tmp_path / "plain.zones")) == properties(trace)
    hidden = properties(zonestore.open(tmp_path / "names.zones"))[0]
    assert hidden.name.startswith("name_")
    assert hidden.multiprocessors == 132


@pytest.mark.parametrize("sample", ["pipeline_csv", "pipeline_results.db", "pipeline_results.json"])
def test_rocm_names_its_agents(sample):
    assert {one.name for one in properties(zonestore.open(SAMPLES / "rocm" / sample))} == {"AMD Instinct MI300X"}


def test_a_tpu_states_its_peaks(tmp_path):
    stats = {
        "device_type_string": "TPU v4",
        "peak_teraflops_per_second": 275.0,
        "peak_hbm_bw_gigabytes_per_second": 1200.5,
    }
    (tmp_path / "t.xplane.pb").write_bytes(
        xspace(plane("/device:TPU:0", {"XLA Ops": [Event("add", 0, 1000)]}, **stats))
    )
    stated = DeviceProperties("TPU v4", peak_tflops_per_s=275, peak_gb_per_s=1200.5)
    assert properties(zonestore.open(tmp_path / "t.xplane.pb")) == [stated]
