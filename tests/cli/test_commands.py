import csv
import io
import os
import subprocess
import sys

import pytest
from building import Zone, build
from expected import SAMPLES

from zonestore.cli import COMMANDS, command_parser

QUERIES = ["info", "stats", "search", "histogram", "flame", "gpu"]
NASTY = ["=cmd()", "esc\x1b[31m\x9b\nline", 'q"uote, \\ 計算']


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("cli") / "a [b] é.zones"
    zones = [Zone("frame", 0, 9000, args={"text": "\x9bé"}), Zone("blur", 10, 1500, "queue", "gpu")]
    build(path, [*zones, *(Zone(name, 100 * n, 50) for n, name in enumerate(NASTY, 1))]).close()
    return path


def test_json_has_exact_figures_and_arguments_as_an_object(cli, path):
    assert cli("stats", path, "--kind", "gpu", "--percentiles", "99.9", "--format", "json").json == [
        {"kind": "gpu", "name": "blur", "count": 1, "std_ns": None, "role": "work", "counted": True}
        | dict.fromkeys(["total_ns", "self_ns", "min_ns", "mean_ns", "max_ns", "sum_ns", "p99.9_ns"], 1500)
    ]
    frame, blur = cli("search", path, "--limit", "2", "--stack", "--format", "json").json
    assert (frame["args"], frame["self_ns"], blur["args"], blur["stack"]) == ({"text": "\x9bé"}, 8850, {}, ["blur"])
    paths = [row["path"] for row in cli("flame", path, "--under", "frame", "--format", "json").json]
    assert paths == [["frame", name] for name in sorted(NASTY)]


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["gpu", "--name", "blurr"], "did you mean 'blur'"),
        (["stats", "--under", "Frame"], "did you mean 'frame'"),
        (["stats", "--name", "blur", "--name", "fram"], "did you mean 'frame'"),
        (["stats", "--context", "GP"], "did you mean 'GPU'"),
        (["search", "--where", "args.txt=1"], "did you mean 'args.text'"),
        (["stats", "--where", "phase=forward"], "no zone"),
        (["stats", "--by", "args.txt"], "did you mean 'args.text'"),
    ],
)
def test_an_empty_answer_says_what_to_try(cli, path, arguments, hint):
    assert hint in cli(*arguments, path).err


def test_suggestions_reach_a_names_family_and_skip_its_repeats(cli, tmp_path):
    names = ["cudaMemsetAsync", "cudaLaunchKernel", *(f"aten::mm, op_id = {n}" for n in range(9))]
    build(tmp_path / "t.zones", [Zone(name, start, 1) for start, name in enumerate(names)]).close()
    assert "'cudaMemsetAsync'" in cli("stats", tmp_path / "t.zones", "--name", "cudaMaloc").err
    assert cli("stats", tmp_path / "t.zones", "--name", "aten::mm").err.count("op_id") == 1


def test_a_filter_on_time_says_that_a_log_has_none(cli):
    assert "has no times" in cli("stats", SAMPLES / "sycl" / "made_ur_l0.log", "--longer-than", "1us").err


def test_gpu_prints_one_table_in_any_format(cli, path):
    assert cli("gpu", path, "--table", "launchers", "--format", "json").json[0]["gpu_ns"] == 1500
    assert len(cli("gpu", path, "--table", "launchers").out.splitlines()) == 2


def test_a_repeated_filter_is_never_dropped(cli, path):
    rows = cli("stats", path, "--match", "^fr", "--match", "^bl", "--format", "json").json
    assert [row["name"] for row in rows] == ["frame", "blur"]


@pytest.mark.parametrize(
    ("command", "option", "values"),
    [
        ("stats", "--frame-set", ("frame", "blur")),
        ("stats", "--since", ("1us", "2us")),
        ("search", "--sort", ("self", "start")),
        ("search", "--limit", ("1", "2")),
        ("flame", "--format", ("csv", "json")),
    ],
)
def test_an_option_with_one_value_refuses_a_second(cli, path, command, option, values):
    outcome = cli(command, path, option, values[0], option, values[1])
    assert (outcome.status, f"{option}: it takes one value" in outcome.err) == (2, True)
    assert cli(command, path, option, values[0], option, values[0]) == cli(command, path, option, values[0])


def test_by_takes_several_keys(cli, path):
    listed = cli("stats", path, "--by", "track,depth", "--format", "json").json
    assert cli("stats", path, "--by", "track", "--by", "depth", "--format", "json").json == listed
    assert [(row["track"], row["depth"], row["count"]) for row in listed] == [
        ("main", 0, 1),
        ("queue", 0, 1),
        ("main", 1, 3),
    ]


def test_a_table_shows_readable_units(cli, path):
    assert cli("stats", path, "--name", "blur").out.splitlines() == [
        "kind  name  count    total     self      min     mean      max",
        "gpu   blur      1  1.50 us  1.50 us  1.50 us  1.50 us  1.50 us",
    ]


@pytest.mark.parametrize("command", QUERIES)
@pytest.mark.parametrize("format", ["table", "json"])
def test_control_characters_never_reach_the_terminal(cli, path, command, format):
    outcome = cli(command, path, "--format", format)
    assert outcome.status == 0
    assert not {"\x1b", "\x9b"} & set(outcome.out + outcome.err)


def test_csv_keeps_a_formula_from_running(cli, path):
    rows = csv.DictReader(io.StringIO(cli("stats", path, "--under", "frame", "--format", "csv").out))
    assert {row["name"] for row in rows} == {"'=cmd()", *NASTY[1:]}


