"""For writers: the parts of a trace that many formats cannot hold, each named only if the trace has it."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from zonestore.formats.export import Export
from zonestore.model.layers import LAYERS
from zonestore.model.times import LOST, OPEN
from zonestore.model.zone_event import ZONE_EVENT
from zonestore.native.arrays import to_numpy


def incomplete_zones(export: Export) -> list[str]:
    return ["incomplete zones"] if {OPEN, LOST} & set(export.paths["ending"].unique().to_pylist()) else []


def sync_edges(export: Export) -> list[str]:
    return ["sync edges"] if export.syncs.num_rows else []


def edges(export: Export) -> list[str]:
    """Those other than launches."""
    return ["flows"][: export.flows.num_rows] + sync_edges(export)


def side_tables(export: Export) -> list[str]:
    """What a trace knows besides its zones."""
    facts = {"hosts": "host", "ranks": "rank", "GPU APIs": "api", "clock epochs": "epoch_ns"}
    known = {name: export.contexts[column].null_count < len(export.contexts) for name, column in facts.items()}
    return ["frames"][: export.frames.num_rows] + edges(export) + [name for name, there in known.items() if there]


class Omissions:
    """Hands a timeline's writer the rows of the further layers, and names what of them it does not take."""

    def __init__(self, export: Export) -> None:
        self._layers = export.layers
        self._found: dict[str, None] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._found)

    def add(self, what: str) -> None:
        self._found[what] = None

    def batches(self, name: str, columns: Sequence[str], *, with_stacks: bool = False) -> Iterator[pa.RecordBatch]:
        """The rows that have a start, with `start_ns` and these columns."""
        layer, plural = self._layers[name], f"{LAYERS[name].noun}s"
        labels = layer.labels.select(["file", "function"]).take(layer.paths["label_id"])
        has_stacks = to_numpy(layer.paths["depth"]).any()
        if has_stacks and not with_stacks:
            self.add(f"the stacks of {plural}")
        elif not has_stacks and any(column.null_count < len(labels) for column in labels.columns):
            self.add(f"the source locations of {plural}")
        for column in layer.schema.names:
            if column not in (*ZONE_EVENT.names, *LAYERS[name].extensions.names):
                self.add(f"the column {column} of {plural}")
        for rows in layer.batches(list(dict.fromkeys(["start_ns", "args", *columns]))):
            if "args" not in columns and rows["args"].null_count < len(rows):
                self.add(f"the arguments of {plural}")
            if rows["start_ns"].null_count:
                self.add(f"{plural} without a start")
                rows = rows.filter(rows["start_ns"].is_valid())
            if len(rows):
                yield rows
