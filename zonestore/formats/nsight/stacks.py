"""Call chains. An export spells out each, however often it repeats."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.nsight.export import Export
from zonestore.formats.records import Distinct, named
from zonestore.formats.sqlite import among
from zonestore.ingest.further import FurtherLayer
from zonestore.native.arrays import Ints, contiguous, run_starts, to_numpy, unique

_CHAINS_AT_ONCE = 1 << 13
# An address that was not resolved, or a remark such as `[Max depth]`.
_NO_FUNCTION = r"^(?:0x[0-9a-f]+|\[.*\])$"


class Stacks:
    """Adds the chains of one table to the calls of a layer, each call once."""

    def __init__(self, export: Export, table: str, layer: FurtherLayer) -> None:
        self._export = export
        self._table = table
        self._layer = layer
        self._exists = export.has(table, "id", "symbol", "module", "stackDepth")
        # By symbol, module and whether the thread waits there.
        self._labels: dict[tuple[int, int, bool], int] = {}
        # By the caller in the upper half and the label in the lower.
        self._calls: dict[int, int] = {}

    def of(self, chains: pa.ChunkedArray, waiting: Ints | None = None) -> Ints:
        """The innermost call of each chain, or -1. In the chains that are `waiting`, it has the role `wait`."""
        wanted = unique(to_numpy(chains.drop_null())) if self._exists else np.zeros(0, np.int64)
        found = np.full(len(wanted) + 1, -1, np.int32)
        columns = {"id": "id", "symbol": "symbol", "module": "module"}
        for first in range(0, len(wanted), _CHAINS_AT_ONCE):
            listed = among(wanted[first : first + _CHAINS_AT_ONCE].tolist())
            frames = self._export.database.table(f"{self._table} WHERE id IN {listed} ORDER BY id, stackDepth", columns)
            if len(frames):
                self._export.kept[self._table] += len(frames)
                innermost = run_starts(ids := to_numpy(frames["id"]))
                waits = np.zeros(len(frames), bool)
                waits[innermost] = waiting is not None and np.isin(ids[innermost], waiting)
                labels = self._labels_of(frames.append_column("waits", [waits]))
                found[wanted.searchsorted(ids[innermost])] = self._calls_of(labels, innermost)
        return found[np.where(to_numpy(chains.is_valid()), wanted.searchsorted(to_numpy(chains)), -1)]

    def _labels_of(self, frames: pa.Table) -> Ints:
        distinct = Distinct(frames, "symbol", "module", "waits")
        keys = distinct.tuples()
        if new := [row for row, key in enumerate(keys) if key not in self._labels]:
            first = self._add_labels(distinct.rows.take(new))
            self._labels |= {keys[row]: label for label, row in enumerate(new, first)}
        return np.array([self._labels[key] for key in keys], np.int64)[distinct.codes]

    def _add_labels(self, frames: pa.Table) -> int:
        ingest, database = self._export.ingest, self._export.database
        symbols, modules = (
            ingest.text(database.lookup("StringIds", "value", contiguous(frames[name])))
            for name in ("symbol", "module")
        )
        return self._layer.add_labels(
            named(symbols, Distinct(frames, *frames.column_names), "string {symbol}", ingest.report),
            # Only a module's base name: its path is private.
            category=pc.replace_substring_regex(modules, r"(?s).*[/\\]", ""),
            function=pc.if_else(pc.match_substring_regex(symbols, _NO_FUNCTION), None, symbols),
            role=pc.if_else(frames["waits"], "wait", "work"),
        )

    def _calls_of(self, labels: Ints, innermost: Ints) -> Ints:
        """Walks all chains at once, from their outermost frames."""
        frames = np.append(innermost[1:], len(labels)) - 1
        calls, unfinished = np.full(len(innermost), -1, np.int64), np.arange(len(innermost))
        while len(unfinished):
            keys, codes = np.unique(calls[unfinished] << 32 | labels[frames[unfinished]], return_inverse=True)
            known = np.array([self._calls.get(key, -1) for key in keys.tolist()])
            if len(new := keys[known < 0]):
                known[known < 0] = added = self._layer.calls.add(new & 0xFFFFFFFF, new >> 32) + np.arange(len(new))
                self._calls.update(zip(new.tolist(), added.tolist(), strict=True))
            calls[unfinished] = known[codes]
            frames -= 1
            unfinished = unfinished[frames[unfinished] >= innermost[unfinished]]
        return calls
