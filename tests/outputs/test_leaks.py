"""A secret is planted in every field of the zones that a filter leaves out, and looked for in every output."""

import base64
import gzip
import json
import re
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from jobs import event, write_trace

import zonestore
from fuzz.forging import Contents
from zonestore import formats
from zonestore.formats.source import Source
from zonestore.formats.tracy.container import Blocks
from zonestore.runtime.remote import Url

SECRET = "hunter2"
SUFFIXES = [".zones", *(output.suffixes[0] for output in formats.WRITERS.values())]
PICTURES = [("report", ".html"), ("flame", ".svg"), ("flame", ".html"), ("histogram", ".svg"), ("histogram", ".html")]


def unpacked(path):
    """All the text of an output, with every layer of compression taken off."""
    data = path.read_bytes()
    match path.suffix:
        case ".zones":
            tables = Contents.of(path).tables.values()
            data += str([(table.schema, table.to_pylist()) for table in tables]).encode()
        case ".parquet" | ".arrow":
            table = pq.read_table(path) if path.suffix == ".parquet" else pa.ipc.open_file(path).read_all()
            data += b"".join(bytes(b) for column in table.columns for c in column.chunks for b in c.buffers() if b)
        case ".tracy":
            with path.open("rb") as file, Blocks(file, Source(path)) as blocks:
                data = b"".join(block for some in blocks for block in some)
        case ".html":
            data += gzip.decompress(base64.b64decode(re.search(rb'application/gzip">([^<]*)', data)[1]))
    return data.decode(errors="replace")


def add_zones(out, process, word, start):
    """A call and its kernel, with `word` in every field."""
    cpu = out.context(f"{process} cpu", host=process, extensions={f"{process}_column": pa.string()})
    gpu = out.context(f"{process} gpu", "gpu", host=process, api=process)
    fields = dict.fromkeys(("category", "file", "function", "api_kind", "operation", "status"), word)
    fields |= {"args": {word: word}, "correlation_id": start}
    cpu.track(f"{word} thread").add(f"{word} call", start, 50, **fields, **{f"{process}_column": word})
    gpu.track(f"{word} stream").add(f"{word} kernel", start + 60, 20, **fields)
    out.kinds[word].declare(1, word, [word])
    return cpu, gpu


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """By name, the inputs and the filter."""
    folder = tmp_path_factory.mktemp(SECRET)
    with zonestore.Writer(folder / "processes.zones") as out:
        add_zones(out, SECRET, SECRET, 0)
        add_zones(out, "public", "public", 1000)
    with zonestore.Writer(folder / "one.zones") as out:
        cpu, gpu = out.context("public cpu"), out.context("public gpu", "gpu")
        main, stream = cpu.track("main"), gpu.track("stream")
        cpu.track(SECRET).add(SECRET, 0, 10, args={SECRET: SECRET})
        gpu.track(SECRET).add(SECRET, 0, 10)
        for start in (1000, 3000):
            main.add("public call", start, 50, correlation_id=start, args={"n": 1})
            stream.add("public kernel", start + 60, 20, correlation_id=start)
        # What the host does while the GPU idles.
        main.add(SECRET, 1100, 1800, category=SECRET, file=SECRET, args={SECRET: SECRET})
    for name in (SECRET, "public"):
        with zonestore.Writer(folder / f"{name}.zones") as out:
            add_zones(out, name, name, 0)
    zonestore.open([folder / f"{SECRET}.zones", folder / "public.zones"]).save(folder / "merged.zones")
    (folder / f"{SECRET}.json").write_text('{"traceEv')
    names = [
        {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}
        for pid, name in ((100, "public"), (9, SECRET))
    ]
    others = [event(SECRET, start, 2000) | {"pid": 9} for start in (0, 1000)] + [{"ph": "X", "name": SECRET, "pid": 9}]
    write_trace(folder / "warned.json", [*names, *others, event("public call", 0, 1000)])
    public = ["--context", "public cpu", "--context", "public gpu"]
    return {
        "another process": ([folder / "processes.zones"], public),
        "another time": ([folder / "processes.zones"], ["--since", "1us"]),
        "other zones": ([folder / "one.zones"], ["--match", "public"]),
        "other durations": ([folder / "one.zones"], ["--longer-than", "15ns", "--shorter-than", "1us"]),
        "an excluded name": ([folder / "one.zones"], ["--where", f"name!={SECRET}"]),
        "another input": ([folder / f"{SECRET}.zones", folder / "public.zones"], public),
        "another merged input": ([folder / "merged.zones"], public),
        "a bad input": ([folder / f"{SECRET}.json", folder / "public.zones"], [*public, "--skip-bad"]),
        "a warning": ([folder / "warned.json"], ["--context", "public"]),
    }


