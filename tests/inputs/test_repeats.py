"""Each recording is read once, and two recordings are never taken for one."""

import gzip
import shutil

import pytest
from expected import SAMPLES, figures
from jobs import event, write_trace

import zonestore


@pytest.fixture
def folder(job, tmp_path):
    return shutil.copytree(job, tmp_path / "job")


@pytest.mark.parametrize("suffix", ["zones", "pftrace", "tracy", "json.gz", "parquet", "csv"])
@pytest.mark.parametrize("converted", ["trace-1.json", "trace-[12].json", "*.json"])
def test_a_conversion_beside_its_captures_adds_nothing(job, folder, cli, converted, suffix):
    assert cli("convert", folder / converted, folder / f"converted.{suffix}").status == 0
    assert figures(zonestore.open(folder)) == figures(zonestore.open(job))
    assert "holds the same recording" in cli("stats", folder).err


def test_a_conversion_of_a_job_stands_for_the_captures_that_are_left(job, folder, cli):
    assert cli("convert", folder, folder / "all.zones", "--align-on", "AllReduce").status == 0
    (folder / "trace-0.json").unlink()
    assert figures(zonestore.open(folder)) == figures(zonestore.open(job))


@pytest.mark.parametrize("suffix", ["zones", "pftrace", "tracy", "csv"])
@pytest.mark.parametrize("chosen", [("--frame", 1), ("--kind", "gpu")])
@pytest.mark.parametrize("converted", ["trace-1.json", "*.json"])
def test_a_part_that_was_cut_out_adds_nothing(job, folder, cli, converted, chosen, suffix):
    assert cli("convert", folder / converted, folder / f"part.{suffix}", *chosen).status == 0
    assert figures(zonestore.open(folder.rename(folder.with_name("moved")))) == figures(zonestore.open(job))


def steps(path, duration_ns):
    return write_trace(path, [event("step", 10_000 * n, duration_ns) for n in range(4)])


def test_parts_of_a_recording_count_once_beside_the_whole_and_each_without_it(tmp_path, cli):
    capture, folder = steps(tmp_path / "t.json", 1000), tmp_path / "cuts"
    folder.mkdir()
    cli("convert", capture, folder / "first.zones", "--until", "10us")
    cli("convert", capture, folder / "second.zones", "--since", "10us", "--until", "20us")
    assert zonestore.open(folder).stats()["count"].item() == 2
    cli("convert", capture, folder / "all.zones")
    assert zonestore.open(folder).stats()["count"].item() == 4


@pytest.mark.parametrize("chosen", [(), ("--since", "20us")])
def test_a_capture_that_was_recorded_again_is_another_run(tmp_path, cli, chosen):
    cli("convert", steps(tmp_path / "t.json", 1000), tmp_path / "monday.zones", *chosen)
    steps(tmp_path / "t.json", 1500)
    assert zonestore.open(tmp_path).stats(by="source").height == 2


def test_a_compressed_copy_adds_nothing(tmp_path):
    (tmp_path / "t.json.gz").write_bytes(gzip.compress(steps(tmp_path / "t.json", 1000).read_bytes()))
    assert zonestore.open(tmp_path).stats()["count"].item() == 4


def test_inputs_that_share_only_some_zones_are_named(job, tmp_path, cli):
    cli("convert", job, tmp_path / "gpu.zones", "--kind", "gpu")
    assert "count twice" in cli("stats", tmp_path / "gpu.zones", job / "trace-0.json").err


def test_a_merged_database_stands_for_the_outputs_of_its_processes():
    merged, single = SAMPLES / "rocm/two_ranks_results.db", SAMPLES / "rocm/pipeline_csv"
    assert figures(zonestore.open([single, merged])) == figures(zonestore.open(merged))


def test_equal_captures_are_runs_of_their_own_and_source_names_their_folders(tmp_path):
    days = ["2026-01-01", "2026-01-02", "2026-01-03"]
    for day in days:
        write_trace(tmp_path / "private" / day / "out" / "run.json", [event("a", 0, 1000)])
    assert zonestore.open(tmp_path).stats(by="source")["source"].to_list() == [f"{day}/run.json" for day in days]


def test_a_link_to_a_ranks_folder_is_followed_once(tmp_path):
    write_trace(tmp_path / "scratch" / "t.json", [event("a", 0, 1000)])
    write_trace(tmp_path / "job" / "rank0" / "t.json", [event("a", 0, 2000)])
    (tmp_path / "job" / "rank1").symlink_to(tmp_path / "scratch")
    (tmp_path / "job" / "latest").symlink_to(tmp_path / "job" / "rank0")
    assert zonestore.open(tmp_path / "job").stats(by="rank").select("rank", "total_ns").rows() == [(0, 2000), (1, 1000)]


def test_a_profilers_table_beside_a_file_with_the_same_kernels_counts_once(tmp_path):
    (tmp_path / "pmc_perf.csv").write_text("Dispatch_ID,GPU_ID,Kernel_Name,Start_Timestamp,End_Timestamp\n0,2,k,5,9\n")
    (tmp_path / "timestamps.csv").write_text(
        "Dispatch_ID,GPU_ID,PID,Kernel_Name,Start_Timestamp,End_Timestamp\n0,2,7,k,5,9\n"
    )
    assert zonestore.open(tmp_path).info()["zones"] == {"cpu": 0, "gpu": 1}


def test_rocprofs_table_beside_its_timeline_counts_once(tmp_path):
    for name in ("rocm-v1-results.csv", "rocm-v1-results.json"):
        shutil.copy(SAMPLES / "cases" / name, tmp_path)
    assert zonestore.open(tmp_path).info()["zones"] == {"cpu": 2, "gpu": 2}
