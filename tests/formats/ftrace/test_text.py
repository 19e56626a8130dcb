import zlib
from unittest import mock

import pytest
from expected import SAMPLES
from hypothesis import given, settings
from hypothesis import strategies as st
from perfetto_traces import rows, warnings_of

import zonestore
from zonestore.formats.ftrace import containers

TEXT = b"""# tracer: nop
#
 Jit [1] a-b:c-31 (   30) [002] ...1 538.738762: tracing_mark_write: B|30|draw|frame
           <...>-31 (-----) [000] d..2. 538.738763: irq_handler_entry: irq=9 name=x
           <...>-31  [001] ..... 538.738774: 0: E
"""
ZONES = [("Jit [1] a-b:c", "draw|frame", 538_738_762_000, 12_000)]
PAGE = b'<!DOCTYPE html>\n<script>a = "x-1 [0] 1.0: y";</script>\n<script class="trace-data" type="application/text">\n'
OLD_PAGE = b'<!DOCTYPE HTML>\n<script>/var linuxPerfData = "\\\\$/</script>\n  <script>\n  var linuxPerfData = "\\\n'
ESCAPED = TEXT.replace(b"\n", b"\\n\\\n")


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "trace").write_bytes(content)
        return zonestore.open(tmp_path / "trace")

    return read


def zones(trace):
    return rows(trace, "track", "name", "start_ns", "duration_ns")


def markers(*texts):
    lines = (f"t-{tid} [000] 1.{time:09}: tracing_mark_write: {text}\n" for time, (tid, text) in enumerate(texts))
    return "".join(lines).encode()


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        TEXT.rstrip(),
        TEXT.replace(b"\n", b"\r\r\n"),
        TEXT.replace(b"\n", b"\r"),
        TEXT.replace(b"\n", b"\n\n"),
        TEXT.replace(b"\n", b" \t\n"),
        b"\xef\xbb\xbf" + TEXT,
        b"my notes\ncapturing trace... done\nTRACE:\n" + TEXT,
        b"cpus=4\n" + TEXT.partition(b"#\n")[2].replace(b" tracing_mark", b" print:      tracing_mark"),
        b"capturing trace... done\nTRACE:\n" + zlib.compress(TEXT),
        PAGE + TEXT + b'</script>\n<script class="trace-data">\n{"traceEvents": []}\n</script></html>',
        OLD_PAGE + ESCAPED + b'\\n";\n  </script>\n</html>',
        (OLD_PAGE + ESCAPED + b'\\n";\n  </script>\n</html>').replace(b"\n", b"\r\n"),
        OLD_PAGE
        + ESCAPED
        + b'dummy-0000  [000] 0.0: 0: trace_event_clock_sync: parent_ts=0.0\\n";\nvar view;\n</script>',
        PAGE + ESCAPED + b"</script>",
    ],
    ids=[
        "plain",
        "unended",
        "adb",
        "CR",
        "blank lines",
        "padded",
        "BOM",
        "preamble",
        "trace-cmd",
        "atrace -z",
        "systrace",
        "systrace of Android 5",
        "the same on Windows",
        "systrace of 2012",
        "escaped within a tag",
    ],
)
@pytest.mark.parametrize("chunk_bytes", [128, 1 << 20])
def test_each_way_of_delivery_gives_the_same_zones(read, content, chunk_bytes):
    with mock.patch.object(containers, "CHUNK_BYTES", chunk_bytes):
        trace = read(content)
    assert zones(trace) == ZONES
    assert not trace.warnings


@pytest.mark.parametrize("line_end", [b"\r\n", b"\r\r\n"])
@pytest.mark.parametrize("chunk_bytes", range(128, 132))
def test_compressed_text_survives_the_line_ends_of_adb(read, line_end, chunk_bytes):
    stored = zlib.compress(TEXT + b"\r\n" * 200, level=0)
    with mock.patch.object(containers, "CHUNK_BYTES", chunk_bytes):
        trace = read((b"capturing trace... done\nTRACE:\n" + stored).replace(b"\n", line_end))
    assert zones(trace) == ZONES
    assert not trace.warnings


def test_the_json_beside_the_text_of_a_page_is_counted(cli, tmp_path):
    (tmp_path / "page").write_bytes(PAGE + b'{"traceEvents": []}</script>' + PAGE + TEXT + b"</script>")
    skipped = cli("info", tmp_path / "page", "--format", "json").json["skipped"]
    assert skipped == {"JSON blocks of the page": 1, "ftrace events": 1}


