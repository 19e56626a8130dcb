"""What a trace knows of a part without opening it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import pyarrow as pa

from zonestore.model.stamps import UNKNOWN_INPUTS, WRITER_FORMAT
from zonestore.model.times import LATEST
from zonestore.model.warnings import TraceWarning
from zonestore.native.arrays import unique
from zonestore.store.reader import Store


class ContextMetadata(NamedTuple):
    name: str
    recording: int
    source: str
    host: str | None
    rank: int | None
    epoch_ns: int | None
    device: str | None
    producer: str | None


class PartMetadata(NamedTuple):
    """Small enough to keep for thousands of parts."""

    name: str
    format: str
    origin_ns: int
    # The earliest start of each recording that has one.
    starts_ns: dict[int, int]
    zones: int
    lanes: int
    paths: int
    contexts: list[ContextMetadata]
    extensions: bytes
    warnings: list[TraceWarning]
    skipped: list[dict[str, Any]]
    # That of `model.stamps` if the input is a conversion, and None for a capture.
    stamp: str | None
    # The layers that the file has, and those that its version could not hold.
    layers: Sequence[str]
    never_kept: Sequence[str]

    @classmethod
    def of(cls, store: Store, *, is_fresh: bool = False) -> Self:
        """It checks the tables that any question needs, unless this process has just written them."""
        lanes, paths = (store.file.rows(n) if is_fresh else store.table(n).num_rows for n in ("lanes", "paths"))
        recordings, starts = store.array("groups", "recording"), store.array("groups", "start_ns")
        contexts = store.table("contexts").select(ContextMetadata._fields).to_pylist()
        return cls(
            store.name,
            store.format,
            store.origin_ns,
            {int(number): int(starts[recordings == number].min()) for number in unique(recordings[starts < LATEST])},
            int(store.first_ids[-1]),
            lanes,
            paths,
            [ContextMetadata(**row) for row in contexts],
            store.extensions.serialize().to_pybytes(),
            [TraceWarning(**row) for row in store.table("warnings").to_pylist()],
            store.table("skipped").to_pylist(),
            store.converted_from if store.version > 1 or store.format == WRITER_FORMAT else UNKNOWN_INPUTS,
            store.layers,
            store.never_kept,
        )

    @property
    def extension_schema(self) -> pa.Schema:
        return pa.ipc.read_schema(pa.py_buffer(self.extensions))

    def shifted_origin_ns(self, shifts_ns: dict[int, int]) -> int:
        """The origin moves with the earliest start. A filtered copy has its origin before that start."""
        moved = min(start + shifts_ns.get(recording, 0) for recording, start in self.starts_ns.items())
        return self.origin_ns + moved - min(self.starts_ns.values())
