"""Reads a Perfetto trace with Perfetto's own tools: its protobuf classes, and its trace processor."""

import json
import re
import shutil
import subprocess
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TracePacket, TrackEvent


@dataclass
class Slice:
    track: int
    name: str
    categories: list[str]
    args: dict
    flows_out: list[int]
    flows_in: list[int]
    start_ns: int
    duration_ns: int | None = None
    is_instant: bool = False


def packets_of(path):
    trace = Trace.FromString(path.read_bytes())
    size = trace.ByteSize()
    trace.DiscardUnknownFields()
    assert trace.ByteSize() == size, "the file has fields that Perfetto does not define"
    return trace.packet


def slices_of(path):
    """With the instants, in file order. Fails on a track or an id that is not yet defined, and where time runs back."""
    slices, stacks, latest_ns, interned = [], {}, defaultdict(int), {}
    for packet in packets_of(path):
        if packet.sequence_flags & TracePacket.SEQ_INCREMENTAL_STATE_CLEARED:
            interned.clear()
        for table, entries in packet.interned_data.ListFields():
            interned.update({(table.name, entry.iid): entry for entry in entries})
        if packet.HasField("track_descriptor"):
            stacks.setdefault(packet.track_descriptor.uuid, [])
        if packet.HasField("track_event"):
            event, track = packet.track_event, packet.track_event.track_uuid
            series = track, event.type == TrackEvent.TYPE_INSTANT
            assert packet.timestamp >= latest_ns[series]
            latest_ns[series] = packet.timestamp
            if event.type == TrackEvent.TYPE_SLICE_BEGIN:
                slices.append(_begun(event, packet.timestamp, interned))
                stacks[track].append(slices[-1])
            elif event.type == TrackEvent.TYPE_INSTANT:
                slices.append(replace(_begun(event, packet.timestamp, interned), duration_ns=0, is_instant=True))
            elif event.type != TrackEvent.TYPE_COUNTER:
                assert event.type == TrackEvent.TYPE_SLICE_END
                ended = stacks[track].pop()
                ended.duration_ns = packet.timestamp - ended.start_ns
    return slices


def _begun(event, start_ns, interned):
    return Slice(
        event.track_uuid,
        interned["event_names", event.name_iid].name if event.name_iid else event.name,
        [interned["event_categories", iid].name for iid in event.category_iids],
        _members(event.debug_annotations, interned),
        list(event.flow_ids),
        list(event.terminating_flow_ids),
        start_ns,
    )


def _members(annotations, interned):
    def name(annotation):
        return interned["debug_annotation_names", annotation.name_iid].name if annotation.name_iid else annotation.name

    return {name(annotation): _value(annotation, interned) for annotation in annotations}


def _value(annotation, interned):
    match annotation.WhichOneof("value"):
        case None if annotation.array_values:
            return [_value(item, interned) for item in annotation.array_values]
        case None:
            return _members(annotation.dict_entries, interned)
        case "string_value_iid":
            return interned["debug_annotation_string_values", annotation.string_value_iid].str.decode()
        case "string_value" if annotation.proto_type_name == "json":
            return json.loads(annotation.string_value)
        case field:
            return getattr(annotation, field)


def trace_processor():
    """The program on PATH, or None. Perfetto also gives these names to scripts that download it, which do not count."""
    for program in filter(None, map(shutil.which, ("trace_processor_shell", "trace_processor"))):
        with Path(program).open("rb") as file:
            if file.read(2) != b"#!":
                return program
    return None


def query(path, *statements):
    """The rows of each statement, which selects one `json_array(...) as row`. The file is loaded once."""
    # The program does not escape what it prints.
    sql = " union all ".join(f"select {at}, hex(row) from ({statement})" for at, statement in enumerate(statements))
    (script := path.with_suffix(".sql")).write_text(sql)
    done = subprocess.run([trace_processor(), "-q", script, path], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    results = [[] for _ in statements]
    for at, row in re.findall(r'^(\d+),"(\w+)"$', done.stdout, re.MULTILINE):
        results[int(at)].append(tuple(json.loads(bytes.fromhex(row))))
    return results
