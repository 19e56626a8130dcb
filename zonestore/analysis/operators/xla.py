"""GPU work whose operator is no CPU zone: XLA and TensorFlow name it in the work's own arguments, and some has none."""

import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.analysis.operators.arguments import Signature
from zonestore.analysis.operators.hints import Hint
from zonestore.analysis.operators.kernels import Kernels, passes_name_filters
from zonestore.analysis.operators.tallies import Stated, Tallies, Variant, add_calls
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, each_text, extracted, to_numpy
from zonestore.query.query import Query
from zonestore.query.rows import Rows

_TEXT, _COUNT = r'"(?P<value>[^"\\]+)"', r'"?(?P<value>\d{1,18})[",}]'
# TensorFlow's `scope/name:Type`. A TPU's operations have nothing after the colon.
_TENSORFLOW_TYPE = r'"(?:tf_op|level 0)":"[^"\\]*:(?P<value>\w+)"'
# The two halves of a transfer that runs beside other work. Each states all of its bytes.
_ASYNCHRONOUS = r'"hlo_category":"(?:[^"]*-(?:start|done|update)|async[^"]*|send|recv|host (?:send|recv)[^"]*)"'
_SIZES = re.compile(r"\b[a-z]\w*\[([\d,]*)\]")
# In `%name = result opcode(operands), attributes`. A layout has brackets too, but after a capital letter.
_OPERANDS = re.compile(r" [a-z][\w-]*\((.*?)\)(?:, [a-z_]+=|$)")
_COLUMNS = ("op", "shape", "flops", "bytes", "is_call", "is_asynchronous", "in_graph")


def operations(rows: Rows) -> pa.Table | None:
    """What each zone says of its operation, where `op` is null if it says nothing. None if no zone does."""
    args = rows.column(pa.field("args", TEXT))
    if args.null_count == len(args):
        return None
    # On a TPU a zone is an operation. On a GPU it is a kernel, of which an operation may have several.
    is_call = pc.and_not(_have(args, '"(?:hlo_category|bytes_accessed)":'), _have(args, '"kernel_details":'))
    of_calls, own_names = _only(args, is_call), _only(rows.column(pa.field("name", TEXT)), is_call)
    op = pc.coalesce(own_names, extracted(f'"hlo_op":{_TEXT}', args))
    of_tensorflow = _only(args, pc.and_(op.is_null(), _have(args, '"(?:tf_op|level 0)":')))
    op = pc.coalesce(op, extracted(_TENSORFLOW_TYPE, of_tensorflow))
    if op.null_count == len(op):
        return None

    def count(*keys: str) -> pa.Array:
        return pc.coalesce(*(extracted(f'"{key}":{_COUNT}', of_calls) for key in keys)).cast(pa.int64())

    shape = pc.coalesce(
        each_text(extracted(r'"long_name":"(?P<value>[^"\\]+)', of_calls), _operand_shape),
        each_text(extracted(f'"(?:tensor_shapes|shape)":{_TEXT}', _only(of_tensorflow, op.is_valid())), _shape),
    )
    # XLA cannot see into a custom call, and states 0 for it.
    flops = count("flops", "model_flops")
    flops = _only(flops, pc.or_(pc.greater(flops, 0), pc.invert(_have(of_calls, '"hlo_category":"custom'))))
    is_asynchronous, in_graph = _have(of_calls, _ASYNCHRONOUS), _have(op, "^command_buffer")
    columns = op, shape, flops, count("bytes_accessed"), is_call, is_asynchronous, in_graph
    return pa.table(dict(zip(_COLUMNS, columns, strict=True)))


def _have(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(texts, pattern).fill_null(False)


def _only(values: pa.Array, wanted: pa.Array) -> pa.Array:
    """The others become null. Extracting from a text takes far longer than testing it."""
    return pc.if_else(wanted, values, pa.scalar(None, values.type))


def add_work(tallies: Tallies, query: Query, work: Kernels, stated: pa.Table | None, devices: list[str | None]) -> None:
    """Each zone counts on its own."""
    if stated is None:
        stated = pa.table(dict.fromkeys(_COLUMNS, pa.nulls(len(work.device), TEXT)))
    is_named = passes_name_filters(query, stated["op"].combine_chunks())
    in_graph = work.hints & Hint.GRAPH

    def variants(rows: Ints) -> list[Variant]:
        return [
            Variant(
                row["op"],
                Signature(row["shape"]),
                int(Hint.GRAPH) if row["in_graph"] else int(in_graph[at]),
                devices[work.device[at]],
                Stated(row["flops"], row["bytes"]) if row["is_call"] else None,
                has_calls=bool(row["is_call"]),
            )
            for at, row in zip(rows, stated.take(rows).to_pylist(), strict=True)
        ]

    add_calls(
        tallies,
        [work.device, in_graph, *stated.columns],
        variants,
        chosen_ns=np.where(is_named, work.unnamed_ns, work.chosen_ns),
        own_ns=work.own_ns,
        shared_ns=work.shared_ns,
        is_whole=(work.own_ns >= 0) & ~to_numpy(stated["is_asynchronous"].cast(pa.bool_())),
        fingerprint=work.fingerprint,
    )


def _operand_shape(instruction: str) -> str | None:
    return _shape(operands[1]) if (operands := _OPERANDS.search(instruction)) else None


def _shape(text: str) -> str | None:
    """From arrays such as `f32[8,128]`."""
    sizes = [[int(size) for size in found.split(",") if 0 < len(size) < 19] for found in _SIZES.findall(text)]
    return json.dumps(sizes, separators=(",", ":")) if sizes else None
