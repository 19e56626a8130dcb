"""What a format's writer is handed."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import pyarrow as pa

from zonestore.native.arrays import Ints, to_numpy


@dataclass(frozen=True)
class Export:
    """One whole trace: filters, merging and clock shifts are already applied. `schema/` describes the tables."""

    name: str
    # See `stamps`. A format that can be read holds it.
    stamp: str
    # No row of any layer starts before this.
    origin_ns: int
    contexts: pa.Table
    tracks: pa.Table
    lanes: pa.Table
    labels: pa.Table
    # The columns of `paths` and of `totals`, so that counts and sums are known before any zone is read.
    paths: pa.Table
    frames: pa.Table
    flows: pa.Table
    syncs: pa.Table
    kinds: pa.Table
    # `ZoneEvent`, then the extension columns.
    schema: pa.Schema
    # Takes names from `schema`, or `label_id`, and yields those columns of all zones, a row group at a time, as
    # often as it is called. Rows come in order of id: a lane after another, each parent before its children, and
    # launchers before what they launch. With `kind="cpu"` or `kind="gpu"` it yields only those zones.
    batches: Callable[..., Iterator[pa.RecordBatch]]
    # Whether `name` comes from the rows, and not from their labels.
    names_by_row: bool = False
    # The same for the further layers that the format holds and the trace has. They lie on the `contexts` and `tracks`
    # above. Each lane's rows come in order of start, except that all which never end come last.
    layers: Mapping[str, "Export"] = field(default_factory=dict)

    def path_tracks(self) -> Ints:
        return to_numpy(self.lanes["track_id"].take(self.paths["lane_id"]))

    def path_recordings(self) -> Ints:
        return to_numpy(self.contexts["recording"].take(self.tracks["context_id"].take(self.path_tracks())))

    def with_layers(self, layers: Mapping[str, "Export"], origin_ns: int) -> "Export":
        """They all have the same contexts and tracks, which begin with those of the zones."""
        any_layer = next(iter(layers.values()))
        contexts = pa.concat_tables([self.contexts, any_layer.contexts[len(self.contexts) :]])
        return replace(self, origin_ns=origin_ns, contexts=contexts, tracks=any_layer.tracks, layers=layers)
