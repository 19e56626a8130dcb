"""Perfetto's manifest."""

import json
import zipfile

import pytest

import zonestore
from zonestore.native._protobuf import encoded

REALTIME, MONOTONIC, BOOTTIME = 1, 3, 6


def chrome(name):
    return json.dumps([{"ph": "X", "name": name, "pid": 1, "tid": 1, "ts": 1, "dur": 1}])


def perfetto(name, readings, machine=0):
    """A slice from 1,000 to 2,000 ns since boot."""
    snapshot = b"".join(encoded(1, encoded(1, id) + encoded(2, time_ns)) for id, time_ns in readings.items())
    events = {1000: encoded(9, 1) + encoded(23, name), 2000: encoded(9, 2)}
    packets = [encoded(6, snapshot), encoded(60, encoded(1, 7) + encoded(2, name))]
    packets += [encoded(8, time_ns) + encoded(11, event + encoded(11, 7)) for time_ns, event in events.items()]
    return b"".join(encoded(1, packet + encoded(10, 1) + encoded(98, machine)) for packet in packets)


TRACES = {
    "phone.pftrace": perfetto("phone", {BOOTTIME: 500, MONOTONIC: 200, REALTIME: 10**18}),
    "watch.pftrace": perfetto("watch", {BOOTTIME: 900, MONOTONIC: 100, REALTIME: 10**18 + 70_000}),
    "logs/app.json": chrome("app"),
    "logs/server.json": chrome("server"),
}


def archive(folder, *files, **fields):
    with zipfile.ZipFile(folder / "run.zip", "w") as out:
        for name, content in TRACES.items():
            out.writestr(name, content)
        out.writestr("any name", json.dumps({"perfetto_manifest": {"version": 1, "files": files} | fields}, indent=1))
    return folder / "run.zip"


def synced(path, to, offset_ns, own=None, other=None):
    return {"path": path, "clocks": {"clock": own, "sync_to": {"file": to, "clock": other}, "offset_ns": offset_ns}}


def starts(path, **options):
    """From that of the phone's zone."""
    with zonestore.open(path, **options) as trace:
        found = dict(trace.search().select("name", "start_ns").rows())
    return {name: start - found["phone"] for name, start in found.items()}


def test_machines_become_hosts_also_in_a_folder_and_in_a_conversion(tmp_path):
    path = archive(tmp_path, *({"path": f"{name}.pftrace", "machine": {"name": name}} for name in ("phone", "watch")))
    with zipfile.ZipFile(path) as packed, zonestore.open(path) as trace:
        packed.extractall(tmp_path / "unpacked")
        trace.save(tmp_path / "one.zones")
        trace.save(f"{tmp_path}/each/")
    for given in ("run.zip", "unpacked", "one.zones", "each"):
        with zonestore.open(tmp_path / given) as trace:
            hosts = dict(trace.search(columns="host").select("name", "host").rows())
        assert hosts == {"phone": "phone", "watch": "watch", "app": None, "server": None}


def test_the_machines_of_one_trace_are_named_by_their_ids(tmp_path):
    (tmp_path / "relay.pftrace").write_bytes(perfetto("outer", {BOOTTIME: 0}) + perfetto("inner", {BOOTTIME: 0}, 7))
    files = [{"path": "relay.pftrace", "machines": [{"id": 0, "name": "car"}, {"id": 7, "name": "guest"}]}]
    (tmp_path / "manifest.json").write_text(json.dumps({"perfetto_manifest": {"version": 1, "files": files}}))
    with zonestore.open(tmp_path) as trace:
        assert dict(trace.search(columns="host").select("name", "host").rows()) == {"outer": "car", "inner": "guest"}


def test_offsets_add_up_along_a_chain_and_follow_one_given_by_hand(tmp_path):
    files = (
        synced("logs/server.json", "logs/app.json", -30),
        synced("logs/app.json", "watch.pftrace", 100, None, "BOOTTIME"),
    )
    path = archive(tmp_path, *files, {"path": "watch.pftrace"})
    assert starts(path) == {"phone": 0, "watch": 69_600, "app": 69_700, "server": 69_670}
    assert starts(path, offset={"watch.pftrace": 1})["server"] == 69_671


@pytest.mark.parametrize(
    ("own", "other", "expected"),
    [("BOOTTIME", "BOOTTIME", 5000), ("MONOTONIC", "MONOTONIC", 4500), ("REALTIME", "REALTIME", 74_600)],
)
def test_a_named_clock_is_related_through_the_snapshots(tmp_path, own, other, expected):
    path = archive(tmp_path, {"path": "phone.pftrace"}, synced("watch.pftrace", "phone.pftrace", 5000, own, other))
    assert starts(path)["watch"] == expected


APP, SERVER = "logs/app.json", "logs/server.json"


@pytest.mark.parametrize(
    ("files", "fields", "cause"),
    [
        ([], {"version": 2}, "has version 2"),
        ([{"machine": {"name": "a"}}], {}, "lacks a path"),
        ([synced(APP, SERVER, 1.5)], {}, "offset_ns must be an integer"),
        ([synced(APP, SERVER, 0, "TAI")], {}, "names the clock 'TAI'"),
        ([synced(APP, "gone.json", 0)], {}, "gone.json, which is not among the traces"),
        ([synced(APP, SERVER, 0), synced(SERVER, APP, 0)], {}, "form a cycle"),
        ([synced(APP, "phone.pftrace", 0, None, "MONOTONIC_RAW"), {"path": "phone.pftrace"}], {}, "has no snapshot"),
    ],
)
def test_a_manifest_that_cannot_be_followed_is_refused(tmp_path, files, fields, cause):
    with pytest.raises(zonestore.InputError, match=f"run.zip/any name: .*{cause}"):
        zonestore.open(archive(tmp_path, *files, **fields))
