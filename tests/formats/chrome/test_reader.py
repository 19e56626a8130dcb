import gzip
import io
import json
from collections import Counter
from decimal import Decimal
from unittest import mock

import pytest
import zstandard
from building import Zone, budgets, nest
from hypothesis import given
from hypothesis import strategies as st

import zonestore
from zonestore.formats.chrome import reader, scanning
from zonestore.formats.chrome.producers import sycl_prof
from zonestore.ingest import limits
from zonestore.model.times import LOST, OPEN

EPOCH_US = 1_700_000_000_123_456
FIRST = '{"ph":"X","name":"first","ts":1,"dur":1}'
LAST = '{"ph":"X","name":"last","ts":9,"dur":1}'

pieces = st.sampled_from([1, 2, 7, 61, 1 << 20])
texts = st.text(st.sampled_from('ab"\\/{}[],: \n\0\x7f\xe9\N{SNOWMAN}\N{ROCKET}'), max_size=12)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts | st.just("ph"), inner, max_size=3),
    max_leaves=5,
)


@pytest.fixture
def read(tmp_path):
    def read(content, piece_bytes=1 << 20, budget=limits.DEFAULT):
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        (tmp_path / "t.json").write_bytes(content.encode() if isinstance(content, str) else content)
        with (
            mock.patch.object(scanning, "PIECE_BYTES", piece_bytes),
            # So that even a small file is scanned by scouts.
            mock.patch.object(reader, "HEAD_BYTES", 0 if piece_bytes < 1 << 20 else piece_bytes),
            mock.patch.object(limits, "DEFAULT", budget),
        ):
            return zonestore.open(tmp_path / "t.json")

    return read


def rows(trace, *columns):
    return trace.scan().select(columns).collect().rows()


def names(trace):
    return [name for (name,) in rows(trace, "name")]


def warnings(trace):
    return {warning.code: warning.count for warning in trace.warnings}


def ns(microseconds):
    return round(Decimal(microseconds).scaleb(3))


@st.composite
def documents(draw):
    """Events of every kind that makes a zone, in any container and layout."""
    base = draw(st.sampled_from([0, EPOCH_US]))
    required = {
        "ph": st.sampled_from("XXXBBEEbeiC"),
        "ts": st.integers(base - 3, base + 12),
        "name": st.sampled_from("ab") | texts.filter(bool),
        "id": st.sampled_from([0, "0x1"]),
    }
    optional = {
        "dur": st.integers(0, 9) | st.just(2.125),
        "pid": st.sampled_from([1, "1", "word"]),
        "tid": st.sampled_from([0, 2**64 - 1]),
        "args": st.dictionaries(texts, values, max_size=2),
        "unknown": values,
    }
    events = draw(st.lists(st.fixed_dictionaries(required, optional=optional), min_size=1, max_size=14))
    layout = {"indent": draw(st.sampled_from([None, 1])), "ensure_ascii": draw(st.booleans())}
    lines = [json.dumps(dict(draw(st.permutations(list(event.items())))), **layout) for event in events]
    listed, other = ",\r\n".join(lines), json.dumps(draw(values), **layout)
    wrapped = f'{{"before":{other}, "traceEvents" : [{listed}], "after":{other}}}'
    return events, draw(st.sampled_from([wrapped, f"\ufeff{wrapped}", f"[{listed}]", f"[{listed},", "\n".join(lines)]))


def reference(events):
    """The zones of these events by the rules of the format, a step at a time."""
    zones, stacks = [], {}
    for order, event in sorted(enumerate(events), key=lambda numbered: numbered[1]["ts"]):
        phase, name, time = event["ph"], event["name"], ns(event["ts"])
        thread = f"{event.get('pid', 0)} {event.get('tid', 0)}"
        stack = stacks.setdefault(thread if phase in "BE" else (event["id"], name), [])
        if phase in "XBb":
            duration = OPEN if phase != "X" else ns(event["dur"]) if "dur" in event else LOST
            track = f"async {thread} {event['id']}" if phase == "b" else thread
            zones.append((order, Zone(name, time, duration, track, args=dict(event.get("args", {})))))
            stack += [zones[-1][1]] * (phase != "X")
        elif phase in "Ee" and stack:
            zone = stack.pop(max((at for at, zone in enumerate(stack) if zone.name == name), default=-1))
            zone.duration = time - zone.start
            zone.args |= event.get("args", {})
    return nest([zone for _, zone in sorted(zones, key=lambda numbered: numbered[0])])


