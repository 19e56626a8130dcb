"""Estimates the offsets between clocks from collectives, which end together on all ranks of a group."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from zonestore.analysis.ranks.calls import Member, Request
from zonestore.analysis.ranks.clocks import Clock
from zonestore.analysis.ranks.job import Job
from zonestore.analysis.ranks.matching import Link, Matching
from zonestore.analysis.ranks.pairing import by_order
from zonestore.analysis.ranks.waits import find_named
from zonestore.model.errors import QueryError
from zonestore.query.dataset import Dataset
from zonestore.query.query import Query
from zonestore.query.selection import Selection
from zonestore.runtime.notes import note

# Hosts are aligned whenever a job is opened, so that takes only this many calls of each sort.
_CALLS_FOR_HOSTS = 512


class _Place(NamedTuple):
    """Where a clock stands against the first of those that it is linked with."""

    first: Hashable
    ahead_ns: int
    # The last link that leads to it.
    link: Link | None


def align_hosts(dataset: Dataset, clocks: Sequence[Clock]) -> None:
    """Sets hosts against each other by the collectives that are known to span them. A host moves as a whole."""
    of_host = defaultdict[Hashable, list[Clock]](list)
    for clock in clocks:
        if clock.host is not None:
            of_host[clock.host].append(clock)
    if len(of_host) < 2:
        return
    request = Request(Query.of(dataset, Selection()), most_calls=_CALLS_FOR_HOSTS)
    # The lowest ranks of all hosts are mostly in one group, which spares reading the others.
    firsts = {min(own, key=Clock.order).part for own in of_host.values()}
    members: list[Member] = []
    for parts in (firsts, {clock.part for own in of_host.values() for clock in own} - firsts):
        members += Job.read(dataset, request, sorted(parts)).members
        job = Job(member for member in members if member.host in of_host)
        links = [link for link in Matching(job, np.ones(len(job), bool)).links if link.is_certain]
        places = _places(job, links, lambda member: member.host)
        are_all_linked = len(places) == len(of_host) and len({place.first for place in places.values()}) == 1
        if are_all_linked or not (links or any(sort.has_group for sort in job.sorts)):
            break
    for host, place in places.items():
        for clock in of_host[host]:
            _move(clock, place, of_host[place.first])
    moved = {
        host: clock
        for host in places
        for clock in reversed(of_host[host])
        if clock.offset_ns and clock.by_hand_ns is None
    }
    if own := list(moved.values()):
        most = max(own, key=lambda clock: (abs(clock.offset_ns), clock.host))
        note(
            f"set the clocks of {len(moved):,} of {len(of_host):,} hosts by the collectives that span them, "
            f"{most.host} by {most.offset_ns:+,} ns; {_remaining_error(own)}"
        )


def align_on(dataset: Dataset, clocks: Sequence[Clock], name: str) -> None:
    """Sets each recording against the lowest rank that it shares a group with, directly or through others."""
    job = Job.read(dataset, Request(Query.of(dataset, Selection()), find_named(dataset, name), usual=False))
    of_recording: dict[Hashable, Clock] = {(clock.part, clock.recording): clock for clock in clocks}

    def recording(member: Member) -> tuple[int, int]:
        return member.part, member.recording

    if len(set(map(recording, job.members))) < 2:
        raise QueryError(f"{dataset.name}: only one recording has {name!r}, so there is no other clock to align by it")
    links = Matching(job, np.ones(len(job), bool)).links
    linked = {recording(job.members[end]) for link in links for end in link[:2]}
    # Another profiler may give the zone a longer name or another stream, or have recorded the same rank.
    for number, member in enumerate(job.members[1:], 1):
        if recording(member) not in linked and not _have_other_groups(job.members[0], member):
            rows = (np.arange(*job.bounds[one : one + 2]) for one in (0, number))
            links += [Link.of(pairs, is_certain=False) for pairs in [by_order(job, *rows, across_steps=True)] if pairs]
    places = _places(job, links, recording)
    for key, place in places.items():
        _move(of_recording[key], place, [of_recording[place.first]])
    firsts = [of_recording[key] for key, place in places.items() if place.first == key]
    if moved := [one for one in clocks if one.aligned_by == "zones" and one not in firsts and one.by_hand_ns is None]:
        target = (
            f"the clock of {firsts[0].name}" if len(firsts) == 1 else f"the first of {len(firsts):,} separate groups"
        )
        note(f"aligned {len(moved):,} to {target} on {name!r}; {_remaining_error(moved)}")
    if left := [clock for clock in clocks if clock.aligned_by != "zones" and clock.by_hand_ns is None]:
        more = f" and {len(left) - 1:,} more" if len(left) > 1 else ""
        note(f"{left[0].name}{more}: not aligned on {name!r}, as no such zone matches one of another recording")


def _have_other_groups(first: Member, second: Member) -> bool:
    groups = [{(sort.group, sort.ranks) for sort in member.sorts} - {(None, None)} for member in (first, second)]
    return all(groups) and groups[0].isdisjoint(groups[1])


def _places(job: Job, links: Iterable[Link], clock_of: Callable[[Member], Hashable]) -> dict[Hashable, _Place]:
    """For each clock that is linked with another. Where several links would do, the most exact counts."""
    clocks = list(map(clock_of, job.members))
    together: dict[Hashable, list[Hashable]] = {clock: [clock] for clock in clocks}
    neighbours = defaultdict(list)
    for link in sorted(links, key=lambda link: (link.matches == 1, link.error_ns)):
        first, second = clocks[link.first], clocks[link.second]
        if together[first] is not together[second]:
            fewer, more = sorted((together[first], together[second]), key=len)
            more += fewer
            together |= dict.fromkeys(fewer, more)
            neighbours[first].append((second, link.ahead_ns, link))
            neighbours[second].append((first, -link.ahead_ns, link))
    places: dict[Hashable, _Place] = {}
    for first in (clock for clock in clocks if clock in neighbours and clock not in places):
        places[first], reached = _Place(first, 0, None), [first]
        for clock in reached:
            for other, ahead_ns, link in neighbours[clock]:
                if other not in places:
                    places[other] = _Place(first, places[clock].ahead_ns + ahead_ns, link)
                    reached.append(other)
        places[first] = _Place(first, 0, neighbours[first][0][2]._replace(error_ns=0, max_error_ns=0))
    return places


def _move(clock: Clock, place: _Place, firsts: Sequence[Clock]) -> None:
    """`firsts` are the recordings on the clock that it is set against. If that was moved by hand, it follows."""
    assert place.link
    by_hand_ns = {first.by_hand_ns or 0 for first in firsts}
    clock.offset_ns = (by_hand_ns.pop() if len(by_hand_ns) == 1 else 0) - place.ahead_ns
    clock.aligned_by, clock.set_against = "zones", place.first
    clock.matches, clock.error_ns, clock.max_error_ns = place.link.matches, place.link.error_ns, place.link.max_error_ns


def _remaining_error(clocks: Sequence[Clock]) -> str:
    if all(clock.matches == 1 for clock in clocks):
        return "one zone on each gives no measure of the remaining error"
    typical = max(clock.error_ns or 0 for clock in clocks)
    worst = max(clocks, key=lambda clock: (clock.max_error_ns or 0, clock.name))
    return f"the remaining error is typically {typical:,} ns, and at most {worst.max_error_ns:,} ns ({worst.name})"
