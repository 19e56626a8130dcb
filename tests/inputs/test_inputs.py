"""Many inputs as one trace, on this machine."""

import io
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from building import Zone, build
from expected import CORPUS, SAMPLES, figures
from hypothesis import given, settings
from hypothesis import strategies as st
from jobs import answers, event, write_job, write_trace

import zonestore
from zonestore.inputs.ranks import ranks_in
from zonestore.query import dataset

MIXED = [
    SAMPLES / "tracy/rich-0.12.2.tracy",
    SAMPLES / "perfetto/hip-two-ranks.pftrace",
    SAMPLES / "rocm/two_ranks_results.db",
    SAMPLES / "sycl/made_ur_l0.log",
]

zones = st.lists(
    st.tuples(st.sampled_from("abc"), st.integers(0, 40), st.integers(0, 30), st.none() | st.integers(1, 3)),
    min_size=1,
    max_size=6,
)
processes = st.lists(st.tuples(zones, zones, st.integers(0, 3)), min_size=2, max_size=5)


def write_processes(path, chosen):
    """Within a file, each process has correlation ids of its own. Between files they collide."""
    with zonestore.Writer(path) as out:
        for place, (rank, cpu, gpu) in enumerate(chosen):
            for kind, listed in (("cpu", cpu), ("gpu", gpu)):
                facts = {"rank": rank, "host": f"node{rank % 2}", "epoch_ns": 0}
                track = out.context(f"{kind} of rank {rank}", kind, **facts).track("main")
                for name, start, duration, id in listed:
                    track.add(name, start_ns=start, duration_ns=duration, correlation_id=id and id + 10 * place)
    return path


def answers_without_ids(trace):
    tables = [
        trace.stats(percentiles=[10, 50, 100]),
        trace.stats(by="host", since=5, until=25),
        trace.stats(by="rank", under="a"),
        trace.histogram(bins=4, rank=1),
        trace.flame(under_launch=True),
        trace.search(stack=True).drop("id", "parent_id", "launcher_id", "correlation_id", strict=False),
        trace.search(sort="duration", limit=3).select("duration_ns"),
        *(table for name, table in vars(trace.gpu()).items() if name != "suspects"),
    ]
    return [Counter(map(repr, table.to_dicts())) for table in tables]


@settings(max_examples=10)
@given(processes)
def test_any_split_by_process_answers_like_the_whole(drawn):
    every = [(rank, cpu, gpu) for rank, (cpu, gpu, _) in enumerate(drawn)]
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(dataset, "_MERGED_AT_ONCE", 2)
        files = [
            write_processes(Path(folder, f"{file}.zones"), [one for one in every if drawn[one[0]][2] == file])
            for file in {file for *_, file in drawn}
        ]
        with zonestore.open(write_processes(Path(folder, "whole.zones"), every)) as whole:
            with zonestore.open(files) as split:
                assert answers_without_ids(split) == answers_without_ids(whole)
                split.save(Path(folder, "merged.zones"))
            with zonestore.open(Path(folder, "merged.zones")) as merged:
                assert answers_without_ids(merged) == answers_without_ids(whole)


def test_mixed_formats_add_up():
    counts, linked = Counter(), 0
    for path in MIXED:
        with zonestore.open(path) as trace:
            counts.update({key: count for key, (count, _) in figures(trace).items()})
            linked += trace.info()["linked"]
    with zonestore.open(MIXED) as trace:
        assert {key: count for key, (count, _) in figures(trace).items()} == counts
        assert trace.info()["linked"] == linked
        assert len({context.name for context in trace.contexts}) == len(trace.contexts)


@pytest.mark.parametrize("suffix", [".zones", ".pftrace", ".tracy"])
def test_a_merged_job_keeps_its_contexts_apart(job, tmp_path, cli, suffix):
    assert cli("convert", job, tmp_path / f"all{suffix}").status == 0
    with zonestore.open(job) as parts, zonestore.open(tmp_path / f"all{suffix}") as merged:
        assert figures(merged) == figures(parts)
        assert len(merged.tracks) == 8
        if suffix != ".tracy":
            assert sorted(merged.search(kind="gpu")["launch_delay_ns"]) == [8000] * 16 + [270_000] * 16