def test_an_old_page_escapes_nothing_but_its_line_ends(read):
    name = 'open "C:\\new" </script> \\n";'
    text = markers((1, f"B|1|{name}"), (1, "E")).replace(b"\n", b"\\n\\\n")
    assert rows(read(OLD_PAGE + text + b'\\n";\n</script>'), "name") == [(name,)]


@pytest.mark.parametrize(
    ("content", "producer"),
    [
        (TEXT, "ftrace"),
        (b"capturing trace... done\r\nTRACE:\r\n" + TEXT, "atrace"),
        (b"cpus=4\n" + TEXT, "trace-cmd"),
        (PAGE + TEXT + b"</script>", "systrace"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_preamble_names_the_producer(read, content, producer):
    assert read(content).info()["producer"] == producer


def test_async_markers_pair_by_process_name_and_cookie(read):
    begins = [(1, "S|9|a|1"), (1, "S|9|a|2"), (1, "S|8|a|1"), (1, "G|9|queue|b|c|1")]
    trace = read(markers(*begins, (2, "F|9|a|2"), (2, "H|9|queue|1"), (2, "F|9|a|1"), (2, "C|9|n|1")))
    assert sorted(rows(trace, "start_ns", "track", "name", "duration_ns", "depth")) == [
        (10**9, "a", "a", 6, 0),
        (10**9 + 1, "a", "a", 3, 0),
        (10**9 + 2, "a", "a", None, 0),
        (10**9 + 3, "queue", "b|c", 2, 0),
    ]


@pytest.mark.parametrize("at", [TEXT.index(b" Jit"), len(TEXT)])
def test_a_line_that_is_no_event_is_reported(read, at):
    trace = read(TEXT[:at] + b"x-1 [00\n" + TEXT[at:] + b"CPU:2 [LOST 345 EVENTS]\n")
    assert zones(trace) == ZONES
    assert warnings_of(trace) == {"ftrace_line_skipped": 1, "events_lost": 1}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"# tracer: nop\n t-1 [000] .... 81234567: tracing_mark_write: B|1|a\n", "line 2; .* trace_clock"),
        (b"\x17\x08\x44tracing6\0", "trace-cmd report"),
        (PAGE + b"{}\n</script>", "holds no ftrace events"),
        (b"TRACE:\n\x78\x9c" + b"\xff" * 9, "atrace -z is damaged"),
    ],
    ids=["counter clock", "trace.dat", "empty page", "damaged"],
)
def test_what_cannot_be_read_is_refused_with_the_cause(read, content, cause):
    with pytest.raises(zonestore.InputError, match=cause):
        read(content)


@pytest.mark.parametrize(
    "content",
    [PAGE + TEXT, OLD_PAGE + ESCAPED, b"TRACE:\n" + zlib.compress(TEXT)[:-4]],
    ids=["page", "old page", "atrace -z"],
)
def test_a_cut_container_gives_a_warning(read, content):
    trace = read(content)
    assert zones(trace) == ZONES
    assert warnings_of(trace) == {"truncated": 1}


@pytest.mark.parametrize("name", ["atrace-adb.txt", "adreno-unusable.txt"])
@settings(max_examples=15)
@given(st.data())
def test_a_cut_changes_no_whole_zone(read, name, data):
    def whole(trace):
        return {zone[1:] for zone in zones(trace) if zone[3] is not None}

    path = SAMPLES / "ftrace" / name
    content = path.read_bytes()
    assert whole(read(content[: data.draw(st.integers(300, len(content)))])) <= whole(zonestore.open(path))


@pytest.mark.parametrize(
    ("last", "is_cut"),
    [
        (b"tracing_mark_write: B|30|dra", True),
        (b"tracing_mark_w", True),
        (b"irq_handler_entry: irq=8", True),
        (b"irq_handler_entry: irq=8 name=10", False),
        (b"tracing_mark_write: B|30|present", False),
    ],
)
def test_a_cut_within_a_line_is_told_from_a_missing_line_end(read, last, is_cut):
    trace = read(TEXT + b"<...>-31 [000] .... 539.000000: " + last)
    assert zones(trace)[:1] == ZONES
    assert warnings_of(trace) == ({"truncated": 1} if is_cut else {})
