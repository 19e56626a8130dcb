"""Where the path leaves a rank: in a collective that waited for the rank which arrived last."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from zonestore.analysis.critical.latencies import MOMENT_NS
from zonestore.analysis.ranks.calls import Request
from zonestore.analysis.ranks.job import Job
from zonestore.analysis.ranks.matching import Matching
from zonestore.analysis.ranks.members import members
from zonestore.model.communication import SYMMETRIC
from zonestore.native.arrays import Ints, Mask, unique
from zonestore.query.dataset import Dataset
from zonestore.query.hosts import chosen_contexts
from zonestore.query.query import Query
from zonestore.query.selection import Selection

# These filters keep the path to some ranks.
OF_RANK = ("rank", "host", "source")
# A receive that states no peer may have waited for a send that began in its last tenth, and at most this long ago.
_PARTS_OF_RECEIVE, _LONGEST_MESSAGE_NS = 10, 1_000_000


class Crossings(NamedTuple):
    """A call that could go on at `resumed_ns`, and the call of another rank that then began, at `arrived_ns`.

    The two times are equal where the ranks' clocks agree.
    """

    part: Ints
    id: Ints
    resumed_ns: Ints
    other_part: Ints
    other_id: Ints
    arrived_ns: Ints

    def take(self, rows: Ints | Mask) -> Self:
        return type(self)(*(column[rows] for column in self))


def crossings(dataset: Dataset, query: Query) -> Crossings:
    selection = Selection(tuple(test for test in query.selection.conditions if test.column in OF_RANK))
    parts = sorted({part for part, _ in chosen_contexts(dataset, selection)})
    is_alone = len(parts) < 2 and all(len(unique(dataset.parts[part].shared(members))) < 2 for part in parts)
    job = Job(()) if is_alone else Job.read(dataset, Request(replace(query, selection=selection)), parts)
    if len(job.members) < 2:
        return Crossings(*np.zeros((len(Crossings._fields), 0), np.int64))
    matching, starts_ns = Matching(job, np.ones(len(job), bool)), job.end_ns - job.duration_ns
    # All ranks end together, so the last to arrive has the shortest call. That holds on any clocks.
    order, last = np.argsort(-job.duration_ns, kind="stable"), np.empty(len(job), np.int64)
    last[matching.collective[order]] = order
    last = np.where(matching.present > 1, last[matching.collective], _only_senders(job, starts_ns))
    transfer_ns, arrived_ns = job.duration_ns[last], starts_ns[last]
    is_during = (starts_ns < arrived_ns) & (arrived_ns < job.end_ns)
    clocks_agree = is_during & (np.abs(job.end_ns - job.end_ns[last]) <= np.maximum(transfer_ns // 2, MOMENT_NS))
    # A send or a broadcast may be over before the other side begins, so there only the clocks can show a wait.
    end_together = _are(job, SYMMETRIC)
    resumed_ns = np.where(end_together & ~clocks_agree, job.end_ns - transfer_ns, arrived_ns)
    waited = np.where(end_together, transfer_ns < job.duration_ns, is_during) & (transfer_ns > 0) & job.chosen[last]
    parts_of = np.array([member.part for member in job.members])[job.member]
    ids = np.concatenate([member.calls["id"] for member in job.members])
    return Crossings(parts_of, ids, resumed_ns, parts_of[last], ids[last], arrived_ns).take(waited)


def _only_senders(job: Job, starts_ns: Ints) -> Ints:
    """For each receive, the send that began just before its end, if there is exactly one; else the call itself."""
    sends = np.flatnonzero(_are(job, ("send", "sendrecv")))
    sends = sends[np.argsort(starts_ns[sends], kind="stable")]
    reach_ns = np.minimum(job.duration_ns // _PARTS_OF_RECEIVE, _LONGEST_MESSAGE_NS)
    firsts, ends = (starts_ns[sends].searchsorted(job.end_ns - back_ns) for back_ns in (reach_ns, 0))
    senders = np.append(sends, 0)[firsts]
    is_sure = _are(job, ("recv", "sendrecv")) & (ends - firsts == 1) & (job.member[senders] != job.member)
    return np.where(is_sure, senders, np.arange(len(job)))


def _are(job: Job, collectives: Collection[str]) -> Mask:
    return np.array([sort.collective in collectives for sort in job.sorts], bool)[job.sort]
