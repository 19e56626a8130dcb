"""The tables that a query can name."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from zonestore.model.layers import LAYERS, ZONES
from zonestore.model.zone_event import API, GPU, LOG, TEXT, WORKED_OUT, ZONE_EVENT, column
from zonestore.native.arrays import unique
from zonestore.query.dataset import Dataset
from zonestore.query.disclosure import selected_paths
from zonestore.query.edges import EDGES, edges
from zonestore.query.frames import FRAMES, all_frames
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.scan import Scan
from zonestore.query.selection import Selection
from zonestore.query.sql.pushdown import coded, layer_rows, passing
from zonestore.query.zones import full_schema
from zonestore.store import tables

_OF_CONTEXT = (
    "kind",
    "source",
    "host",
    "rank",
    "api",
    "device",
    "producer",
    "epoch_ns",
    "timed",
    "world_size",
    "device_properties",
)
_CONTEXT = column("context", TEXT, "The name of the process or GPU, which no other has.")
_CONTEXTS = pa.schema(
    [_CONTEXT.with_name("name"), *(tables.CONTEXTS.documented.field(name).with_nullable(True) for name in _OF_CONTEXT)]
)
_TRACKS = pa.schema(
    [_CONTEXT, column("name", TEXT, "The thread, stream or queue. Names may repeat."), WORKED_OUT.field("native_id")]
)


class Table(NamedTuple):
    # Its fields carry their descriptions.
    schema: pa.Schema
    # Gives some columns of the rows that pass a test.
    read: Callable[[Sequence[str], pc.Expression | None], Iterator[pa.Table]]


def tables_of(dataset: Dataset, selection: Selection) -> dict[str, Table]:
    """Nothing is read until a query asks for it."""
    asked = Query.of(dataset.of_layer(selection.layer), selection)
    found, queries = {}, {}
    for name in LAYERS:
        rows = dataset.of_layer(name)
        follows = selection and selection.layer == ZONES
        unfiltered = Query(Selection(frame_sets=selection.frame_sets), rows.extensions)
        queries[name] = asked if name == selection.layer else asked.on(rows) if follows else unfiltered
        schema = coded(full_schema(queries[name], rows.extensions.names), rows)
        found[name] = Table(_described(schema, name), partial(layer_rows, rows, queries[name], schema))
    return found | {
        "frames": _plain(FRAMES, lambda: [all_frames(dataset, selection.frame_set)]),
        "edges": _plain(EDGES, partial(edges, dataset, selection)),
        "contexts": _plain(_CONTEXTS, partial(dataset.each, _contexts, queries[ZONES])),
        "tracks": _plain(_TRACKS, partial(dataset.each, _tracks, queries[ZONES])),
    }


def _described(schema: pa.Schema, layer: str) -> pa.Schema:
    known = (ZONE_EVENT, WORKED_OUT, GPU, API, LOG, LAYERS[layer].extensions)
    described = {field.name: field for own in known for field in own}
    return pa.schema(field.with_metadata(described.get(field.name, field).metadata or {}) for field in schema)


def _plain(schema: pa.Schema, pieces: Callable[[], Iterable[pa.Table]]) -> Table:
    def read(columns: Sequence[str], test: pc.Expression | None) -> Iterator[pa.Table]:
        for piece in (piece.select(schema.names).cast(schema) for piece in pieces()):
            yield (piece if test is None else piece.take(passing(piece, test))).select(columns)

    return Table(schema, read)


def _contexts(part: Part, query: Query) -> pa.Table:
    return part.contexts.take(unique(part.path_contexts[selected_paths(Scan(part, query))]))


def _tracks(part: Part, query: Query) -> pa.Table:
    tracks = part.tracks.take(unique(part.path_tracks[selected_paths(Scan(part, query))]))
    return tracks.append_column("context", part.contexts["name"].take(tracks["context_id"]))
