"""The `args` column as it is stored. `_args` has the encoding."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, contiguous, text_ends
from zonestore.store import _args

_MARK = 1


def pack_args(args: pa.Array) -> pa.Array:
    return _recode(args, pa.large_binary(), _args.pack, lambda text: 2 * len(text))


def unpack_args(packed: pa.Array) -> pa.Array:
    return _recode(packed, TEXT, _args.unpack, lambda data: len(data) + 20 * int(np.count_nonzero(data == _MARK)))


def with_label_args(own: pa.Array, labels: Ints, label_args: pa.Table) -> pa.Array:
    """Zones' whole arguments, from their own and those of their labels."""
    import pyarrow.compute as pc

    rows = pc.index_in(labels, contiguous(label_args["label_id"]))
    if rows.null_count == len(rows):
        return own
    used = rows.dictionary_encode()
    openings = pc.binary_replace_slice(contiguous(label_args["args"].take(used.dictionary)), -1, 1 << 62, "")
    rests = pc.if_else(rows.is_valid(), pc.binary_replace_slice(own, 0, 1, ",").fill_null("}"), own)
    firsts = pa.concat_arrays([openings, pa.array([""], TEXT)]).take(used.indices.fill_null(len(openings)))
    return pc.binary_join_element_wise(firsts, rests, pa.scalar("", TEXT))


def _recode(
    column: pa.Array, type: pa.DataType, recode: Callable[..., None], room: Callable[[NDArray[np.uint8]], int]
) -> pa.Array:
    if column.null_count == len(column):
        return pa.nulls(len(column), type)
    offsets, data = text_ends(column), np.frombuffer(column.buffers()[2], np.uint8)
    new_offsets = np.empty_like(offsets)
    new_data = pa.allocate_buffer(room(data[offsets[0] : offsets[-1]]) + 1)
    recode(offsets, data, new_offsets, np.frombuffer(new_data, np.uint8))
    # Arrow's file writer pads a buffer with what follows in it, which here would be stale memory.
    used = new_data.slice(0, new_offsets[-1])
    valid = column.is_valid().buffers()[1] if column.null_count else None
    return pa.Array.from_buffers(type, len(column), [valid, pa.py_buffer(new_offsets), used])
