"""A redacted trace, from one with a secret in every field."""

import json
import re
from pathlib import Path

import pyarrow as pa
import pytest
from building import Zone, build, importing

import zonestore
from zonestore.ingest import Nesting
from zonestore.model.warnings import Problem
from zonestore.model.zone_event import API, TEXT
from zonestore.outputs.saving import OUTPUT_FORMATS
from zonestore.store import tables

TRAIN = Path(__file__).parents[2] / "examples/train.pt.trace.json.gz"
# What `--redact` keeps unless it is given `names`.
NAMES = {"step", "call", "kernel", "category", "track", "stream", "frames", "api", "kind", "operation", "numbering"}


def secret(field):
    return f"SECRET{field}"


def write_secrets(path):
    with importing(path) as ingest:
        facts = {name: secret(name) for name in ("host", "source")} | {"rank": 3, "epoch_ns": 10**18}
        facts |= {"process_groups": json.dumps({secret("group"): [3]})}
        facts |= {"extensions": [*API, pa.field(secret("column"), TEXT)]}
        cpu = ingest.context(secret("process"), "cpu", **facts)
        gpu = ingest.context(secret("gpu"), "gpu", api=secret("api"), device=f"uuid:{secret('device')}", **facts)
        name = f"{secret('track')} on {secret('host')}"
        tracks = [ingest.track(context, name, secret("id")) for context in (cpu, gpu)]
        thread = ingest.lane(tracks[0], Nesting.CONTAINED).id
        stream = ingest.lane(tracks[1], Nesting.CONTAINED, secret("stream")).id
        texts = {name: secret(name) for name in ("category", "function", "operation", "status")}
        texts |= {"api_kind": secret("kind"), "file": f"/{secret('folder')}/{secret('file')}.py", "line": 7}
        names = [secret("step"), f"{texts['file']}(7): {secret('call')}", f"void at::native::map<{secret('kernel')}>()"]
        labels = [ingest.add_labels(name, **texts) for name in names[:2]]
        labels += [ingest.add_labels(names[2], activity="compute", **texts)]
        columns = {"args": [json.dumps({secret("key"): secret("value")})] * 3, secret("column"): [secret("cell")] * 3}
        ingest.add_zones([thread, thread, stream], labels, [0, 1, 2], [90, 5, 9], link=[None, 1, 1], **columns)
        marks = ingest.layer("marks")
        own = marks.lane(marks.track(marks.context(secret("logger"), "cpu"), secret("log"))).id
        marks.add_zones(own, marks.add_labels("message"), [4], [0], name=[secret("message")])
        ingest.add_frames(secret("frames"), 1, 0, 100)
        ingest.kinds[secret("numbering")].declare(1, secret("kind"), [secret("operation")])
        ingest.report.warn(Problem.BROKEN_EVENT, example=secret("example"), position=secret("position"))
        ingest.report.skip(secret("records"))
    return path


def secrets_in(path):
    """In its bytes, in every table of its store, and in every column of its rows."""
    with zonestore.open(path) as trace:
        store = trace._dataset.parts[0].store
        held = [store.of(layer).table(name).to_pylist() for layer in store.layers for name in tables.SIDE_TABLES]
        held += [trace.scan(of=layer).collect().to_dicts() for layer in store.layers]
    return set(re.findall(r"SECRET([a-z]+)", f"{held} {path.read_bytes()}"))


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    return write_secrets(tmp_path_factory.mktemp(secret("path")) / f"{secret('name')}.zones")


def test_plain_redaction_keeps_only_names(capture, tmp_path, cli):
    assert {"message", "example", "value", "cell", "group", "host", "records", *NAMES} < secrets_in(capture)
    assert cli("convert", "--redact", capture, tmp_path / "out.zones").status == 0
    assert secrets_in(tmp_path / "out.zones") == NAMES