def test_rank_and_host_filter_and_group(job, cli):
    by_rank = cli("stats", job, "--by", "rank", "--host", "node1", "--name", "gemm", "--format", "json").json
    assert sorted((row["rank"], row["count"]) for row in by_rank) == [(2, 4), (3, 4)]
    found = cli("search", job, "--rank", 1, "--rank", 3, "--kind", "gpu", "--format", "json").json
    assert Counter(row["context"] for row in found) == {"rank 1: GPU 0": 8, "rank 3: GPU 0": 8}
    assert "no rank is '9'" in cli("stats", job, "--rank", 9).err


@pytest.mark.skipif(not CORPUS.exists(), reason="needs the corpus")
def test_each_rank_of_a_real_job_answers_like_its_own_file():
    folder = CORPUS / "chrome/kineto-two-ranks"
    with zonestore.open(folder) as both:
        for rank in (0, 1):
            with zonestore.open(folder / f"rank-{rank}.json.gz") as one:
                assert both.stats(rank=rank, percentiles=50).equals(one.stats(percentiles=50))


@pytest.mark.parametrize(
    ("names", "ranks"),
    [
        (["a/rank-3.json", "a/Rank_12.pt.trace.json", "a/frank7.json"], [3, 12, None]),
        (["job/rank0/t.json", "job/rank1/t.json"], [0, 1]),
        (["lora_rank8/a.json", "lora_rank8/b.json"], [None, None]),
        (["local_rank0.json", "rank9_local_rank1.json"], [None, 9]),
    ],
)
def test_a_path_names_a_rank(names, ranks):
    assert ranks_in(names) == ranks


def test_a_stated_rank_counts_before_that_of_the_name(tmp_path):
    build(tmp_path / "rank1.zones", [Zone("a", 0, 1)], rank=5).close()
    build(tmp_path / "rank2.zones", [Zone("a", 0, 1)]).close()
    with zonestore.open(tmp_path) as trace:
        assert [context.rank for context in trace.contexts] == [5, 2]


@pytest.mark.parametrize(("pattern", "ranks"), [("*.json", [0, 1, 2, 3]), ("trace-[13].*", [1, 3]), ("**", range(4))])
def test_a_pattern_works_below_a_folder_with_brackets(job, cli, pattern, ranks):
    outcome = cli("stats", job / pattern, "--by", "rank", "--name", "load", "--format", "json")
    assert sorted((row["rank"], row["count"]) for row in outcome.json) == [(rank, 4) for rank in ranks]
    assert outcome.err == ""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_file_name_need_not_be_utf8(job, tmp_path, cli):
    shutil.copy(job / "trace-0.json", tmp_path / os.fsdecode(b"caf\xe9.json"))
    rows = cli("stats", tmp_path, "--by", "source", "--kind", "gpu", "--format", "json").json
    assert [(row["source"], row["count"]) for row in rows] == [("caf?.json", 8)]


def test_standard_input_joins_other_files(job, cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO((job / "trace-3.json").read_bytes())))
    rows = cli("stats", job / "trace-0.json", "-", "--by", "rank", "--kind", "gpu", "--format", "json").json
    assert sorted(row["rank"] for row in rows) == [0, 3]


def test_what_is_plainly_no_trace_is_passed_over_in_a_folder(job, tmp_path, cli):
    folder = shutil.copytree(job, tmp_path / "job")
    others = {"README.md": "# A run\n", "config.json": '{"lr": 0.1}', "DONE": "", "slurm.out": "step 1 loss 2.3\n"}
    for name, text in others.items():
        (folder / name).write_text(text)
    outcome = cli("info", folder, "--format", "json")
    assert outcome.json["zones"] == {"cpu": 80, "gpu": 32}
    assert all(f"{name}: not a trace, skipped" in outcome.err for name in others)
    assert cli("info", job, folder / "README.md").status == 2


