"""Saves a trace, or a selection of it, in any format that can be written."""

import gzip
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from zonestore import formats
from zonestore.analysis import zones
from zonestore.analysis.dataset import Dataset
from zonestore.analysis.query import Query
from zonestore.analysis.selection import Selection
from zonestore.files import lanes
from zonestore.files.importing import temporary_store
from zonestore.files.inputs import STANDARD_INPUT, PathLike, shown
from zonestore.files.recordings import OWN_FORMAT
from zonestore.formats.source import zstd
from zonestore.model.errors import OutputError
from zonestore.model.export import Export
from zonestore.model.notes import note
from zonestore.store import versions
from zonestore.store.atomic import Draft, is_replaceable, replacing
from zonestore.store.remote import Url

OUTPUT_FORMATS = (OWN_FORMAT, *formats.WRITERS)
_COMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", 4, file, mtime=0),
    ".zst": lambda file: zstd.ZstdFile(file, "wb"),
}


def output_format(path: PathLike, format: str | None = None) -> str:
    """The format that was asked for, or else the one that the path's suffix stands for."""
    if os.fspath(path) == STANDARD_INPUT:
        raise OutputError("- stands only for standard input; name a file, or /dev/stdout for a pipe")
    if format is None and _is_folder(path):
        return OWN_FORMAT
    if format is None:
        name = Path(shown(path)).name.lower()
        name = name.removesuffix(Path(name).suffix) if Path(name).suffix in _COMPRESSORS else name
        suffixes = {".zones": OWN_FORMAT} | {s: to for to, output in formats.WRITERS.items() for s in output.suffixes}
        if not (known := [suffix for suffix in suffixes if name.endswith(suffix)]):
            raise OutputError(
                f"{shown(path)}: the suffix names no format; use one of {', '.join(suffixes)}, or name the format"
            )
        return suffixes[max(known, key=len)]
    if format not in OUTPUT_FORMATS:
        raise OutputError(f"{format!r} is not a format that can be written; choose from {', '.join(OUTPUT_FORMATS)}")
    return format


def protect_inputs(dataset: Dataset, path: PathLike) -> None:
    if url := Url.parse(path):
        is_input = str(url) in map(str, dataset.paths)
    else:
        local = (input for input in dataset.paths if isinstance(input, Path))
        is_input = Path(path).exists() and any(input.exists() and input.samefile(path) for input in local)
    if is_input:
        raise OutputError(f"{shown(path)}: this is one of the inputs, which are never overwritten")


def draft_of(path: PathLike, format: str, resources: ExitStack) -> Draft | None:
    """A file to import into, if an import could become this output as it is."""
    plain = format == OWN_FORMAT and Path(shown(path)).suffix.lower() not in _COMPRESSORS
    return Draft(path, resources) if plain and not _is_folder(path) and is_replaceable(path) else None


def save(
    dataset: Dataset, selection: Selection, path: PathLike, format: str | None = None, draft: Draft | None = None
) -> None:
    format = output_format(path, format)
    if _is_folder(path):
        from zonestore.files.folders import save_each

        save_each(dataset, selection, path, format)
        return
    protect_inputs(dataset, path)
    query = Query.of(dataset, selection)
    if draft and draft.path.stat().st_size and _is_one_file(dataset, query):
        draft.publish()
        return
    with replacing(path) as file, ExitStack() as resources:
        if compressor := _COMPRESSORS.get(Path(shown(path)).suffix.lower()):
            file = resources.enter_context(compressor(file))
        if format == OWN_FORMAT:
            _write_own(dataset, query, file)
            return
        if not (_is_one_file(dataset, query) or (formats.WRITERS[format].flat and _is_whole_lanes(dataset, query))):
            dataset = Dataset.of(temporary_store(dataset.name, partial(_write_own, dataset, query), resources))
            query = Query.of(dataset, Selection())
        try:
            left_out = _write_foreign(_export(dataset, query), format, file)
        except OutputError as error:
            raise OutputError(f"{shown(path)}: {error}") from error
    if left_out:
        note(f"{shown(path)}: left out, as {format} cannot hold them: {', '.join(left_out)}")


def _is_folder(path: PathLike) -> bool:
    name = os.fspath(path)
    return (name.partition("?")[0] if Url.parse(name) else name).endswith(("/", os.sep))


def _is_one_file(dataset: Dataset, query: Query) -> bool:
    """Whether the trace is exactly what one `.zones` file holds."""
    if len(dataset.parts) > 1:
        return False
    part = dataset.parts[0]
    changed = query.selection or part.placement.merge_streams or any(part.placement.shifts_ns.values())
    complete = part.placement.rank is None and dataset.warnings == dataset.stored[0].outline.warnings
    return complete and not changed and part.store.version == versions.FORMAT_VERSION


def _is_whole_lanes(dataset: Dataset, query: Query) -> bool:
    """Whether the trace is some lanes of one file, whose zones keep their depths and self times."""
    return _is_one_file(dataset, Query.of(dataset, Selection())) and lanes.takes_whole(dataset.parts[0], query)


def _write_own(dataset: Dataset, query: Query, file: IO[bytes]) -> None:
    if _is_one_file(dataset, query):
        dataset.parts[0].store.copy_to(file)
    else:
        from zonestore.files.copying import copy_trace

        copy_trace(dataset, query, file)


def _write_foreign(export: Export, format: str, file: IO[bytes]) -> list[str]:
    if formats.WRITERS[format].timeline and not all(export.contexts["timed"].to_pylist()):
        raise OutputError(f"{export.name} holds a log without timestamps, which cannot be laid out as a timeline")
    return formats.writer(format)(export, file)


def _export(dataset: Dataset, query: Query) -> Export:
    store = dataset.parts[0].store

    def batches(columns: Sequence[str], kind: str | None = None) -> Iterator[pa.RecordBatch]:
        schema = pa.schema(pa.field(name, pa.int32()) if name == "label_id" else query.field(name) for name in columns)
        found = zones.batches(dataset, query.having("kind", "=", kind) if kind else query, schema)
        return lanes.renumbered(found) if query.selection else found

    paths, totals = store.table("paths"), store.table("totals")
    return Export(
        name=dataset.name,
        origin_ns=dataset.origin_ns,
        paths=pa.table([*paths.columns, *totals.columns], names=[*paths.column_names, *totals.column_names]),
        schema=zones.zone_schema(dataset, query),
        batches=batches,
        **{name: store.table(name) for name in ("contexts", "tracks", "lanes", "labels", "frames", "flows")},
    )
