"""Saves a trace, or a selection of it, in any format that can be written."""

import gzip
import io
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, Any, cast

import pyarrow as pa
import zstandard

from zonestore import formats
from zonestore.formats.export import Export
from zonestore.inputs.files import PathLike, identity
from zonestore.inputs.finding import STANDARD_INPUT, name_of_file, shown
from zonestore.inputs.importing import temporary_store
from zonestore.inputs.recordings import OWN_FORMAT
from zonestore.model.errors import OutputError
from zonestore.model.layers import LAYERS, ZONES
from zonestore.model.stamps import stamp_of
from zonestore.model.zone_event import KINDS
from zonestore.outputs import lanes
from zonestore.outputs.conversions import conversion_at
from zonestore.outputs.own_format import is_one_current_file, is_one_file, write_own
from zonestore.query import zones
from zonestore.query.dataset import Dataset
from zonestore.query.disclosure import disclosure
from zonestore.query.frames import frame_sets
from zonestore.query.query import Query
from zonestore.query.scan import Scan, further_layers
from zonestore.query.selection import Selection
from zonestore.runtime.atomic import Draft, is_replaceable, replacing
from zonestore.runtime.notes import note
from zonestore.runtime.remote import Url
from zonestore.runtime.scratch import nameless_file

FOLDED = "folded"
# The second includes the first.
REDACTIONS = ("details", "names")
OUTPUT_FORMATS = (OWN_FORMAT, *formats.WRITERS)
_SUFFIXES = {".zones": OWN_FORMAT} | {s: to for to, output in formats.WRITERS.items() for s in output.suffixes}
_COMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", 4, file, mtime=0),
    # The buffer adds `writelines`, which zstandard's writer lacks.
    ".zst": lambda file: io.BufferedWriter(cast(Any, zstandard.ZstdCompressor().stream_writer(file, closefd=False))),
}


def output_format(path: PathLike, format: str | None = None) -> str:
    """The format that was asked for, or else the one that the path's suffix stands for."""
    if os.fspath(path) == STANDARD_INPUT:
        raise OutputError("- stands only for standard input; name a file, or /dev/stdout for a pipe")
    if format is None and _is_folder(path):
        return OWN_FORMAT
    if format is None and (format := _format_by_suffix(shown(path))) is None:
        raise OutputError(
            f"{shown(path)}: the suffix names no format; use one of {', '.join(_SUFFIXES)}, or name the format"
        )
    if format not in OUTPUT_FORMATS:
        raise OutputError(f"{format!r} is not a format that can be written; choose from {', '.join(OUTPUT_FORMATS)}")
    return format


def _format_by_suffix(path: str) -> str | None:
    name = Path(path).name.lower()
    name = name.removesuffix(Path(name).suffix) if Path(name).suffix in _COMPRESSORS else name
    return _SUFFIXES.get(max(filter(name.endswith, _SUFFIXES), key=len, default=""))


def place_of(path: PathLike) -> Path | Url:
    return Url.parse(path) or Path(path)


def protect_inputs(files: Iterable[Path | Url | str], path: PathLike) -> None:
    if url := Url.parse(path):
        is_input = str(url) in map(str, files)
    else:
        local = (file for file in files if isinstance(file, Path) and os.path.exists(file))  # noqa: PTH110
        is_input = os.path.exists(path) and any(file.samefile(path) for file in local)  # noqa: PTH110
    if is_input:
        raise OutputError(f"{shown(path)}: this is one of the inputs, which are never overwritten")


def check_output(traces: Iterable[PathLike], path: PathLike, *, force: bool) -> None:
    """Refuses what it can before a long import, and before a pipe is read."""
    protect_inputs(map(place_of, traces), path)
    if url := Url.parse(path):
        url.check_bucket()
    if not (force or _is_folder(path)):
        conversion_at(place_of(path))


def draft_of(path: PathLike, format: str, resources: ExitStack) -> Draft | None:
    """A file to import into, if an import could become this output as it is."""
    plain = format == OWN_FORMAT and Path(shown(path)).suffix.lower() not in _COMPRESSORS
    return Draft(path, resources) if plain and not _is_folder(path) and is_replaceable(path) else None


