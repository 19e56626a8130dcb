"""Extension columns in a format that has only arguments: they travel as one more member of those."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.arguments import arguments_from_columns, joined
from zonestore.formats.export import Export
from zonestore.formats.json_lines import table_of_objects
from zonestore.formats.manifest import by_recording, checking
from zonestore.ingest import values
from zonestore.model.zone_event import API, TEXT, ZONE_EVENT
from zonestore.native._json import are_objects
from zonestore.native.arrays import Ints, contiguous, to_numpy

_MEMBER = "zonestore_columns"
_OBJECT = r'\{(?:[^{}"]|"(?:[^"\\]|\\.)*")*\}'
# Lanes, labels and flows hold these.
_HELD_OTHERWISE = frozenset((*ZONE_EVENT.names, *API.names, "launcher_id", "stream", "activity"))
_TIMES = ("cpu_start_ns", "cpu_end_ns")


def uncarried(export: Export) -> list[str]:
    """What a writer reports as left out."""
    names = [
        field.name for field in export.schema if field.name not in (*_HELD_OTHERWISE, *_carried(export.schema).names)
    ]
    return [f"the column {name}" for name in names]


def carrying(export: Export, shifts_ns: Ints | int = 0, kinds: Sequence[str] = ("cpu", "gpu")) -> Export:
    """The export with the columns in the `args` of its zones of some kinds. `shifts_ns` are those of its manifest."""
    listed = zip(export.contexts["kind"].to_pylist(), export.contexts["extensions"].to_pylist(), strict=True)
    used = {name for kind, names in listed if kind in kinds for name in names}
    carried = [name for name in _carried(export.schema).names if name in used]
    contexts = export.tracks["context_id"].take(export.lanes["track_id"].take(export.paths["lane_id"]))
    recordings = to_numpy(export.contexts["recording"].take(contexts))
    shifts = by_recording(export, shifts_ns)

    def batches(columns: Sequence[str], kind: str | None = None) -> Iterator[pa.RecordBatch]:
        if "args" not in columns or kind not in (None, *kinds):
            yield from export.batches(columns, kind)
            return
        for batch in export.batches(list(dict.fromkeys([*columns, *carried, "path_id"])), kind):
            shift = int(shifts[recordings[batch["path_id"][0].as_py()]])
            own = pa.table({name: pc.add(batch[name], shift) if name in _TIMES else batch[name] for name in carried})
            batch = batch.select(columns)
            if (members := arguments_from_columns(own, carried)) is not None:
                batch = batch.set_column(batch.column_names.index("args"), "args", _with_member(batch["args"], members))
            yield batch

    return replace(export, batches=batches) if carried else export


def unpacked(zones: pa.Table, columns: pa.Schema, *, in_text: bool = False) -> pa.Table:
    """The reverse, for a batch of an import. With `in_text`, arguments were written as the text of a Tracy zone."""
    if "args" not in zones.column_names:
        return zones
    args = contiguous(zones["args"])
    if in_text:
        args = _out_of_text(args)
        zones = zones.set_column(zones.column_names.index("args"), "args", args)
    marked = pc.match_substring(args, _MEMBER).fill_null(False)
    if not marked.true_count:
        return zones
    with checking():
        own = args.filter(marked)
        members = pc.struct_field(pc.extract_regex(own, f'"{_MEMBER}":(?P<value>{_OBJECT})'), 0).fill_null("{}")
        carried = _carried(columns)
        spelled = pa.schema(field if pa.types.is_integer(field.type) else field.with_type(TEXT) for field in carried)
        found = table_of_objects(members, spelled).cast(carried)
    rest = pc.replace_substring_regex(own, f',"{_MEMBER}":{_OBJECT}|"{_MEMBER}":{_OBJECT},?', "")
    rest = pc.if_else(pc.equal(rest, "{}"), pa.scalar(None, TEXT), rest)
    rows = pa.array(np.cumsum(to_numpy(marked)) - 1, mask=~to_numpy(marked))
    restored = {name: found[name].take(rows) for name in carried.names if found[name].null_count < len(found)}
    return pa.table(
        dict(zip(zones.column_names, zones.columns, strict=True))
        | restored
        | {"args": pc.replace_with_mask(args, marked, rest)}
    )


def _out_of_text(args: pa.Array) -> pa.Array:
    """A text that stands for arguments is their JSON and a space, which tells it from a text that is JSON."""
    written = pc.and_(pc.starts_with(args, r'{"text":"{\"'), pc.ends_with(args, '} "}')).fill_null(False)
    if not written.true_count:
        return args
    with checking():
        objects = pc.utf8_rtrim(
            contiguous(table_of_objects(args.filter(written), pa.schema({"text": TEXT}))["text"]), " "
        )
        if not are_objects(objects).all():
            raise ValueError
    return pc.replace_with_mask(args, written, objects)


def _carried(schema: pa.Schema) -> pa.Schema:
    """The columns whose values can be spelled as text and read from it."""

    def survives(type: pa.DataType) -> bool:
        scalars = (values.is_number, values.is_text, pa.types.is_boolean, pa.types.is_date, pa.types.is_timestamp)
        return any(is_a(type) for is_a in scalars)

    return pa.schema(field for field in schema if field.name not in _HELD_OTHERWISE and survives(field.type))


def _with_member(args: pa.Array, members: pa.Array) -> pa.Array:
    opened = joined(pc.utf8_slice_codeunits(args, 0, -1), ",").fill_null("{")
    return pc.coalesce(joined(opened, f'"{_MEMBER}":', members, "}"), args)
