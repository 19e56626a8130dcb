"""Writes the selected zones of a dataset as one new trace, with ids of its own."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import compress
from typing import IO, Any

import numpy as np
import pyarrow as pa

from zonestore.ingest import Ingest
from zonestore.model.errors import DamagedFileError
from zonestore.model.kinds import kinds_from_rows
from zonestore.model.layers import ZONES
from zonestore.outputs.edits import UNCHANGED, Edit
from zonestore.outputs.part_copies import LayerCopy, ZonesCopy, copied_extensions
from zonestore.query.dataset import Dataset
from zonestore.query.disclosure import disclosure
from zonestore.query.query import Query
from zonestore.store._indexer import TreeError
from zonestore.store.tables import EDGES


def copy_trace(dataset: Dataset, query: Query, stamp: str | None, file: IO[bytes], edit: Edit = UNCHANGED) -> None:
    """A zone's parent in the copy is its nearest selected ancestor. A link to a zone that is left out is dropped.

    Under a filter, the copy has only the names, tracks, contexts, columns and tracing kinds of its own rows.
    """
    told, layers = edit.disclosure(disclosure(dataset, query.selection)), query.selection.layers or dataset.layers
    further = [dataset.of_layer(layer) for layer in layers if layer != ZONES and edit.keeps_layers]
    if dataset.layer != ZONES:
        of_further, dataset = [query], dataset.of_layer(ZONES)
        # It takes no zone, but still has the window that chooses the frames.
        query = Query(query.selection.only_window, dataset.extensions).having("kind", "in", ())
    else:
        of_further = [query.on(one) if query.selection else Query(query.selection, one.extensions) for one in further]
    with _blaming_depths(dataset), Ingest(file, told.name, told.format) as ingest:
        ingest.finds_roles, ingest.stamp = False, stamp
        ingest.never_kept = dataset.never_kept
        copies: deque[tuple[ZonesCopy, list[LayerCopy]]] = deque()
        recordings = 0
        for number, part in enumerate(dataset.parts):
            zones = ZonesCopy(part, query, ingest, recordings, edit)
            others = [
                LayerCopy(other.parts[number], own, ingest.layer(other.layer), zones)
                for other, own in zip(further, of_further, strict=True)
            ]
            copies.append((zones, others))
            selected = np.concatenate([copy.recordings for copy in (zones, *others)])
            zones.add_frames(ingest, selected if query.selection else None)
            recordings += int(part.store.array("contexts", "recording").max(initial=0)) + 1
        kinds = dataset.rows_of("kinds")
        if query.selection:
            kinds = _called(kinds, set().union(*(zones.operations for zones, _ in copies)))
        else:
            ingest.declare(pa.schema(copied_extensions(dataset.extensions, edit)))
        ingest.order_columns(dataset.extensions.names)
        edges, next_id = [], 0
        while copies:
            # What a part has read goes with it, or it would add up over hundreds of ranks.
            zones, others = copies.popleft()
            next_id = zones.stream(next_id)
            edges.append({name: zones.edges(name) for name in EDGES})
            for copy in others:
                copy.stream()
        for warning in told.warnings:
            ingest.report.add(warning)
        for type, count in told.skipped.items():
            ingest.report.skip(type, count)
        ingest.kinds.update(kinds_from_rows(edit.kinds(kinds)))
        joined = {name: pa.concat_tables(own[name] for own in edges) for name in EDGES}
        ingest.finish(origin_ns=dataset.origin_ns, edges=joined)


def _called(kinds: list[dict[str, Any]], operations: set[tuple[str, str]]) -> list[dict[str, Any]]:
    """The rows of `kinds`, cut down to these pairs of a kind and an operation."""
    names, rows = {kind for kind, _ in operations}, []
    for row in (row for row in kinds if row["name"] in names):
        called = [(row["name"], operation) in operations for operation in row["operation_names"]]
        rows.append(row | {key: list(compress(row[key], called)) for key in ("operation_numbers", "operation_names")})
    return rows


@contextmanager
def _blaming_depths(dataset: Dataset) -> Iterator[None]:
    try:
        yield
    except TreeError as error:
        raise DamagedFileError(f"{dataset.name}: the file is damaged: its zones are not valid: {error}") from error
