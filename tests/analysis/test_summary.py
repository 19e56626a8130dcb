"""`summary` on runs in which one fault is planted, or none."""

import json
import shlex
from pathlib import Path

import polars as pl
import pytest
from chrome_events import zone
from expected import SHARED
from jobs import write_job, write_trace

import zonestore

STEPS = 10
ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"


def steps(*, compute=900, reduce=0, copy=0, load=0, hitch=0, syncs=0, kept=0):
    """Microseconds in each step: the host loads, and then the GPU does one thing after another."""
    events, now = [], 0
    for step in range(STEPS):
        start, loading = now, load + 10 + hitch * (step == 6)
        events += [zone("load_batch", now, loading, "user_annotation"), zone("<built-in function sleep>", now, loading)]
        events += [zone("cudaStreamSynchronize", now + loading + 3 * n, 3, "cuda_runtime") for n in range(syncs)]
        now = issued = now + loading + 3 * syncs
        works = [("gemm", "kernel", compute), (ALL_REDUCE, "kernel", reduce), ("Memcpy HtoD", "gpu_memcpy", copy)]
        for name, category, length in (work for work in works if work[2]):
            link = {"correlation": len(events)}
            events += [zone("cudaLaunchKernel", issued, 2, "cuda_runtime", **link)]
            events += [zone(name, now + 5, length, category, 0, 7, stream=7, device=0, **link)]
            now, issued = now + length, issued + 2
        events += [zone("cudaDeviceSynchronize", issued, now + 8 - issued, "cuda_runtime")]
        block = {"Bytes": kept, "Addr": 4096 * (step + 1), "Device Type": 1, "Device Id": 0}
        memory = {"ph": "i", "name": "[memory]", "pid": 100, "tid": 1, "ts": start + 1, "args": block}
        events += [memory] * bool(kept)
        now += 10
        events.append(zone(f"ProfilerStep#{step}", start, now - start, "user_annotation"))
    return events


@pytest.fixture
def summary(cli, tmp_path):
    """Also checks the size, the order, and that each command runs as printed."""

    def run(source, *options):
        path = source if isinstance(source, Path) else write_trace(tmp_path / "my run.json", source, schemaVersion=1)
        outcome = cli("summary", path, "--format", "json", *options)
        assert len(outcome.out) < 8000
        costs = [finding["cost_ns"] or 0 for finding in outcome.json["findings"]]
        assert costs == sorted(costs, reverse=True)[:5]
        for finding in outcome.json["findings"]:
            program, *words = shlex.split(finding["command"])
            evidence = cli(*words)
            assert (program, evidence.status, bool(evidence.out)) == ("zonestore", 0, True)
        return outcome.json

    return run


def texts(found):
    return " ".join(finding["text"] for finding in found["findings"])


def test_a_healthy_run_gets_no_advice(summary):
    found = summary(steps(reduce=50, copy=50))
    assert (found["verdict"], found["findings"]) == ("gpu_bound", [])
    figures = {"duration_ns": 1_020_000, "gpu_busy_ns": 1_000_000, "exposed_communication_ns": 50_000}
    assert found["frames"][0].items() >= (figures | {"which": "typical", "synchronisations": 1}).items()


@pytest.mark.parametrize(
    ("fault", "verdict", "words", "cost_us"),
    [
        ({"load": 2000}, "host_bound", "in load_batch", (STEPS - 1) * 2020),
        ({"reduce": 2000}, "communication_bound", "allreduce", STEPS * 2000),
        ({"copy": 2000}, "copy_bound", "Memcpy HtoD", STEPS * 2000),
        ({"hitch": 1000}, "gpu_bound", "step 6 took 1.92 ms", 1000),
    ],
)
def test_a_fault_is_the_one_finding(summary, fault, verdict, words, cost_us):
    found = summary(steps(**fault))
    assert (found["verdict"], [finding["cost_ns"] for finding in found["findings"]]) == (verdict, [cost_us * 1000])
    assert words in texts(found)


def running_ahead(kernels_us, logs_every):
    """The host launches a step in 50 us, and waits for the GPU only in every few."""
    events, now, done = [], 0, 0
    for step, length in enumerate(kernels_us):
        start, begun, link = now, max(done, now + 10), {"correlation": step + 1}
        events += [zone("cudaLaunchKernel", now, 5, "cuda_runtime", **link)]
        events += [zone("gemm", begun, length, "kernel", 0, 7, stream=7, device=0, **link)]
        now, done = now + 50, begun + length
        if step % logs_every == logs_every - 1:
            events += [zone("cudaStreamSynchronize", now, done + 2 - now, "cuda_runtime")]
            now = done + 2
        events.append(zone(f"ProfilerStep#{step}", start, now - start, "user_annotation"))
    return events


def test_where_the_host_runs_ahead_a_step_costs_what_the_gpu_takes(summary):
    healthy = summary(running_ahead([10_000] * 12, logs_every=4))
    assert (healthy["verdict"], healthy["findings"], healthy["frames"][0]["duration_ns"]) == ("gpu_bound", [], 10**7)
    (finding,) = summary(running_ahead([10_000] * 5 + [90_000] + [10_000] * 6, logs_every=4))["findings"]
    assert (finding["cost_ns"], "step 5 took 90.0 ms" in finding["text"], "gemm" in finding["text"]) == (
        8e7,
        True,
        True,
    )


