"""Writes a trace as Perfetto track events, in one pass over its zones."""

from contextlib import closing
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from zonestore.formats._sublanes import Spreader
from zonestore.formats.carried import carrying, uncarried
from zonestore.formats.export import Export
from zonestore.formats.manifest import manifest_of
from zonestore.formats.omissions import Omissions
from zonestore.formats.perfetto.labels import FLAGS, flags_of, with_calls
from zonestore.formats.perfetto.records import OWN_PREFIX
from zonestore.formats.perfetto.writer import _encoder
from zonestore.formats.perfetto.writer.flows import Flows
from zonestore.formats.perfetto.writer.layers import layer_packets
from zonestore.formats.perfetto.writer.tracks import Tracks, clock_snapshot, manifest_packets, stamp_packet
from zonestore.model.times import LOST, NO_START
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import to_numpy
from zonestore.runtime.pool import Strand

_MOST_INTERNED_BYTES = 32 << 20
# Trace processor gives slices that lie deeper on one track wrong durations, without an error.
_MOST_LEVELS = 512
_COLUMNS = ["id", "path_id", "start_ns", "duration_ns", "args"]


def write(export: Export, file: IO[bytes]) -> list[str]:
    # Perfetto drops events before 0.
    shift_ns = max(-export.origin_ns, 0)
    epochs = export.contexts["epoch_ns"].drop_null().unique().to_pylist()
    tracks, spreader = Tracks(export), Spreader(export, _MOST_LEVELS)
    labels, facts = with_calls(export.labels)
    own = manifest_packets(manifest_of(export, shift_ns, facts))
    encoder: Any = _encoder.Encoder(  # type: ignore[call-arg]
        _paths(export), labels, pa.array(FLAGS, TEXT), tracks.lanes, tracks.last_uuid, _MOST_INTERNED_BYTES
    )
    with closing(Flows(export)) as flows, closing(Strand(backlog=1)) as output:
        snapshot = [clock_snapshot(epochs[0] - shift_ns)] if len(epochs) == 1 else []
        output.submit(
            file.write, b"".join([stamp_packet(export.stamp), encoder.finish(), *snapshot, *own, tracks.take_packets()])
        )
        for zones in carrying(export, shift_ns).batches(_COLUMNS):
            paths, starts = to_numpy(zones["path_id"]).astype(np.int32), to_numpy(zones["start_ns"], NO_START)
            durations = to_numpy(zones["duration_ns"], LOST)
            packets = encoder.add(
                paths,
                *spreader.spread(paths, starts, durations),
                starts + shift_ns,
                durations,
                zones["args"],
                *flows.of(zones["id"][0].as_py(), zones.num_rows),
            )
            output.submit(file.write, packets.data)
        output.wait()
    file.write(encoder.finish().data)
    omissions = Omissions(export)
    for packets in layer_packets(export, tracks, encoder, shift_ns, omissions):
        file.write(packets)

    left_out = {
        f"negative times (all are {shift_ns} ns later)": shift_ns,
        "zones without a start": encoder.startless,
    }
    return sorted(
        {what for what, is_present in left_out.items() if is_present}
        | {*omissions, *uncarried(export), *flows.left_out}
    )


def _paths(export: Export) -> NDArray[Any]:
    paths = export.paths
    lanes, labels = to_numpy(paths["lane_id"]), to_numpy(paths["label_id"])
    kinds = export.contexts["kind"].take(export.tracks["context_id"].take(export.lanes["track_id"]))
    on_cpu, on_gpu = flags_of(export.labels)
    flags = np.where(to_numpy(pc.equal(kinds, "gpu"))[lanes], on_gpu[labels], on_cpu[labels])
    # A begin without an end would otherwise be read as holding all that follows.
    flags |= (to_numpy(paths["ending"]) == LOST) << FLAGS.index(f"{OWN_PREFIX}leaf")
    return np.asarray(np.rec.fromarrays([lanes, labels, flags], _encoder.PATH))