def save(
    dataset: Dataset,
    query: Query,
    path: PathLike,
    format: str | None = None,
    draft: Draft | None = None,
    *,
    force: bool,
    redact: str | None = None,
) -> None:
    """Without `force`, it replaces a trace only if that is a conversion which can be made again."""
    format, dataset = output_format(path, format), dataset.of_layer(query.selection.layer)
    if _is_folder(path):
        from zonestore.outputs.folders import save_each

        if redact:
            raise OutputError(f"{shown(path)}: a folder would reveal the inputs' names; redact into one file")
        save_each(dataset, query, path, format, force=force)
        return
    inputs = dataset.inputs
    protect_inputs(inputs.files, path)
    stamp = _stamp(dataset, redact)
    if not force and (earlier := conversion_at(place_of(path))):
        earlier.require_replaceable(inputs.formats, stamp)
    if draft and draft.raw.size() and is_one_current_file(dataset, query):
        offset, tail = dataset.parts[0].store.stamped_tail(stamp)
        draft.raw.seek(offset)
        draft.raw.write(tail)
        draft.raw.truncate()
        draft.publish()
        return
    with replacing(path) as file, ExitStack() as resources:
        if compressor := _COMPRESSORS.get(Path(shown(path)).suffix.lower()):
            file = resources.enter_context(compressor(file))
        left_out = _write(dataset, query, format, redact, stamp, file, shown(path))
    _note_left_out(left_out, format, shown(path))


def save_to_file(dataset: Dataset, query: Query, out: IO[bytes], format: str | None, redact: str | None) -> None:
    """It gets nothing until all is ready. It is not compressed, since a file named `.gz` may do that itself."""
    name = name_of_file(out)
    format = output_format(name, format or _format_by_suffix(name) or OWN_FORMAT)
    dataset = dataset.of_layer(query.selection.layer)
    with nameless_file() as file:
        left_out = _write(dataset, query, format, redact, _stamp(dataset, redact), file, name)
        file.seek(0)
        try:
            shutil.copyfileobj(file, out)
        except (OSError, ValueError, TypeError) as error:
            raise OutputError(f"{name}: cannot be written: {error}; it must be open with the mode 'wb'") from error
    _note_left_out(left_out, format, name)


def _stamp(dataset: Dataset, redact: str | None) -> str:
    """That of a redacted trace must not confirm a guess at its inputs' paths."""
    inputs = dataset.inputs
    files = (file if isinstance(file, str) else identity(file) for file in inputs.files)
    if not redact:
        return stamp_of(inputs.given, files)
    from zonestore.outputs.redaction import key

    return stamp_of([key(), *inputs.given], [key(), *files])


def _write(
    dataset: Dataset, query: Query, format: str, redact: str | None, stamp: str, file: IO[bytes], name: str
) -> list[str]:
    """Returns what the format could not hold."""
    with ExitStack() as resources:
        if redact:
            if dataset.layer == ZONES and (dropped := further_layers(dataset, query)):
                note(f"{name}: left out, as a redacted trace has only zones: {', '.join(dropped)}")
            dataset = _redacted(dataset, query, redact, resources)
            query = Query.of(dataset, Selection())
        if format == OWN_FORMAT:
            write_own(dataset, query, stamp, file)
            return []
        output, layer = formats.WRITERS[format], dataset.layer
        if layer != ZONES and not (output.flat or layer in output.layers or format == FOLDED):
            raise OutputError(f"{name}: {format} cannot hold {layer}")
        left_out = [name for name in further_layers(dataset, query) if name not in output.layers]
        if layer != ZONES and not output.flat:
            left_out += [f"the column {column}" for column in query.added]
        try:
            if format == FOLDED:
                _write_folded(dataset, query.selection, file)
                return left_out
            return left_out + _write_foreign(_exported(dataset, query, output, stamp, resources), format, file)
        except OutputError as error:
            if str(error).startswith(f"{name}: "):
                raise
            raise OutputError(f"{name}: {error}") from error


def _redacted(dataset: Dataset, query: Query, level: str, resources: ExitStack) -> Dataset:
    from zonestore.outputs.copying import copy_trace
    from zonestore.outputs.redaction import SOURCE, Redaction

    if level not in REDACTIONS:
        raise OutputError(f"redact must be True or 'names', not {level!r}")
    if query.added or dataset.layer != ZONES:
        raise OutputError("a redacted trace has only zones, with their built-in columns")
    write = partial(copy_trace, dataset, query, None, edit=Redaction(dataset, hides_names=level == "names"))
    return Dataset.of(temporary_store(SOURCE, write, resources))


