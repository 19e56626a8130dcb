"""Runs what the manual shows. `console` and `pycon` blocks must show what they really answer."""

import doctest
import re
import shlex
import shutil
from pathlib import Path

import pytest

from zonestore.cli import COMMANDS, command_parser
from zonestore.model.warnings import Problem

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "schema/README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# Their Python is a reader or a producer, and no session.
READERS, ARCHITECTURE = ROOT / "docs/readers.md", ROOT / "docs/architecture.md"
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def run_session(text, cli):
    for entry in re.split(r"^\$ ", text.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
        command, *shown = entry.splitlines()
        program, *arguments = shlex.split(command, comments=True)
        assert program == "zonestore"
        outcome = cli(*arguments)
        assert outcome.status in ((0, 1) if "--gate" in arguments else (0,)), outcome.err
        assert "no zone matches" not in outcome.err or shown, f"{command} finds nothing"
        assert starts_as_shown(outcome.out + outcome.err, shown), f"{command} prints:\n{outcome.out}{outcome.err}"


def starts_as_shown(printed, shown):
    """Whether these are the first lines, in order. A line `...` stands for any lines, and spacing does not count."""

    def squeezed(lines):
        return [" ".join(line.split()) + "\n" for line in lines if line.strip()]

    pattern = "".join(r"(?:.*\n)*" if line == "...\n" else re.escape(line) for line in squeezed(shown))
    return re.match(pattern, "".join(squeezed(printed.splitlines())))


def run_examples(text, names):
    examples = doctest.DocTestParser().get_doctest(text, {}, "the example", None, 0)
    assert any(example.want for example in examples.examples), f"this shows no answer:\n{text}"
    examples.globs, report = names, []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    assert not runner.run(examples, out=report.append, clear_globs=False).failed, "".join(report)


@pytest.fixture
def in_a_clone(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@each_page
def test_commands_and_examples_answer_as_shown(page, cli, in_a_clone):
    names = {}
    for language, text in blocks(page):
        if language == "console":
            run_session(text, cli)
        elif language == "pycon":
            run_examples(text, names)
        elif language == "python":
            assert page in (READERS, ARCHITECTURE), "an example is a `pycon` block, and shows what it answers"
            exec(text, names)
        elif language == "sh":
            for command, arguments in re.findall(r"^zonestore (\w+)([^|>\n]*)", text.replace("\\\n", ""), re.MULTILINE):
                command_parser(command).parse_command(shlex.split(arguments, comments=True))


@pytest.mark.parametrize("order", [(0, 2, 1), (0, 2), (1, 2), (0, 1, 1)], ids=str)
def test_a_session_with_rows_out_of_place_fails(cli, in_a_clone, order):
    command = "stats examples/cuda-base.tracy --kind gpu --limit 2"
    lines = cli(*command.split()).out.splitlines()
    run_session("\n".join([f"$ zonestore {command}", lines[0], "...", lines[2]]), cli)
    with pytest.raises(AssertionError, match="prints"):
        run_session("\n".join([f"$ zonestore {command}", *(lines[at] for at in order)]), cli)


@pytest.mark.parametrize("text", [">>> sorted('ba')\n['b', 'a']\n", ">>> 1\n1\n>>> 2\n", ">>> answer = 1\n"])
def test_an_example_with_a_wrong_answer_or_none_fails(text):
    with pytest.raises(AssertionError, match=r"Failed example|shows no answer"):
        run_examples(text, {})


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_the_reader_in_the_manual_is_the_example_package():
    shown = next(text for _, text in blocks(READERS) if "def sniff" in text)
    assert (ROOT / "examples/ticks-reader/ticks_reader.py").read_text("utf-8").endswith(shown)


def test_every_warning_code_is_listed_with_its_message():
    listed = re.findall(r"^\| `(\w+)` \| (.*) \|$", (ROOT / "docs/warnings.md").read_text("utf-8"), re.MULTILINE)
    assert dict(listed) == {problem.code: problem.value for problem in Problem}


@pytest.mark.parametrize("command", COMMANDS)
def test_the_example_in_each_help_is_a_valid_command(command):
    parser = command_parser(command)
    examples = parser.format_help().rpartition("example:\n")[2].splitlines()
    assert examples
    for example in examples:
        program, name, *arguments = shlex.split(example)
        assert (program, name) == ("zonestore", command)
        parser.parse_command(arguments)
