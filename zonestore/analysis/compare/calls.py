"""The self times of single calls, for the few names whose sums leave a doubt."""

import numpy as np
import pyarrow as pa

from zonestore.analysis.compare.runs import Run
from zonestore.analysis.compare.tallies import Plan, path_labels
from zonestore.native.arrays import Ints, group_rows, positions_in
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.scan import Scan

# Keeps a comparison of long traces as quick as their indexes. Their sums have little sampling error anyway.
_MOST_ROW_GROUPS = 2
# What the parts of a job send between them, however many they are.
_MOST_CALLS_OF_JOB = 1 << 20


def first_calls(run: Run, plan: Plan, keys: pa.Table, rows_of_keys: Ints, rows: Ints) -> list[Ints]:
    """For each of some rows, the self times of its first calls, by track and then by start.

    `keys` are those of the run's tally, and `rows` are in order.
    """
    wanted = np.flatnonzero(np.isin(rows_of_keys, rows))
    labels = keys.select(["gpu", "role", "name", "variant"]).take(wanted)
    distinct = group_rows(labels)[1]
    parts = len(run.dataset.parts)
    most = max(_MOST_CALLS_OF_JOB // (parts * len(rows)), 1) if parts > 1 else None
    asked = plan, most, labels.take(distinct), rows.searchsorted(rows_of_keys[wanted[distinct]])
    owners, times = np.concatenate(run.dataset.map(_first_calls, plan.query(run), *asked), axis=1)
    order = np.argsort(owners, kind="stable")
    return np.split(times[order], owners[order].searchsorted(np.arange(1, len(rows))))


def _first_calls(part: Part, query: Query, plan: Plan, most: int | None, labels: pa.Table, owners: Ints) -> Ints:
    """The owner of each call's label, and its self time, for at most `most` calls of each."""
    columns = path_labels(part, plan)
    of_path, examples = group_rows([column.distinct_codes() for column in columns.values()])
    known = pa.table({title: column.take(examples) for title, column in columns.items()})
    owner_of_path = np.append(owners, -1)[positions_in(labels, known)][of_path]
    pieces = [np.empty((2, 0), np.int64)]
    for kind in (part.path_on_gpu, ~part.path_on_gpu):
        scan = Scan(part, query)
        scan.paths &= part.path_timed & kind & (owner_of_path >= 0)
        for group in scan.groups[:_MOST_ROW_GROUPS].tolist():
            rows = scan.rows(group)
            pieces.append(np.stack([owner_of_path[rows.paths], rows.clipped_ns[1]]))
    calls = np.concatenate(pieces, axis=1)
    if most is None:
        return calls
    calls = calls[:, np.argsort(calls[0], kind="stable")]
    return calls[:, np.arange(calls.shape[1]) - calls[0].searchsorted(calls[0]) < most]
