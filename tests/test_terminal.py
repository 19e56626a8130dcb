"""No text from a trace acts on a terminal, whatever the command and the format."""

import json
import os
import sys
import unicodedata

import pyarrow as pa
import pytest
from building import importing

from zonestore.cli import COMMANDS, command_parser
from zonestore.ingest import Nesting
from zonestore.inputs import caching
from zonestore.model.times import OPEN
from zonestore.model.warnings import Problem
from zonestore.model.zone_event import API
from zonestore.runtime.text import printable

# Clears the screen, sets the title, and goes on with C1, DEL, a return, a line and every mark that reorders text.
HOSTILE = "\x1b[2J\x1b]0;x\x07\x9b1m\x7f\r\nFORGED\u2028\u202e\u2066\u200e\u200f\u061c"
# Windows allows no C0 character in a file's name.
IN_FILE_NAME = "\x9b\u202e" if sys.platform == "win32" else HOSTILE
REORDERING = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def acts(character):
    is_control = unicodedata.category(character) in ("Cc", "Zl", "Zp", "Cs")
    return is_control or unicodedata.bidirectional(character) in REORDERING or character in "\u200e\u200f\u061c"


def assert_harmless(outcome):
    text = outcome.out + outcome.err
    assert {character for character in text if acts(character)} <= {"\n"}
    assert "\nFORGED" not in text


def bad(word):
    return word + HOSTILE


def write_rank(path, rank, slowdown):
    """Every text that a file can hold is hostile. The slow rank is a straggler, and a regression from the other."""
    with importing(path) as ingest:
        facts = {"rank": rank, "host": bad("host"), "extensions": [*API, pa.field(bad("column"), pa.large_string())]}
        cpu = ingest.context(bad("process"), "cpu", **facts)
        gpu = ingest.context(bad("device"), "gpu", api=bad("api"), **facts)
        thread, stream = (
            ingest.lane(ingest.track(c, bad("track"), bad("id")), Nesting.CONTAINED).id for c in (cpu, gpu)
        )
        texts = {name: bad(name) for name in ("category", "file", "function", *API.names)}
        step, call, kernel, wait = (ingest.add_labels(bad(name), **texts) for name in ("step", "call", "run", "wait"))
        args = json.dumps({bad("key"): bad("value"), "list": [bad("item")]}, ensure_ascii=False)
        for number in range(8):
            start, work = number * 10**8, slowdown * 10**7
            ingest.add_zones(
                [thread, thread, stream, thread],
                [step, call, kernel, wait],
                [start, start + 1, start + 2, start + work + 5],
                [9 * 10**7, work, work, 8 * 10**7 - work],
                args=[args] * 4,
                link=[None, number, number, None],
                **{bad("column"): [bad("cell")] * 4},
            )
            ingest.add_frames(bad("frames"), number, start, start + 10**8)
        blocks, locks = ingest.allocations, ingest.layer("locks")
        lane = blocks.lane(track := blocks.track(cpu, bad("thread"))).id
        stack = blocks.calls.add([blocks.add_labels(bad("caller"))], [-1])
        blocks.add_zones(lane, blocks.add_labels(bad("pool")), 1, OPEN, bytes=slowdown, caller=stack)
        lane = locks.lane(track).id
        locks.add_zones(lane, locks.add_labels(bad("lock")), 1, 1, state=bad("state"), holder_lane=lane)
        ingest.kinds[bad("numbering")].declare(1, bad("api_kind"), [bad("operation")])
        ingest.report.warn(Problem.BROKEN_EVENT, example=bad("example"), position=bad("position"))
        ingest.report.skip(bad("records"), 1)
    return path


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    return [write_rank(folder / f"{n}{IN_FILE_NAME}.zones", n, slowdown) for n, slowdown in enumerate((1, 1, 5))]


@pytest.fixture(autouse=True)
def terminal(capsys, monkeypatch):
    monkeypatch.setattr(type(sys.stdout), "isatty", lambda _: True, raising=False)
    monkeypatch.setenv("COLUMNS", "2000")