CASES = [
    *("another process", "another time", "other zones", "other durations", "an excluded name"),
    *("another input", "another merged input", "a bad input", "a warning"),
]


@pytest.mark.parametrize("case", CASES)
def test_a_filtered_output_holds_nothing_of_the_other_zones(cli, cases, tmp_path, case):
    inputs, filters = cases[case]
    commands = [["convert", *inputs, tmp_path / f"out{suffix}"] for suffix in SUFFIXES]
    commands += [[command, *inputs, "-o", tmp_path / f"{command}{suffix}"] for command, suffix in PICTURES]
    if len(inputs) == 1:
        commands += [["compare", *inputs, *inputs, "-o", tmp_path / "compare.html"]]
        commands += [["flame", *inputs, "--base", *inputs, "-o", tmp_path / "difference.html"]]
    for command in commands:
        assert cli(*command, *filters).status == 0
        text = unpacked(command[-1])
        assert SECRET not in text, (command[0], command[-1].name, re.search(f"(?s).{{0,80}}{SECRET}", text)[0])
        assert command[0] == "histogram" or "public" in text


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_search_for_the_secret_finds_it_without_a_filter(cli, cases, tmp_path, suffix):
    assert cli("convert", *cases["other zones"][0], tmp_path / f"out{suffix}").status == 0
    assert SECRET in unpacked(tmp_path / f"out{suffix}")


def test_a_filtered_copy_still_says_that_zones_may_be_missing(cli, cases, tmp_path):
    inputs, filters = cases["a bad input"]
    assert cli("convert", *inputs, tmp_path / "out.zones", *filters).status == 0
    with zonestore.open(tmp_path / "out.zones") as trace:
        assert [warning.code for warning in trace.warnings] == ["bad_input"]
        assert trace.kinds["public"].operation_name(1, 0) == "public"
        assert trace.search(kind="cpu")["public_column"].to_list() == ["public"]


def test_a_page_does_not_spell_out_an_expression(cases):
    with zonestore.open(cases["other zones"][0]) as trace:
        assert SECRET not in trace.plot_flame(where=pl.col("name") != SECRET).svg()


def test_no_output_names_the_folders_of_its_inputs(cli, cases, tmp_path):
    good = cases["another input"][0][1]
    bad = good.with_name("bad.json")
    bad.write_text('{"traceEv')
    commands = [["convert", good, bad, tmp_path / f"out{suffix}"] for suffix in SUFFIXES]
    commands += [["report", good, bad, "-o", tmp_path / "a.html"], ["compare", good, good, "-o", tmp_path / "b.html"]]
    commands += [["compare", good, good, "--name", "absent", "-o", tmp_path / "c.html"]]
    for command in commands:
        assert cli(*command, "--skip-bad").status == 0
        assert SECRET not in unpacked(command[-1]), command
    assert json.loads(Path(tmp_path, "out.speedscope.json").read_text())["name"] == "public.zones"


@pytest.mark.parametrize(
    "url",
    [
        f"nosuch://me:{SECRET}@b/t",
        f"nosuch://me:a/{SECRET}+@b/t",
        f"NOSUCH://{SECRET}@b/t",
        f"nosuch://b/t?X-Sig={SECRET}",
    ],
)
def test_no_message_has_the_secret_of_a_url(cli, cases, url):
    good = cases["another input"][0][1]
    commands = [["stats", url], ["verify", url], ["convert", good, url], ["convert", good, url, "--to", "csv"]]
    commands += [["report", good, "-o", url], ["stats", good, "--limit", url], ["compare", "a", "b", url]]
    for command in commands:
        outcome = cli(*command)
        assert (outcome.status, SECRET in outcome.err) == (2, False), outcome.err
    with pytest.raises(zonestore.OutputError) as refusal:
        zonestore.Writer(url).close()
    assert SECRET not in str(refusal.value)


def test_a_password_that_starts_like_a_port_is_hidden_and_a_port_is_not():
    url = f"s3://me:12/{SECRET}@bucket/t"
    assert str(zonestore.InputError(url)) == str(Url.parse(url)) == "s3://bucket/t"
    assert str(zonestore.InputError(url := "hdfs://head:8020/a@b")) == str(Url.parse(url)) == url