@given(documents(), pieces, budgets)
def test_agrees_with_the_json_module_wherever_the_pieces_end(read, document, piece_bytes, budget):
    events, text = document
    trace = read(text, piece_bytes, budget)
    found = rows(trace, "name", "start_ns", "duration_ns", "depth", "args")
    assert Counter((*row, json.dumps(json.loads(args or "{}"))) for *row, args in found) == Counter(
        (zone.name, zone.start, zone.duration if zone.complete else None, len(zone.path) - 1, json.dumps(zone.args))
        for zone in reference(events)
    )
    assert warnings(trace).keys() <= {"partial_overlap", "end_without_begin"}


@given(st.lists(st.from_regex(r"-?(0|[1-9][0-9]{0,11})(\.[0-9]{1,12})?([eE](-[0-9]{1,2}|\+?[0-3]))?", fullmatch=True)))
def test_times_are_rounded_from_their_digits(read, numbers):
    numbers += ["0.0005", "0.0015", "0.00050001", f"{EPOCH_US}.789"]
    events = [f'{{"ph":"X","tid":{n},"ts":{time},"dur":1}}' for n, time in enumerate(numbers)]
    assert [start for (start,) in rows(read("\n".join(events)), "start_ns")] == [ns(time) for time in numbers]


@given(st.data(), pieces)
def test_a_cut_keeps_every_whole_event_and_warns(read, data, piece_bytes):
    events = [json.dumps({"ph": "X", "name": f"{n}", "ts": n, "dur": 0.5, "args": {"a": ["}", 1]}}) for n in range(4)]
    text = f'{{"traceEvents":[{",".join(events)}],"traceName":"x"}}'
    cut = text[: data.draw(st.integers(text.index("[") + 1, len(text) - 1))]
    trace = read(cut, piece_bytes)
    assert names(trace) == [f"{n}" for n, event in enumerate(events) if event in cut]
    assert warnings(trace) == {"truncated": 1}


@given(st.data(), pieces)
def test_damage_never_depends_on_the_pieces_and_never_yields_bad_json(read, data, piece_bytes):
    event = bytearray(b'{"ph":"X","name":"n\\u00e9","ts":4.5,"dur":1,"args":{"a":[1,{"b":null}],"c":"d"}}')
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(0, len(event) - 1))
        event[at : at + data.draw(st.integers(0, 2))] = data.draw(
            st.sampled_from([b"", *map(bytes, zip(b'"\\{}[],:\0\xff'))])
        )
    content = b'{"traceEvents":[%b,\n%b,\n%b]}' % (FIRST.encode(), event, LAST.encode())
    whole, pieced = read(content), read(content, piece_bytes)
    assert rows(pieced, "name", "start_ns", "args") == rows(whole, "name", "start_ns", "args")
    assert warnings(pieced) == warnings(whole)
    assert {"first", "last"} <= set(names(whole))
    assert all(isinstance(json.loads(args or "{}"), dict) for (args,) in rows(whole, "args"))


@pytest.mark.parametrize("piece_bytes", [1, 1 << 20])
@pytest.mark.parametrize(
    ("members", "zone", "code"),
    [
        (b'"name":"C:\\models\\unet","ts":5', ("C:\\models\\unet", 5000, None), "invalid_escape"),
        (b'"name":"a\xffb","ts":5', ("a\ufffdb", 5000, None), "invalid_utf8"),
        (b'"name":"a\\ud800b","ts":5', ("a\ufffdb", 5000, None), "invalid_utf8"),
        (b'"name":"a\tb\n","ts":5,"args":{"c":"\x01"}', ("a\tb\n", 5000, {"c": "\x01"}), None),
        (b'"ts":5,"args":{"a":-inf,"b":[nan,N/A]}', ("", 5000, {"a": "-inf", "b": ["nan", "N/A"]}), "bare_value"),
        (b'"ts":5,"args":{"a": ,"b":1}', ("", 5000, {"a": None, "b": 1}), "bare_value"),
        (b'"ts":5,8,"args":{"a":[1,2]}', ("", 5800, {"a": [1, 2]}), "decimal_comma"),
        (b'"ts":5,"args":"__stripped__"', ("", 5000, {"value": "__stripped__"}), None),
        (b'"name":"say "hi"","ts":5', None, "broken_event"),
        (b'"ts":5,"args":{"a":%b}' % (b"[" * 2000 + b"]" * 2000), None, "broken_event"),
        (b'"ts":"soon"', None, "event_without_time"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_repairs(read, members, zone, code, piece_bytes):
    trace = read(b'[%b,{"ph":"X","dur":1,%b},%b]' % (FIRST.encode(), members, LAST.encode()), piece_bytes)
    found = [(name, start, args and json.loads(args)) for name, start, args in rows(trace, "name", "start_ns", "args")]
    assert found == [("first", 1000, None), *([zone] if zone else []), ("last", 9000, None)]
    assert warnings(trace) == ({code: 1} if code else {})


@pytest.mark.parametrize("compress", [gzip.compress, zstandard.compress])
def test_compressed_members_read_as_one_text(read, compress):
    text = f"[{FIRST},{LAST}]".encode()
    assert names(read(compress(text[:30]) + compress(text[30:]))) == ["first", "last"]


def test_a_large_member_before_the_events_is_passed_over(read):
    sources = {f"file {n}": ['{"ph":"X","ts":1,"dur":1} \\' * 1000, n] for n in range(200)}
    trace = read({"file_info": sources, "traceEvents": [json.loads(FIRST)], "baseTimeNanoseconds": 7})
    assert (names(trace), trace.contexts[0].epoch_ns, warnings(trace)) == (["first"], 7, {})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"name": "package", "version": 1}', "not a trace"),
        ('[{"name": "a"}, {"name": "b"}]', "not a trace"),
        ("[] 5", "not a trace"),
        (f"// exported on Monday\n\n[{FIRST}]", "JSON starts on line 3"),
        (f'```json\n{{"traceEvents": [{FIRST}]}}\n```', "JSON starts on line 2"),
        ('{"schemaVersion": 1, "devicePro', "cut short"),
        (f"[{FIRST}]".encode("utf-16"), "UTF-16"),
        (f"[{FIRST}]".encode("utf-16-be"), "UTF-16"),
    ],
)
def test_refuses_by_cause(read, content, cause):
    with pytest.raises(zonestore.InputError, match=cause):
        read(content)