def uses(command, ranks):
    fast, _, slow = ranks
    out = fast.parent / f"out{IN_FILE_NAME}"
    return {
        "convert": [[fast, f"{out}.folded"], [fast, f"{out}.zones", "--name", bad("none")]],
        "stats": [[fast], *([fast, "--by", by] for by in ("track", bad("column"), f"args.{bad('key')}", "location"))],
        "frames": [[fast], [fast, "--frame-set", bad("step")], [fast, "--frame-set", bad("none")]],
        "sql": [[fast, "FROM zones"], [fast, "--schema"], [fast, "SELECT name::INT FROM zones"]],
        "search": [
            [fast],
            [fast, "--stack"],
            [fast, "--of", "locks"],
            [fast, "--name", "stop"],
            [fast, "--frame", "1", "--frame-set", "none"],
        ],
        "flame": [[fast, "--under-launch"], [slow, "--base", fast], [fast, "-o", f"{out}.svg"]],
        "compare": [[fast, slow], [fast, slow, "--per", bad("step")], [fast, slow, "--per", bad("none")]],
        "stragglers": [[*ranks, "--on", bad("wait"), "--jobs", "1"]],
        "collectives": [[*ranks, "--communication", "^(wait|run)", "--jobs", "1"]],
        "calls": [[fast], [fast, "--verbose"], [fast, "--layer", "none"]],
        "memory": [[fast], [fast, "--table", "owners"], [fast, "--name", "none"]],
        "critical-path": [[fast], [*ranks, "--table", "segments", "--jobs", "1"]],
        "kinds": [[fast, "--all"]],
        "report": [[fast, "-o", f"{out}.html"]],
    }.get(command, [[fast]])


def formats_of(command):
    choices = [action.choices for action in command_parser(command)._actions if action.dest == "format"]
    return [["--format", format] for format in choices[0]] if choices else [[]]


@pytest.mark.parametrize("command", [command for command in COMMANDS if command not in ("cache", "view")])
def test_results_warnings_and_notes_are_escaped(cli, ranks, command):
    for format in formats_of(command):
        outcomes = [cli(command, *arguments, *format) for arguments in uses(command, ranks)]
        assert outcomes[0].status == 0, outcomes[0].err
        assert "FORGED" in outcomes[0].out + outcomes[0].err or IN_FILE_NAME != HOSTILE
        for outcome in outcomes:
            assert_harmless(outcome)


@pytest.mark.parametrize("command", [command for command in COMMANDS if command != "cache"])
def test_errors_are_escaped(cli, ranks, tmp_path, command):
    table = tmp_path / f"table{IN_FILE_NAME}"
    table.write_bytes(f'name,start_ns,duration_ns\na,"{HOSTILE}",1\n'.encode())
    for path in (table, tmp_path / f"missing{IN_FILE_NAME}"):
        outcome = cli(command, path, *uses(command, ranks)[0][1:])
        assert outcome.status == 2
        assert_harmless(outcome)


@pytest.mark.skipif(sys.platform == "win32", reason="it needs a pseudo-terminal")
def test_a_trace_is_not_converted_onto_a_terminal(cli, ranks):
    outer, inner = os.openpty()
    with os.fdopen(outer, "rb"), os.fdopen(inner, "rb"):
        outcome = cli("convert", ranks[0], os.ttyname(inner), "--to", "folded")
    assert (outcome.status, "is a terminal" in outcome.err) == (2, True)


def test_every_character_that_acts_is_escaped_and_no_other():
    characters = list(map(chr, range(0x10000)))
    assert [c for c in characters if printable(c) != c] == list(filter(acts, characters))


def test_the_sources_of_the_cache_are_escaped(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("ZONESTORE_CACHE", str(tmp_path / f"cache{IN_FILE_NAME}"))
    monkeypatch.setattr(caching, "WORTH_KEEPING_S", 0)
    table = tmp_path / f"table{IN_FILE_NAME}"
    table.write_text("name,start_ns,duration_ns\na,0,1\n")
    assert_harmless(cli("stats", table))
    for format in formats_of("cache"):
        outcome = cli("cache", *format)
        assert "table" in outcome.out
        assert_harmless(outcome)
