"""The timeline's server, on loopback."""

import json
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock
from urllib.error import HTTPError, URLError
from urllib.parse import urlencode, urlsplit
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from building import Zone, build

import zonestore
from zonestore.analysis.timeline import reading

ROOT = Path(__file__).parents[2]
EPOCH = 1_700_000_000_123_456_789


def fetch(url, **request):
    try:
        with build_opener(ProxyHandler({})).open(Request(url, **request), timeout=30) as response:
            return response.status, response.read()
    except HTTPError as error:
        return error.code, error.read()


def ask(viewer, route, **values):
    address = urlsplit(viewer.url)
    return fetch(f"http://{address.netloc}/{route}?{address.query}&{urlencode(values)}")


def answer(viewer, route, **values):
    status, body = ask(viewer, route, **values)
    assert status == 200, body
    return json.loads(body)


def run(path, delay):
    zones = [Zone("step", EPOCH + start, 90) for start in (0, 100 + delay)]
    zones += [Zone("launch", EPOCH + 110 + delay, 3, link=1, args={"n": 2**63, "x": 0.10})]
    zones += [Zone("blur", EPOCH + 120 + delay, 40 + delay, "queue", "gpu", link=1)]
    return build(path, zones, frames=[(1, EPOCH, EPOCH + 100), (2, EPOCH + 100 + delay, EPOCH + 200 + delay)])


@pytest.fixture(scope="module")
def viewer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    with run(folder / "new.zones", 7) as trace, run(folder / "old.zones", 0) as base:
        yield trace.view(base=base)


def test_it_answers_only_its_own_address(viewer):
    address = urlsplit(viewer.url)
    assert (address.hostname, fetch(viewer.url)[0]) == ("127.0.0.1", 200)
    assert viewer.url in viewer._repr_html_()
    for path in ("/", "/0/count?text=a", "/?token=", "/?token=%ff", f"/?{address.query}x"):
        assert fetch(f"http://{address.netloc}{path}")[0] == 403
    assert fetch(viewer.url, headers={"Host": f"localhost:{address.port}"})[0] == 200
    assert fetch(viewer.url, headers={"Host": "rebound.example"})[0] == 400
    assert fetch(viewer.url, method="POST")[0] == 405
    for route in ("2/count", "0/__init__", "0/_within", "0/../../etc/passwd", "favicon.ico"):
        assert ask(viewer, route)[0] == 404


def test_a_question_that_makes_no_sense_is_refused(viewer):
    span = {"since": 0, "until": 10, "shift": 0}
    assert ask(viewer, "0/describe", layer="zones", id="x")[0] == ask(viewer, "0/describe", layer="zones")[0] == 400
    assert ask(viewer, "0/describe", layer="zones", id=99) == (422, b"the zones have no row 99")
    assert ask(viewer, "0/tiles", strips=9, **span)[0] == ask(viewer, "0/tiles", strips="x", **span)[0] == 422
    assert ask(viewer, "0/tiles", strips=0, **span | {"until": 10**18})[0] == 422
    assert ask(viewer, "0/next", text="a", start="nan", backwards=0)[0] == 400
    assert answer(viewer, "0/count", text="(\\E[") == 0


def test_it_tells_nothing_of_a_zone_that_it_does_not_show(tmp_path):
    with run(tmp_path / "t.zones", 0) as trace:
        viewer = trace.view(base=trace, kind="gpu")
        for route in ("describe", "standing", "counterpart"):
            assert ask(viewer, f"0/{route}", layer="zones", id=0)[0] == 422


def test_a_zone_has_exact_times_its_stack_and_its_arrows(viewer):
    kernel = answer(viewer, "0/describe", layer="zones", id=3)
    assert dict(kernel["facts"]).items() >= {"start_ns": str(EPOCH + 127), "duration_ns": "47", "frame": "2"}.items()
    assert kernel["stack"] == ["step", "launch", "blur"]
    assert [(one["type"], one["isIncoming"], one["id"], one["level"]) for one in kernel["arrows"]] == [
        ("launch", True, 2, 1)
    ]
    launch = answer(viewer, "0/describe", layer="zones", id=2)
    assert (launch["args"], launch["arrows"][0]["name"]) == ([["n", str(2**63)], ["x", "0.1"]], "blur")


def test_a_range_has_statistics_and_can_be_saved(viewer, tmp_path, caplog):
    summary = answer(viewer, "0/summarise", since=100, until=130)
    totals = {summary["names"][row["name"]][0]: row["total_ns"] for row in summary["rows"]}
    assert totals == {"step": 23, "launch": 3, "blur": 3}
    (tmp_path / "cut").write_bytes(ask(viewer, "0/save", since=100, until=130, format="zones")[1])
    assert zonestore.open(tmp_path / "cut").search()["offset_ns"].to_list() == [107, 117, 127]
    ask(viewer, "0/save", since=100, until=130, format="csv")
    assert "the saved range: left out, as csv cannot hold them" in caplog.text


def test_a_base_has_counterparts_and_colours(viewer):
    assert answer(viewer, "0/counterpart", id=3).items() >= {"start": 120, "duration": 40, "strip": 1}.items()
    assert answer(viewer, "1/counterpart", frame=2) == {"start": 107}
    assert answer(viewer, "0/counterpart", frame=9) is None
    assert b'"ratio": 1.175' in ask(viewer, "0/tiles", strips=1, since=0, until=200, shift=0)[1]


def test_a_file_of_version_1_gets_the_pyramid_that_it_lacks():
    with mock.patch.object(reading, "_FEW_ZONES", 0), zonestore.open(ROOT / "schema/v1/frozen.zones") as trace:
        viewer, deadline = trace.view(), time.monotonic() + 30
        while b'"progress": null' not in (body := ask(viewer, "0/tiles", strips=0, since=0, until=2000, shift=0)[1]):
            assert time.monotonic() < deadline
        assert b'"name": "hipLaunchKernel"' in body
    with pytest.raises((URLError, ConnectionError)):
        while time.monotonic() < deadline:
            fetch(viewer.url)


def test_the_command_prints_its_address_first_and_serves_until_it_is_ended(cli):
    command = [sys.executable, "-m", "zonestore", "view", ROOT / "examples/cuda-base.tracy", "--no-open"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            assert b"cuda-base.tracy" in fetch(url)[1]
            taken = cli("view", ROOT / "examples/cuda-base.tracy", "--no-open", "--port", urlsplit(url).port)
            assert (taken.status, "cannot be used" in taken.err) == (2, True)
        finally:
            server.terminate()
        assert server.communicate(timeout=30) == ("", "")


def test_it_says_why_it_shows_nothing(tmp_path, caplog):
    with run(tmp_path / "t.zones", 0) as trace:
        trace.view(name="blurr")
    assert "no zone matches: no name is 'blurr'" in caplog.text


def test_closing_it_logs_nothing(tmp_path, caplog):
    with run(tmp_path / "t.zones", 0) as trace, trace.view() as viewer:
        assert fetch(viewer.url)[0] == 200
    assert caplog.messages == []


def test_a_log_without_times_is_refused(tmp_path):
    trace = build(tmp_path / "t.zones", [Zone("call", 0, 1)], timed=False)
    with trace, pytest.raises(zonestore.QueryError, match="without timestamps"):
        trace.view()
