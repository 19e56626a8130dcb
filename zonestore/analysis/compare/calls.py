"""The self times of single calls, for the few names whose sums leave a doubt."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.analysis.compare.figures import Figures, Run, path_roles
from zonestore.model.zone_event import ROLES
from zonestore.native.arrays import Ints, to_numpy
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.scan import Scan

# Keeps a comparison of long traces as quick as their indexes. Their sums have little sampling error anyway.
_MOST_ROW_GROUPS = 2
# What the parts of a job send between them, however many they are.
_MOST_CALLS_OF_JOB = 1 << 20


def first_calls(run: Run, key: str, figures: Figures, columns: Ints) -> list[Ints]:
    """For each of these columns of the figures, the self times of its first calls, by track and then by start."""
    wanted = figures.names.take(columns), figures.on_gpu[columns], figures.roles[columns]
    parts = len(run.dataset.parts)
    most = max(_MOST_CALLS_OF_JOB // (parts * len(columns)), 1) if parts > 1 else None
    owners, times = np.concatenate(run.dataset.map(_first_calls, Query.of(*run), key, most, *wanted), axis=1)
    order = np.argsort(owners, kind="stable")
    return np.split(times[order], owners[order].searchsorted(np.arange(1, len(columns))))


def _first_calls(
    part: Part, query: Query, key: str, most: int | None, names: pa.Array, on_gpu: Ints, roles: Ints
) -> Ints:
    """Which of the names each call has, and its self time, for at most `most` calls of each."""
    distinct = names.dictionary_encode()
    # The last row is for all other names.
    owners = np.full((len(distinct.dictionary) + 1, 2, len(ROLES)), -1)
    owners[to_numpy(distinct.indices), on_gpu.view(np.int8), roles] = np.arange(len(names))
    column = part.path_column(key)
    codes = to_numpy(pc.index_in(column.values, distinct.dictionary), -1)[column.codes]
    owner_of_path = owners[codes, part.path_on_gpu.view(np.int8), path_roles(part)]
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