@pytest.mark.parametrize("command", ["stats", "search", "histogram", "flame"])
def test_a_filter_that_matches_nothing_suggests_near_names(cli, path, command):
    outcome = cli(command, path, "--name", "Blurr", "--format", "json")
    assert outcome.json == []
    assert "did you mean 'blur'" in outcome.err


@pytest.mark.parametrize("command", QUERIES)
@pytest.mark.parametrize("format", ["table", "json", "csv"])
def test_a_trace_without_zones_is_valid(cli, tmp_path, command, format):
    build(tmp_path / "empty.zones", []).close()
    assert cli(command, tmp_path / "empty.zones", "--format", format).status == 0


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "no such file"), (b"", "empty"), (b"\x89PNG\r\n" * 9, "not a trace"), (b"PAR1 and no more", "cut short")],
)
def test_a_bad_input_gives_one_message_and_keeps_the_old_output(cli, tmp_path, content, cause):
    if content is not None:
        (tmp_path / "in").write_bytes(content)
    (tmp_path / "out.zones").write_text("old")
    outcome = cli("convert", tmp_path / "in", tmp_path / "out.zones")
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert str(tmp_path / "in") in outcome.err
    assert cause in outcome.err
    assert {file.name for file in tmp_path.iterdir()} <= {"in", "out.zones"}
    assert (tmp_path / "out.zones").read_text() == "old"


def test_convert_never_overwrites_an_input(cli, path):
    before = path.read_bytes()
    assert "one of the inputs" in cli("convert", path, path, "--kind", "gpu").err
    assert path.read_bytes() == before


def test_strict_makes_a_warning_an_error(cli, tmp_path):
    build(tmp_path / "t.zones", [Zone("a", 0, 10), Zone("b", 5, 10)]).close()
    lenient, strict = cli("stats", tmp_path / "t.zones"), cli("stats", tmp_path / "t.zones", "--strict")
    assert (lenient.status, strict.status, strict.out) == (0, 2, "")
    assert "partial_overlap" in lenient.err
    assert "partial_overlap" in strict.err


def test_a_closed_pipe_ends_quietly(tmp_path):
    build(tmp_path / "t.zones", [Zone("tick", start, 1) for start in range(3000)]).close()
    command = [sys.executable, "-m", "zonestore", "search", tmp_path / "t.zones", "--format", "json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.parametrize(("name", "status"), [("tick", 1), ("other", 2)])
def test_a_closed_pipe_does_not_pass_a_gate(tmp_path, name, status):
    build(tmp_path / "a.zones", [Zone("tick", start, 10) for start in range(0, 900, 30)]).close()
    build(tmp_path / "b.zones", [Zone(name, start, 30) for start in range(0, 900, 30)]).close()
    command = [sys.executable, "-m", "zonestore", "compare", "a.zones", "b.zones", "--gate"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        process.stdout.close()
        assert process.wait() == status


def test_a_query_that_the_indexes_answer_imports_neither_polars_nor_parquet(path):
    script = "import sys; from zonestore.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, "stats", path], encoding="utf-8").split()
    assert "blur" in loaded
    assert not {"polars", "pyarrow.parquet"} & set(loaded)


def test_a_command_leaves_an_installed_pandas_alone(tmp_path):
    (tmp_path / "pandas.py").write_text("import os; os._exit(9)")
    command = [sys.executable, "-m", "zonestore", "convert", SAMPLES.parents[1] / "examples/cuda-base.tracy", "o.zones"]
    assert subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)}).returncode == 0


@pytest.mark.parametrize("command", COMMANDS)
def test_each_help_has_an_example(command):
    assert f"example:\n  zonestore {command} " in command_parser(command).format_help()


@pytest.mark.skipif(sys.platform != "linux", reason="needs a file name that is no Unicode")
@pytest.mark.parametrize("suffix", [".zones", ".parquet", ".arrow"])
def test_a_file_name_need_not_be_unicode(cli, path, tmp_path, suffix):
    odd = tmp_path / f"caf\udce9{suffix}"
    assert cli("convert", path, odd).status == 0
    assert cli("stats", odd, "--name", "blur", "--format", "json").json[0]["total_ns"] == 1500
    assert cli("verify", odd).status == (0 if suffix == ".zones" else 2)


def test_narrow_bins_get_the_digits_that_tell_them_apart(cli, tmp_path):
    build(tmp_path / "t.zones", [Zone("tick", 0, 123_000), Zone("tick", 200_000, 123_199)]).close()
    lines = cli("histogram", tmp_path / "t.zones", "--bins", "2", "--scale", "linear").out.splitlines()
    assert [line.split()[:4:2] for line in lines[1:]] == [["123.0", "123.1"], ["123.1", "123.2"]]


@pytest.mark.parametrize("option", ["--name", "--match", "--where", "--by", "--align-on", "--under"])
def test_an_argument_that_is_not_utf8_is_one_error(cli, path, option):
    outcome = cli("stats", path, option, "name=caf\udce9")
    assert (outcome.status, outcome.err) == (2, f"zonestore: error: {option}: 'name=caf\\udce9' is not UTF-8\n")


def test_no_unexpected_error_passes_for_a_regression(cli, path, monkeypatch):
    monkeypatch.setattr("zonestore.cli.compare.compare", lambda *_, **__: 1 // 0)
    outcome = cli("compare", path, path, "--gate")
    assert (outcome.status, outcome.err.count("\n"), "unexpected ZeroDivisionError" in outcome.err) == (2, 1, True)


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ([], "no command was given; start with"),
        (["critical_path"], "nearest is critical-path"),
        (["a.tracy"], "summary"),
    ],
)
def test_a_missing_or_mistyped_command_gets_advice(cli, words, advice):
    outcome = cli(*words)
    assert (outcome.status, advice in outcome.err, outcome.err.count("\n")) == (2, True, 1)