@pytest.mark.parametrize("format", OUTPUT_FORMATS)
def test_no_secret_is_left_in_any_format(capture, tmp_path, cli, format):
    assert cli("convert", capture, out := tmp_path / "out", "--to", format, "--redact", "names").status == 0
    assert b"SECRET" not in out.read_bytes()
    assert format in ("folded", "speedscope") or not secrets_in(out)


@pytest.mark.parametrize("level", [True, "names"])
def test_times_and_structure_stay(tmp_path, level):
    columns = "id, parent_id, launcher_id, kind, role, activity, start_ns, duration_ns, self_ns, frame, rank"
    with zonestore.open(TRAIN) as trace:
        trace.save(tmp_path / "out.zones", redact=level)
        with zonestore.open(tmp_path / "out.zones") as redacted:
            for query in (f"SELECT {columns} FROM zones", "FROM edges", "SELECT number, start_ns FROM frames"):
                assert redacted.sql(query).equals(trace.sql(query))
            names = set(redacted.stats()["name"])
            assert len(names) == trace.stats()["name"].n_unique()
            assert {"aten::mm", "cudaLaunchKernel", "ProfilerStep#3", "AddmmBackward0"} < names
            assert ("load_batch" in names) == (level is True)


@pytest.mark.parametrize(
    ("name", "left"),
    [
        ("models/secret.py(12): forward", "FILE(12): forward"),
        ("run (/home/secret/a.py:3)", "run (FILE)"),
        ("Load C:\\Users\\Jo Secret\\map.pak now", "Load FILE now"),
        ("Compiling secret.cpp", "Compiling FILE"),
        ("stream assets/secret.png", "stream FILE"),
        ("GET https://secret.example/a?b=c", "GET FILE"),
        ("$secret.py:12 main", "FILE:12 main"),
        ("Linking out/secret/bin/app", "Linking FILE"),
        ("GET secret.example.com:80 from 10.1.2.3", "GET FILE:80 from FILE"),
        ("jit(step)/encoder/dot_general", None),
        ("Optimizer.step#SGD.step", None),
        ("read / write", None),
    ],
)
def test_a_path_within_a_name_is_hashed(tmp_path, name, left):
    with build(tmp_path / "t.zones", [Zone(name, 0, 1)]) as trace:
        trace.save(tmp_path / "out.zones", redact=True)
    with zonestore.open(tmp_path / "out.zones") as redacted:
        assert re.sub("file_[g-z]{12}", "FILE", redacted.search()["name"].item()) == (left or name)


@pytest.mark.parametrize(
    ("name", "is_kept"),
    [
        ("execute_context_1(90)_generation_3(3)", True),
        ("step[DECODE bs=64]", True),
        ("nccl:all_to_all", True),
        ("sm90_xmma_gemm_f16f16", True),
        *((name, False) for name in ("MineBackward0", "nccl:mine", "12345678901", "sm90_mine", "flash::mine")),
    ],
)
def test_a_name_of_the_users_that_looks_like_a_librarys_is_hashed(tmp_path, name, is_kept):
    with zonestore.Writer(tmp_path / "t.zones") as out:
        out.context("GPU", "gpu").track("queue").add(name, 0, 1)
    zonestore.open(tmp_path / "t.zones").save(tmp_path / "out.zones", redact="names")
    assert (zonestore.open(tmp_path / "out.zones").search()["name"].item() == name) == is_kept


def test_only_the_users_key_gives_two_traces_the_same_hashes(capture, tmp_path, monkeypatch):
    def names():
        zonestore.open(capture).save(tmp_path / "out.zones", redact="names")
        return zonestore.open(tmp_path / "out.zones").search()["name"].to_list()

    assert names() != names()
    monkeypatch.setenv("ZONESTORE_REDACT_KEY", "ours")
    assert names() == names()


@pytest.mark.parametrize("more", [["out/"], ["out.zones", "--columns", "shape"], ["out.csv", "--of", "marks"]])
def test_what_would_bring_a_secret_back_is_refused(capture, tmp_path, cli, more):
    assert cli("convert", capture, f"{tmp_path}/{more[0]}", *more[1:], "--redact").status == 2
    assert not list(tmp_path.iterdir())
