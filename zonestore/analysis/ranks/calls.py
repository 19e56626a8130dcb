"""Each rank's calls to other ranks: its collectives, sends and receives. Only a few numbers a call leave a part."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from zonestore.analysis.ranks.descriptions import Descriptions
from zonestore.analysis.ranks.members import members
from zonestore.analysis.ranks.own_time import OwnTime, own_times
from zonestore.analysis.ranks.waits import Named, Waits
from zonestore.model.communication import POINT_TO_POINT
from zonestore.model.times import LATEST
from zonestore.native.arrays import Mask, group_rows, places, split_by, to_numpy
from zonestore.query.frames import FrameSet, frame_of, frame_set
from zonestore.query.launches import Launches
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.rows import Rows
from zonestore.query.scan import Scan
from zonestore.runtime.text import ranges_text

NO_STEP = -1
UNKNOWN = -1
# Ids are within the part, and times on the trace's clock.
CALL = np.dtype(
    [("sort", "i4"), ("chosen", "?"), *((name, "i8") for name in ("id", "step", "start_ns", "duration_ns", "bytes"))]
)
_SORT = ("name", "collective", "group", "ranks", "size", "peer", "stream", "is_named")


class Sort(NamedTuple):
    """What many calls of a rank have in common."""

    name: str
    # One of `model.communication`.
    collective: str | None
    # The group's name, its ranks as text, and their number, where the file states them.
    group: str | None
    ranks: str | None
    size: int | None
    # The other end of a send or a receive.
    peer: int | None
    # The lane of a GPU's call.
    stream: int | None
    is_named: bool
    # The ranks that a message goes from and to.
    route: tuple[int, int] | None = None

    @property
    def has_group(self) -> bool:
        return self.group is not None or self.ranks is not None

    @property
    def is_point_to_point(self) -> bool:
        return self.collective in POINT_TO_POINT and not self.is_named

    @property
    def is_alone(self) -> bool:
        return self.size == 1


@dataclass(frozen=True)
class Request:
    """What to read of each rank."""

    # It marks the calls that are `chosen`. All are read, or those at its edge would lose their counterparts.
    query: Query
    named: Named | None = None
    # Whether the usual collectives, sends and receives are read too.
    usual: bool = True
    own_time: bool = False
    # Of each sort.
    most_calls: int = LATEST


@dataclass(frozen=True)
class Member:
    """One rank in one recording. Without ranks, a process with the GPUs that it launches work on."""

    part: int
    context: int
    recording: int
    name: str
    rank: int | None
    host: str | None
    world_size: int | None
    # The ranks of the groups that it belongs to, by name.
    groups: dict[str, list[int]]
    sorts: list[Sort]
    # In the order of their launch.
    calls: np.ndarray
    # On the trace's clock.
    steps: FrameSet
    start_ns: int
    # Whether its recording ends within a collective.
    is_stuck: bool = False
    own_time: OwnTime | None = None

    @property
    def who(self) -> int | str:
        """The same in all files that one rank has left."""
        return self.name if self.rank is None else self.rank


def read_members(part: Part, request: Request) -> list[Member]:
    """Those that have a call."""
    owners, table = members(part), _read_calls(part, request)
    if table is None:
        return []
    paths = to_numpy(table["path"])
    # All ranks launch in the same order, but kernels on different streams may start in another.
    order = np.lexsort((to_numpy(table["start_ns"]), to_numpy(table["issued_ns"])))
    of_call = owners[part.path_contexts[paths]]
    found = [
        _member(part, int(of_call[rows[0]]), table.take(rows), request) for rows in split_by(of_call[order], order)
    ]
    if not request.own_time:
        return found
    scan = Scan(part, request.query)
    is_call, is_passing = (np.zeros(len(part.path_timed), bool) for _ in range(2))
    is_call[paths] = True
    is_passing[paths[np.isin(table["collective"], list(POINT_TO_POINT))]] = True
    launchers = to_numpy(table["launcher"])[is_passing[paths]]
    is_passing[launchers[launchers >= 0]] = True
    ranks = [(one.context, one.calls, one.steps, any(sort.is_point_to_point for sort in one.sorts)) for one in found]
    times = own_times(scan, owners, ranks, is_call, is_passing)
    stuck = set(owners[part.path_contexts[part.shared(Waits).unfinished()]].tolist())
    return [
        replace(member, own_time=own, is_stuck=member.context in stuck)
        for member, own in zip(found, times, strict=True)
    ]


def _read_calls(part: Part, request: Request) -> pa.Table | None:
    waits, descriptions, chosen = part.shared(Waits), Descriptions(part), Scan(part, request.query)
    named = request.named.paths(part) if request.named else np.zeros_like(waits.kernels)
    whole = Scan.whole(part)

    def read(rows: Rows) -> pa.Table:
        block, paths, on_gpu = rows.block, rows.paths, rows.on_gpu
        lanes = part.store.array("paths", "lane_id")[paths]
        columns = {
            "id": rows.ids,
            "path": paths,
            "launcher": rows.pick(part.shared(Launches).own(block).path) if on_gpu else np.full(len(rows), -1, "i4"),
            "name": part.path_column("stem").take(paths),
            "stream": pa.array(lanes, mask=np.full(len(rows), not on_gpu)),
            "is_named": named[paths],
            "chosen": chosen.takes(rows),
            # A kernel belongs to the step that launched it, however late it runs.
            "step": to_numpy(
                frame_of(part, block.recording, rows.issued_ns, request.query.selection.frame_set), NO_STEP
            ),
            "issued_ns": rows.issued_ns,
            "start_ns": rows.starts_ns,
            "duration_ns": rows.durations_ns,
        }
        stated = descriptions.of(rows)
        return pa.table(columns | dict(zip(stated.column_names, stated.columns, strict=True)))

    def on(paths: Mask) -> Iterator[pa.Table]:
        return whole.only(paths).map(read, ["frame"])

    tables = list(on(part.path_on_gpu & (named | waits.kernels if request.usual else named)))
    launchers = np.concatenate([np.zeros(0, np.int32), *(to_numpy(table["launcher"]) for table in tables)])
    tables += on(~part.path_on_gpu & (named | waits.cpu_calls(launchers) if request.usual else named))
    return pa.concat_tables(tables) if tables else None


def _member(part: Part, context: int, table: pa.Table, request: Request) -> Member:
    facts = part.contexts.slice(context, 1).to_pylist()[0]
    groups = _groups(facts["process_groups"])
    of_call, examples = group_rows(table.select(_SORT))
    sorts = [Sort(**row) for row in table.select(_SORT).take(examples).to_pylist()]
    sorts = [_with_route(_with_group(sort, groups, facts["world_size"]), facts["rank"]) for sort in sorts]
    calls = np.zeros(len(table), CALL)
    for name in ("chosen", "id", "step", "start_ns", "duration_ns", "bytes"):
        calls[name] = to_numpy(table[name])
    # An all-gather's size is that of its output, which has every rank's input.
    whole_input = np.array([sort.collective not in ("allgather", "gather", "scatter") for sort in sorts])[of_call]
    calls["bytes"] = np.where((calls["bytes"] < 0) & whole_input, to_numpy(table["input_bytes"]), calls["bytes"])
    calls["sort"] = of_call
    steps = frame_set(part, facts["recording"], request.query.selection.frame_set)
    recordings = part.store.array("groups", "recording")
    return Member(
        part=part.placement.number,
        context=context,
        **{name: facts[name] for name in ("recording", "name", "rank", "host", "world_size")},
        groups=groups,
        sorts=sorts,
        calls=calls[places(of_call) < request.most_calls],
        steps=steps.shifted(part.shift_ns(facts["recording"])),
        start_ns=int(part.group_spans_ns[0][recordings == facts["recording"]].min()),
    )


def _groups(text: str | None) -> dict[str, list[int]]:
    # A file can hold any text.
    with suppress(ValueError, TypeError, AttributeError, RecursionError, OverflowError):
        return {name: sorted(map(int, ranks)) for name, ranks in json.loads(text or "{}").items()}
    return {}


def _with_group(sort: Sort, groups: dict[str, list[int]], world_size: int | None) -> Sort:
    """A rank that has only one group makes all its collectives there."""
    if not sort.has_group and len(groups) == 1 and not sort.is_point_to_point:
        sort = sort._replace(group=next(iter(groups)), size=world_size)
    if ranks := groups.get(sort.group or ""):
        # The arguments leave out the middle of a long list.
        sort = sort._replace(ranks=ranges_text(ranks), size=len(ranks))
    return sort


def _with_route(sort: Sort, rank: int | None) -> Sort:
    """Some versions of PyTorch number the peer within its group, so the other rank of a pair counts first."""
    if rank is None or sort.collective not in ("send", "recv") or sort.is_named:
        return sort
    ends = {int(number) for number in re.findall(r"\d{1,9}", sort.ranks or "")} if sort.size == 2 else set()
    peer = (ends - {rank}).pop() if rank in ends and len(ends) == 2 else sort.peer
    return sort if peer is None else sort._replace(route=(rank, peer) if sort.collective == "send" else (peer, rank))