@pytest.mark.parametrize("content", ['{"traceEvents": []}', '{"traceEvents": [{}]}', "[]", "[\n]\n"])
def test_a_trace_may_be_empty(read, content):
    trace = read(content)
    assert (names(trace), warnings(trace)) == ([], {})


def test_what_is_no_zone_is_counted(read):
    trace = read([{"ph": phase, "ts": 1} for phase in "iIRCCP"])
    assert trace.info()["skipped"] == {"counter values that are no numbers": 2, "samples": 1}
    assert {layer: rows for layer, rows in trace.info()["layers"].items() if rows} == {"marks": 3}


@pytest.mark.parametrize("duration", ['"1,5"', '"soon"', "true"])
def test_a_duration_that_is_no_number_is_reported(read, duration):
    trace = read(f'[{{"ph":"X","name":"a","ts":1,"dur":{duration}}}]')
    assert rows(trace, "start_ns", "complete") == [(1000, False)]
    assert [warning.code for warning in trace.warnings] == ["impossible_time"]


@pytest.mark.parametrize("duration", ["2,5", "2,5 ", "0,25e1"])
def test_a_decimal_comma_is_read_wherever_a_piece_ends(tmp_path, monkeypatch, duration):
    path = tmp_path / "trace.json"
    path.write_text(f'[{{"name":"a","ph":"X","ts":1,"dur":{duration},"pid":1}}]')
    for piece_bytes in range(34, 44):
        monkeypatch.setattr(scanning, "PIECE_BYTES", piece_bytes)
        with zonestore.open(path) as trace:
            assert trace.search()["duration_ns"].to_list() == [2500]


def test_an_unescaped_name_is_read_wherever_a_piece_ends(monkeypatch):
    event = b'{"name": "f("x")", "cat": "API", "ph": "X", "pid": "1", "tid": "2", "ts": "1.0", "dur": "2.0"}'
    for cut in range(1, len(event)):
        monkeypatch.setattr(scanning, "PIECE_BYTES", 1 + cut)
        stretches = scanning.Scanning(sycl_prof.PRODUCER).stretches(io.BytesIO(b"[%b]" % event), is_short=False)
        assert [batch.labels.texts[0].as_py() for _, batch, *_ in stretches if batch] == [b'f("x")']


def test_async_zones_that_start_together_keep_the_order_of_the_file(read):
    events = [
        {"ph": phase, "name": name, "cat": "c", "id": id, "ts": ts}
        for id, outer in enumerate("ABCDE")
        for phase, name, ts in (("b", outer, 0), ("b", outer.lower(), 1), ("e", outer.lower(), 2), ("e", outer, 9))
    ]
    assert "".join(names(read(events))) == "AaBbCcDdEe"


def test_threads_share_the_label_of_a_name(tmp_path):
    events = [{"ph": "X", "name": name, "pid": 1, "tid": tid, "ts": 0, "dur": 1} for tid in range(9) for name in "ab"]
    (tmp_path / "t.json").write_text(json.dumps(events))
    with zonestore.open(tmp_path / "t.json") as trace:
        assert trace._dataset.parts[0].store.table("labels")["name"].to_pylist() == ["a", "b"]
        assert trace.search().sort("id")["name"].to_list() == 9 * ["a", "b"]
