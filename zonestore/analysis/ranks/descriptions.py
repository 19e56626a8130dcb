"""What a file states about a call: its collective, its group and its size.

PyTorch writes these into the arguments of NCCL's kernels. Older versions have some of them on the operator
`record_param_comms`, and on a range such as `nccl:all_reduce`, around the launch.
"""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.model.communication import collectives_of
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, contiguous, to_arrow, to_numpy
from zonestore.query.launches import Launches
from zonestore.query.lookup import Ancestry
from zonestore.query.part import Part
from zonestore.query.rows import Rows
from zonestore.query.scan import Scan

_ARGS = pa.field("args", TEXT)
_NAME = pa.field("name", TEXT)
_AROUND_LAUNCH = (r"^[nrxh]ccl:", r"^record_param_comms$")
_COUNT = r"(?P<value>\d{1,15})\b"
_STATED = {
    "collective": r'"Collective name":"(?P<value>[^"]+)"',
    "group": r'"Process Group (?:Name|ID)":"?(?P<value>[^",}]+)',
    "ranks": r'"Process Group Ranks":"?(?P<value>\[[^\]]+\])',
    "size": r'"Group size":"?(?P<value>\d{1,9})\b',
    "peer": r'"(?:Src|Dst) Rank":"?(?P<value>\d{1,9})\b',
    "in": rf'"In msg nelems":"?{_COUNT}',
    "out": rf'"Out msg nelems":"?{_COUNT}',
    "dtype": r'"dtype":"(?P<value>[^"]+)"',
    "input": r'"Input Dims":\[\[(?P<value>\d{1,15}(?:,\d{1,15})*)\]\]',
    "input_type": r'"Input type":\["(?P<value>[^"]+)"\]',
}
# As PyTorch names a type, in a collective's `dtype` and in an operator's `Input type`.
_BYTES_OF_TYPES = {
    1: "Byte|Char|Bool|Float8_.*|(?:un)?signed char",
    2: "Short|Half|BFloat16|UInt16|short(?: unsigned)? int",
    4: "Int|Float|UInt32|ComplexHalf|unsigned int",
    8: "Long|Double|UInt64|ComplexFloat|complex<float>|long(?: long| unsigned)?(?: int)?",
    16: "ComplexDouble|complex<double>",
}
_MOST_BYTES = 2.0**60


class Descriptions:
    def __init__(self, part: Part) -> None:
        self._part = part

    def of(self, rows: Rows) -> pa.Table:
        """`collective`, `group`, `ranks`, `size` and `peer`, or null; `bytes` and `input_bytes`, or -1."""
        names, args = collectives_of(rows.column(_NAME)), rows.column(_ARGS)
        if rows.on_gpu and pc.match_substring(args, '"Collective name"').true_count < len(rows):
            (ranges, range_args), (_, operator_args) = (one.around(rows) for one in self._ancestors)
            names = pc.coalesce(ranges, names)
            joining = {"null_handling": "replace"}
            args = pc.binary_join_element_wise(args, range_args, operator_args, pa.scalar("", TEXT), **joining)
        found = {key: pc.struct_field(pc.extract_regex(args, pattern), 0) for key, pattern in _STATED.items()}
        # nccl-tests give the size of the larger buffer, which is an all-gather's output and a reduce-scatter's input.
        elements = pc.max_element_wise(found["in"].cast(pa.float64()), found["out"].cast(pa.float64()))
        return pa.table(
            {
                "collective": pc.coalesce(collectives_of(found["collective"]), names),
                **{key: found[key] for key in ("group", "ranks")},
                **{key: found[key].cast(pa.int32()) for key in ("size", "peer")},
                "bytes": _bytes(elements, found["dtype"]),
                "input_bytes": _bytes(_products(found["input"]), found["input_type"]),
            }
        )

    @cached_property
    def _ancestors(self) -> list["_Ancestors"]:
        return [_Ancestors(self._part, pattern) for pattern in _AROUND_LAUNCH]


class _Ancestors:
    """The CPU zones with some name."""

    def __init__(self, part: Part, pattern: str) -> None:
        paths = part.cpu_paths_named(pattern)
        self._part, self._above = part, part.innermost(paths)
        scan = Scan.whole(part).only(paths)
        found = list(scan.map(lambda rows: (rows.ids, rows.paths, rows.column(_NAME), rows.column(_ARGS))))
        ids, own_paths = (np.concatenate([np.zeros(0, np.int64), *(one[at] for one in found)]) for at in (0, 1))
        names, self._args = (contiguous(pa.chunked_array([one[at] for one in found], TEXT)) for at in (2, 3))
        self._ancestry, self._collectives = Ancestry(part, ids, own_paths), collectives_of(names)

    def around(self, kernels: Rows) -> tuple[pa.Array, pa.Array]:
        """Of the innermost one around each launch: the collective that its name tells, and its arguments."""
        launchers = self._part.shared(Launches).own(kernels.block)
        found = self._ancestry.find(kernels.pick(launchers.id), self._above[kernels.pick(launchers.path)])
        rows = to_arrow(found, found >= 0)
        return self._collectives.take(rows), self._args.take(rows)


def _products(lists: pa.Array) -> pa.Array:
    """Of numbers between commas."""
    factors = pc.split_pattern(lists, ",")
    products = np.ones(len(lists))
    with np.errstate(over="ignore", invalid="ignore"):
        np.multiply.at(products, to_numpy(pc.list_parent_indices(factors)), factors.flatten().cast(pa.float64()))
    return to_arrow(products, to_numpy(lists.is_valid()))


def _bytes(elements: pa.Array, types: pa.Array) -> Ints:
    types = types.dictionary_encode()
    patterns = (f"(?i)^(?:c10::)?(?:{pattern})$" for pattern in _BYTES_OF_TYPES.values())
    tests = [to_numpy(pc.match_substring_regex(types.dictionary, pattern)) for pattern in patterns]
    widths = np.append(np.select(tests, list(_BYTES_OF_TYPES), np.nan), np.nan)
    sizes = to_numpy(elements, -1) * widths[to_numpy(types.indices, -1)]
    return np.where((sizes >= 0) & (sizes < _MOST_BYTES), sizes, -1).astype(np.int64)
