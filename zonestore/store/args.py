"""The `args` column as it is stored. `_args` has the encoding."""

import numpy as np
import pyarrow as pa

from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, contiguous, text_ends, to_arrow, to_numpy
from zonestore.store import _args

_MARK = 1


def pack_args(args: pa.Array) -> pa.DictionaryArray:
    text, valid = np.frombuffer(args.buffers()[2] or b"", np.uint8), to_numpy(args.is_valid())
    distinct, codes = _args.pack(text_ends(args), text, valid.view(np.uint8))
    return pa.DictionaryArray.from_arrays(to_arrow(codes, valid), distinct, safe=False)


def unpack_args(packed: pa.Array) -> pa.Array:
    if packed.null_count == len(packed):
        return pa.nulls(len(packed), TEXT)
    offsets, data = text_ends(packed), np.frombuffer(packed.buffers()[2], np.uint8)
    own, ends = data[offsets[0] : offsets[-1]], np.empty_like(offsets)
    text = pa.allocate_buffer(len(own) + 20 * int(np.count_nonzero(own == _MARK)) + 1)
    _args.unpack(offsets, data, ends, np.frombuffer(text, np.uint8))
    valid = packed.is_valid().buffers()[1] if packed.null_count else None
    # Arrow's file writer pads a buffer with what follows in it, which here would be stale memory.
    return pa.Array.from_buffers(TEXT, len(packed), [valid, pa.py_buffer(ends), text.slice(0, ends[-1])])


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