@pytest.mark.parametrize("content", [b"", b"\0" * 100, b"\x1f\x8b" + b"x" * 50, b'{"traceEv', b'{"a": 1}'])
def test_a_bad_file_fails_the_command_unless_it_is_skipped(job, tmp_path, cli, content):
    folder = shutil.copytree(job, tmp_path / "job")
    (folder / "trace-1.json").write_bytes(content)
    failed = cli("convert", folder, tmp_path / "all.zones")
    assert (failed.status, failed.err.count("\n"), "trace-1.json" in failed.err) == (2, 1, True)
    assert list(tmp_path.iterdir()) == [folder]
    skipping = cli("convert", folder, tmp_path / "all.zones", "--skip-bad")
    assert (skipping.status, "trace-1.json" in skipping.err) == (0, True)
    with zonestore.open(tmp_path / "all.zones") as trace:
        assert {context.rank for context in trace.contexts} == {0, 2, 3}
        assert [(w.code, Path(w.source).name) for w in trace.warnings] == [("bad_input", "trace-1.json")]


def test_no_link_in_a_folder_goes_missing_without_a_word(job, tmp_path, cli):
    folder = shutil.copytree(job, tmp_path / "job")
    (folder / "again").symlink_to(folder)
    assert "again: a link to a folder that contains it, skipped" in cli("stats", folder).err
    (folder / "trace-4.json").symlink_to(tmp_path / "unmounted")
    outcome = cli("stats", folder)
    assert (outcome.status, "trace-4.json: cannot be read" in outcome.err) == (2, True)


def test_files_of_one_name_are_told_apart_by_their_folders(tmp_path, cli):
    for zones, host in enumerate(("node1", "node2"), 1):
        write_trace(tmp_path / host / "trace.json", [event("a", 0, 1000)] * zones)
    outcome = cli("info", tmp_path, "--format", "json")
    names = [context["name"] for context in outcome.json["contexts"]]
    assert names == ["node1/trace.json: process 100", "node2/trace.json: process 100"]
    assert "skipped" not in outcome.err
    assert f"{tmp_path}: has no collective" in cli("stragglers", tmp_path).err


def test_a_gate_does_not_pass_on_a_job_that_lacks_a_rank(job, tmp_path, cli):
    folder = shutil.copytree(job, tmp_path / "job")
    (folder / "trace-1.json").write_bytes(b"")
    outcome = cli("compare", job, folder, "--skip-bad", "--gate")
    assert (outcome.status, "trace-1.json was skipped" in outcome.err) == (2, True)


def test_a_folder_gets_a_file_for_each_input(tmp_path, cli):
    for name in ("rank0/t.json", "rank1/t.json", "trace.rank.2"):
        write_trace(tmp_path / "in" / name, [event(name, 0, 1000)])
    assert cli("convert", tmp_path / "in", f"{tmp_path}/out/").status == 0
    written = sorted(path.relative_to(tmp_path / "out").as_posix() for path in tmp_path.rglob("*.zones"))
    assert written == ["rank0/t.zones", "rank1/t.zones", "trace.rank.2.zones"]
    with zonestore.open(tmp_path / "out") as trace:
        assert trace.search(rank=1)["name"].to_list() == ["rank1/t.json"]
    assert "never overwritten" in cli("convert", tmp_path / "out", f"{tmp_path}/out/").err
    assert "name one file" in cli("convert", tmp_path / "in", f"{tmp_path}/new/", "--rank", 1).err
    write_trace(tmp_path / "in/rank0/t.txt", [event("a", 0, 1000)])
    assert "would be written there" in cli("convert", tmp_path / "in", f"{tmp_path}/new/").err
    assert not (tmp_path / "new").exists()


def test_processes_answer_like_one_and_leave_nothing_behind(job, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with (
        zonestore.open(job, jobs=1, align_on="AllReduce") as one,
        zonestore.open(job, jobs=2, align_on="AllReduce") as two,
    ):
        assert answers(two) == answers(one)
        assert os.getpid() not in two._dataset.map(lambda part: os.getpid())
        with pytest.raises(zonestore.EngineError, match="a worker process died"):
            two._dataset.map(lambda part: os._exit(1))
    assert not list(tmp_path.iterdir())


def test_a_single_file_loads_nothing_that_is_for_many(tmp_path):
    script = "import sys, zonestore.cli; zonestore.cli.main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", script, "stats", write_job(tmp_path, 1) / "trace-0.json"]
    words = subprocess.run(command, capture_output=True, check=True, text=True).stdout.split()
    assert "gemm" in words
    ours = ("files.engines", "store.remote", "analysis.clocks")
    assert not {"loky", "multiprocessing", "distributed", *(f"zonestore.{name}" for name in ours)} & set(words)
