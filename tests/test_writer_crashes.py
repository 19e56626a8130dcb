"""A `Writer` in a program that is interrupted, raises, forks, or never closes it."""

import sys
from contextlib import suppress

import pyarrow as pa
import pytest
from programs import output_of, run_program

import zonestore
from zonestore import writer

RECORD = """
    import zonestore
    out = zonestore.Writer("mine.zones")
    track = out.context("p").track("t")
    track.begin("run", 0)
    for start in range(3):
        track.add("tick", start, 1)
"""


def contents(path):
    with zonestore.open(path) as trace:
        return trace.search()["name"].to_list(), [warning.code for warning in trace.warnings]


def interrupted_at(step, action):
    """Runs an action with Ctrl-C pressed at its nth bytecode in the package. Returns whether it got that far."""
    steps = iter(range(step))

    def trace(frame, event, _):
        frame.f_trace_opcodes = True
        # Python itself lets no signal in between taking a lock and entering its block, nor on the way out.
        if event == "opcode" and frame.f_code.co_name != "_wait" and next(steps, None) is None:
            raise KeyboardInterrupt
        return trace if "zonestore" in frame.f_code.co_filename else None

    sys.settrace(trace)
    try:
        action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(None)
    return False


@pytest.mark.parametrize("call", ["add", "end", "close"])
def test_ctrl_c_at_any_moment_loses_no_zone_that_was_added(tmp_path, monkeypatch, call):
    monkeypatch.setattr(writer, "_HELD_BYTES", 1200)
    path, step = tmp_path / "mine.zones", 0
    while True:
        out = zonestore.Writer(path)
        track = out.context("p").track("t")
        track.begin("begun", 0)
        for start in range(5):
            track.add("kept", start, 1)
        actions = {"add": lambda: track.add("last", 9, 1), "end": lambda: track.end(20), "close": out.close}  # noqa: B023
        if not interrupted_at(step, actions[call]):
            break
        out.close()
        names, codes = contents(path)
        assert (names[:6], names[6:] in ([], ["last"]), codes) == (["begun", *["kept"] * 5], True, []), step
        step += 7
    out.close()
    assert step > 30


def test_a_block_that_raises_keeps_its_zones_and_spares_an_earlier_file(tmp_path):
    for name in ("first", "second"):
        with pytest.raises(ZeroDivisionError), zonestore.Writer(tmp_path / "mine.zones") as out:
            out.context("p").track("t").add(name, 0, 1)
            raise ZeroDivisionError
    assert contents(tmp_path / "mine.zones") == (["first"], ["truncated"])
    assert contents(tmp_path / "mine.partial.zones") == (["second"], ["truncated"])


@pytest.mark.parametrize("ending", ["", "del out, track", "import os; os.chdir('/')", "raise KeyboardInterrupt"])
def test_a_writer_that_is_open_at_exit_keeps_its_zones(tmp_path, ending):
    assert "mine.zones: holds the zones" in run_program(tmp_path, RECORD, ending).stderr
    assert contents(tmp_path / "mine.zones") == (["run", "tick", "tick", "tick"], ["truncated"])


@pytest.mark.parametrize(
    "pieces",
    [
        [RECORD, "import atexit; atexit.register(out.close)"],
        ["import atexit; atexit.register(lambda: out.close())", RECORD],
    ],
    ids=["registered last", "registered first"],
)
def test_a_writer_can_be_closed_by_an_exit_handler(tmp_path, pieces):
    output_of(tmp_path, *pieces)
    assert contents(tmp_path / "mine.zones") == (["run", "tick", "tick", "tick"], [])


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_only_the_process_that_made_a_writer_writes(tmp_path):
    forking = """
        import os, sys
        if not os.fork():
            track.add("of the child", 9, 1)
            out.close()
            sys.exit()
        print(os.wait()[1], os.path.exists("mine.zones"))
        out.close()
    """
    done = run_program(tmp_path, RECORD, forking)
    assert (done.stdout.split(), "a forked process adds are dropped" in done.stderr) == (["0", "False"], True)
    assert contents(tmp_path / "mine.zones") == (["run", "tick", "tick", "tick"], [])


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_multiprocessing_worker_that_crashes_keeps_its_zones(tmp_path):
    program = """
        import multiprocessing, zonestore

        def work():
            zonestore.Writer("mine.zones").context("p").track("t").add("tick", 0, 1)
            raise ValueError

        multiprocessing.get_context("fork").Process(target=work).start()
    """
    run_program(tmp_path, program)
    assert contents(tmp_path / "mine.zones") == (["tick"], ["truncated"])


def test_a_writer_installs_no_signal_handler(tmp_path):
    handlers = "import signal; print(hash(tuple(map(signal.getsignal, signal.valid_signals()))))"
    before, after = output_of(tmp_path, "import polars", handlers, RECORD, handlers, "out.close()")
    assert before == after


@pytest.mark.parametrize("way", ["add", "end", "table"])
def test_absurd_durations_fail_their_own_call_and_not_the_close(tmp_path, way):
    absurd, refused = 2**60 - 1, 0
    with zonestore.Writer(tmp_path / "mine.zones") as out:
        context = out.context("p")
        for track in map(context.track, "0123456789"):
            try:
                if way == "table":
                    track.add_table(pa.table({"name": ["absurd"], "start_ns": [0], "duration_ns": [absurd]}))
                else:
                    track.add("absurd", 0, absurd) if way == "add" else (track.begin("absurd", 0), track.end(absurd))
            except zonestore.OutputError as error:
                refused += "292 years" in str(error)
        track.add("real", 0, 10**12)
    with zonestore.open(tmp_path / "mine.zones") as trace:
        assert dict(trace.stats().select("name", "count").rows()) == {"absurd": 10 - refused, "real": 1}
    assert refused >= 2


def test_a_second_crash_keeps_the_zones_of_the_first(tmp_path):
    for name in ("whole", "first", "second"):
        with suppress(RuntimeError), zonestore.Writer(tmp_path / "mine.zones") as out:
            out.context("p").track("t").add(name, 0, 1)
            if name != "whole":
                raise RuntimeError
    assert {path.name: contents(path) for path in tmp_path.iterdir()} == {
        "mine.zones": (["whole"], []),
        "mine.partial.zones": (["first"], ["truncated"]),
        "mine.partial-2.zones": (["second"], ["truncated"]),
    }


def test_a_close_that_failed_can_be_tried_again(tmp_path):
    (folder := tmp_path / "out").mkdir()
    out = zonestore.Writer(folder / "mine.zones")
    out.context("p").track("t").add("kept", 0, 1)
    folder.rmdir()
    with pytest.raises(zonestore.OutputError):
        out.close()
    folder.mkdir()
    out.close()
    assert contents(folder / "mine.zones") == (["kept"], [])


def test_a_close_at_exit_after_an_uncaught_error_marks_the_file(tmp_path):
    assert run_program(tmp_path, RECORD, "import atexit; atexit.register(out.close); 1 / 0").returncode == 1
    assert contents(tmp_path / "mine.zones")[1] == ["truncated"]