def _note_left_out(left_out: Sequence[str], format: str, name: str) -> None:
    if left_out:
        note(f"{name}: left out, as {format} cannot hold them: {', '.join(left_out)}")


def _write_folded(dataset: Dataset, selection: Selection, file: IO[bytes]) -> None:
    """The tree that `flame` shows. A path's weight is its self time or, in a log without timestamps, its calls."""
    from zonestore.analysis.flame import Shape, call_tree
    from zonestore.formats.folded import write
    from zonestore.query.trees import COUNT, OWN, SELF_NS, TIMED

    tree = call_tree(dataset, selection, Shape())
    # The names of zones that were filtered out are not passed on.
    hidden = (tree.figures[:, COUNT] == 0) & bool(selection.conditions or selection.expressions or selection.under)
    nodes = {
        "parent": tree.parents,
        "kind": pa.array(KINDS).take(tree.on_gpu.view("int8")),
        "name": tree.names.take(pa.array(tree.name_codes, mask=hidden)),
        "weight": tree.figures[:, SELF_NS if tree.figures[:, TIMED].any() else OWN],
    }
    write(pa.table(nodes), file)


def _is_folder(path: PathLike) -> bool:
    return url.ends_in_slash if (url := Url.parse(path)) else os.fspath(path).endswith(("/", os.sep))


def _is_whole_lanes(dataset: Dataset, query: Query) -> bool:
    """Whether the trace is some lanes of one file, whose zones keep their depths and self times."""
    return (
        not query.added
        and is_one_file(dataset, Query.of(dataset, Selection()))
        and lanes.takes_whole(dataset.parts[0], query)
    )


def _write_foreign(export: Export, format: str, file: IO[bytes]) -> list[str]:
    if formats.WRITERS[format].timeline and not all(export.contexts["timed"].to_pylist()):
        raise OutputError(f"{export.name} holds a log without timestamps, which cannot be laid out as a timeline")
    return formats.writer(format)(export, file)


def _exported(dataset: Dataset, query: Query, output: formats.Output, stamp: str, resources: ExitStack) -> Export:
    name, layer = disclosure(dataset, query.selection).name, dataset.layer if output.flat else ZONES
    if not (is_one_file(dataset, query) or (output.flat and layer == ZONES and _is_whole_lanes(dataset, query))):
        copy = temporary_store(name, partial(write_own, dataset, query, stamp), resources)
        dataset = Dataset.of(copy).of_layer(layer)
        query = Query(Selection(), dataset.extensions)
    export = _export(dataset, query, name, stamp)
    if not (held := [dataset.of_layer(name) for name in dataset.layers if name in output.layers]):
        return export
    earliest = min([export.origin_ns, *(ns for one in held for ns in one.handles[0].metadata.starts_ns.values())])
    layers = {one.layer: _export(one, Query(Selection(), one.extensions), name, stamp) for one in held}
    return export.with_layers(layers, earliest)


def _export(dataset: Dataset, query: Query, name: str, stamp: str) -> Export:
    store = dataset.parts[0].store

    def batches(columns: Sequence[str], kind: str | None = None) -> Iterator[pa.RecordBatch]:
        schema = pa.schema(pa.field(name, pa.int32()) if name == "label_id" else query.field(name) for name in columns)
        found = zones.batches(dataset, query.having("kind", "=", kind) if kind else query, schema)
        return lanes.renumbered(found) if query.selection else found

    paths, totals = store.table("paths"), store.table("totals")
    paths = pa.table([*paths.columns, *totals.columns], names=[*paths.column_names, *totals.column_names])
    return Export(
        name=name,
        stamp=stamp,
        origin_ns=dataset.origin_ns,
        paths=paths.filter(Scan(dataset.parts[0], query).paths) if query.selection else paths,
        kinds=store.table("kinds").slice(0, 0 if query.selection else None),
        schema=zones.zone_schema(dataset, query),
        batches=batches,
        names_by_row=LAYERS[dataset.layer].names_by_row,
        frames=frame_sets(dataset.parts[0]).table,
        **{name: store.table(name) for name in ("contexts", "tracks", "lanes", "labels", "flows", "syncs")},
    )