def test_the_critical_path_says_if_the_host_runs_ahead(cli, tmp_path):
    path = write_trace(tmp_path / "run.json", running_ahead([10_000] * 4, logs_every=4), schemaVersion=1)
    assert "--since 50000ns --until 20010000ns" in cli("critical-path", path, "--frame", 1).err
    assert cli("critical-path", path, "--frame", 3).err == ""


def test_a_gpu_that_is_hardly_touched_does_not_count(summary):
    touches = [zone("probe", ts, 5, "kernel", 1, 7, stream=7, device=1) for ts in (100, 9000)]
    found = summary(steps() + touches)
    assert (found["verdict"], found["findings"]) == ("gpu_bound", [])


def test_waiting_for_the_display_is_no_finding(summary):
    events = [event for event in steps(load=2000) if "sleep" not in event["name"]]
    found = summary(json.loads(json.dumps(events).replace("load_batch", "WaitForVsync")))
    assert (found["verdict"], found["findings"]) == ("host_bound", [])


def test_without_frames_the_verdict_is_about_all_of_the_time(summary):
    events = [event for event in steps() if not event["name"].startswith("ProfilerStep")]
    assert (summary(events)["verdict"], summary([*events, zone("set-up", -(10**5), 10**5)])["verdict"]) == (
        "gpu_bound",
        "host_bound",
    )


def test_a_hitch_is_blamed_on_the_code_around_a_sleep(summary):
    assert "load_batch > <built-in function sleep>" in texts(summary(steps(hitch=1000)))


def test_synchronisations_count_only_if_the_gpu_is_idle(summary):
    assert "11 times in a typical step, mostly in cudaStreamSynchronize" in texts(summary(steps(syncs=10, load=500)))
    assert summary(steps(syncs=10))["findings"] == []


def test_growing_memory_costs_no_time_and_is_never_cut(summary):
    *others, memory = summary(steps(kept=10**6, load=900, reduce=900, copy=900, hitch=9000, syncs=30))["findings"]
    assert (len(others), memory["cost_ns"], "grows by 1 MB a step" in memory["text"]) == (4, None, True)


def test_the_only_frame_is_idle_outside_its_work(summary):
    found = summary([event for event in steps(load=5000) if event["ts"] < 5920])
    assert (found["verdict"], len(found["frames"])) == ("host_bound", 1)


def test_a_straggler_is_named_with_its_zone(summary, tmp_path):
    job = write_job(tmp_path / "job", 4, 8, slow={(2, step): 500_000 for step in range(8)})
    assert "rank 2 on node1, in steps 0..7. There, load takes 4.00 ms longer" in texts(summary(job, "--jobs", 1))


def test_processes_that_merely_send_and_receive_are_no_job(summary):
    events = [
        zone(name, 100 * n + 10 * pid, 80 - 30 * pid, pid=pid)
        for n in range(20)
        for pid, name in enumerate(["Receive", "Send"])
    ]
    found = summary(events)
    assert (found["verdict"], found["findings"]) == ("cpu_only", [])


def test_a_command_keeps_the_filters_and_the_options(summary):
    options = ["--frame", "2..8", "--not-under=-x", "--longer-than", "1500ns", "--communication", "a b"]
    (finding,) = summary(steps(hitch=1000), *options)["findings"]
    assert shlex.split(finding["command"])[3:] == [
        *("--sort", "duration", "--longer-than", "1.5us", "--where", "duration_ns>1.38ms"),
        *("--not-under=-x", "--frame", "2..8", "--communication", "a b"),
    ]


def test_many_files_become_a_pattern_and_long_names_stay_within_the_bound(cli, tmp_path):
    events = json.dumps(steps(load=2000, hitch=9000, copy=900)).replace("load_batch", "\\ud83d\\ude00" * 999)
    paths = [write_trace(tmp_path / f"rank-{rank}.json", json.loads(events), schemaVersion=1) for rank in range(6)]
    outcome = cli("summary", *paths, "--format", "json", "--jobs", 1)
    assert len(outcome.out) < 8000
    assert {shlex.split(finding["command"])[2] for finding in outcome.json["findings"]} == {f"{tmp_path}/rank-*.json"}


def test_the_library_and_the_report_say_the_same(cli, tmp_path):
    path = write_trace(tmp_path / "run.json", steps(load=2000), schemaVersion=1)
    trace = zonestore.open(path)
    found = trace.summary()
    assert (f"{found}\n", found.to_dict()) == (cli("summary", path).out, cli("summary", path, "--format", "json").json)
    assert found.findings.write_csv() == cli("summary", path, "--format", "csv").out
    page = trace.report().html()
    assert ("zonestore gpu run.json" in page, "in load_batch" in page, str(tmp_path) in page) == (True, True, False)
    assert "load_batch" not in trace.report(kind="gpu").html()
    # No command line can say this.
    assert trace.summary(where=pl.col("name").str.len_chars() > 1).findings["command"].to_list() == [None]


@pytest.mark.skipif(not SHARED.exists(), reason="the larger traces are not here")
@pytest.mark.parametrize(
    ("name", "verdict", "words"),
    [
        ("open/gpt/train_eager.pt.trace.json.gz", "host_bound", ["step 4", "load_batch", "[1024,4099]"]),
        ("open/gpt/decode_leak.pt.trace.json.gz", "host_bound", ["Memory in cuda:0 grows"]),
        ("corpus/tracy/pair-base.tracy", "host_bound", ["hitches", "frame 316"]),
    ],
)
def test_recorded_faults_are_named(summary, name, verdict, words):
    found = summary(SHARED / name)
    assert (found["verdict"], [word for word in words if word not in texts(found)]) == (verdict, [])
