"""Applies what a `Producer` declares to the rows of its table."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.csv.numbers import trimmed
from zonestore.formats.table.columns import Columns, positions_of
from zonestore.formats.table.producer import Rows
from zonestore.ingest.report import Report
from zonestore.ingest.roles import roles_of
from zonestore.model.warnings import Problem
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Mask, group_rows, to_numpy

# The column that says which GPU zones may have children. No title has a space around it.
HOLDS = " holds"


class Meaning:
    def __init__(self, columns: Columns, titles: Sequence[str]) -> None:
        self._producer = columns.producer
        self._titles = titles

    def sieve(self, report: Report) -> Callable[[pa.RecordBatch], pa.RecordBatch]:
        """For one pass through the table: leaves out the rows that are no zones, and counts them."""
        timeless, repeats = self._producer.without_duration, self._producer.repeats
        seen: list[pa.Array] = []

        def kept(batch: pa.RecordBatch, wanted: Mask, others: str) -> pa.RecordBatch:
            report.skip(others, len(batch) - int(wanted.sum()))
            return batch if wanted.all() else batch.filter(wanted)

        def zones_of(batch: pa.RecordBatch) -> pa.RecordBatch:
            if timeless and "duration" in batch.column_names:
                batch = kept(batch, _has_value(batch["duration"]), timeless)
            if (unstarted := self._producer.without_start) and (
                found := self._matching(unstarted, batch.columns)
            ).any():
                report.warn(Problem.ROW_WITHOUT_START, int(found.sum()))
                batch = batch.filter(~found)
            if repeats and len(batch):
                cells = (batch[at].cast(TEXT).fill_null("") for at in positions_of(repeats.titles, self._titles))
                keys = pc.binary_join_element_wise(*cells, pa.scalar("\0", TEXT))
                first = np.zeros(len(batch), bool)
                first[group_rows([keys])[1]] = True
                earlier = pa.chunked_array(seen, TEXT)
                first &= ~to_numpy(pc.is_in(keys, earlier.filter(pc.is_in(earlier, keys))))
                seen.append(keys.filter(first))
                batch = kept(batch, first, repeats.skipped_as)
            return batch

        return zones_of

    def labelled(self, zones: dict[str, pa.Array], cells: Sequence[pa.Array]) -> dict[str, pa.Array]:
        """Adds the columns that follow from the cells, which come in the order of the titles."""
        producer, added = self._producer, {}
        if producer.id_in_name and "correlation_id" not in zones:
            ids = pc.struct_field(pc.extract_regex(zones["name"], producer.id_in_name), "id").cast(pa.int64())
            names = pc.replace_substring_regex(zones["name"], producer.id_in_name, "")
            zones = zones | {"name": names, "correlation_id": ids}
        for name, values in producer.labels.items():
            first = np.select([self._matching(rows, cells) for rows in values.values()], range(len(values)), -1)
            added[name] = pa.array(list(values), TEXT).take(pa.array(first, mask=first < 0))
        if "api_kind" in added:
            added["operation"] = pc.if_else(added["api_kind"].is_valid(), zones["name"], None)
        if producer.waits_by_name:
            names = zones["name"].dictionary_encode()
            added["role"] = roles_of(names.dictionary).take(names.indices)
        if producer.nests_except:
            added[HOLDS] = pa.array(~self._matching(producer.nests_except, cells))
        return added | zones

    def _matching(self, rows: Rows, cells: Sequence[pa.Array]) -> Mask:
        for at in positions_of(rows.title, self._titles):
            texts = cells[at].cast(TEXT).fill_null("").dictionary_encode()
            return to_numpy(pc.match_substring_regex(texts.dictionary, rows.pattern))[to_numpy(texts.indices)]
        return np.zeros(len(cells[0]), bool)


def _has_value(column: pa.Array) -> Mask:
    return ~to_numpy((trimmed(column) if column.type == TEXT else column).is_null(nan_is_null=True))
