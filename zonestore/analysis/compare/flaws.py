"""Why some runs cannot be compared at all: one is cut short, hangs, or lacks a part that the other side has."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from zonestore.analysis.compare.evidence import Evidence
from zonestore.analysis.compare.figures import Figures
from zonestore.analysis.compare.policy import DOUBLE, LONG_SILENCE_NS, MISSING
from zonestore.analysis.compare.rows import Rows
from zonestore.analysis.compare.runs import Run
from zonestore.analysis.compare.tallies import COUNT
from zonestore.analysis.summaries import summary
from zonestore.model.conventions import matching
from zonestore.model.times import LATEST, NO_START, OPEN
from zonestore.model.warnings import Problem
from zonestore.model.zone_event import KINDS
from zonestore.native.arrays import to_numpy, unique
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.scan import Scan

_NOT_WHOLE = {
    Problem.TRUNCATED.code: "is cut short",
    Problem.FRAMING_DAMAGED.code: "is cut short by damage",
    Problem.BAD_INPUT.code: "was skipped",
}
_KERNEL_LAUNCH = r"^(?:cu|cuda|hip)\w*Launch(?:Cooperative)?Kernel"
_MOST_CHARACTERS = 200


class Reason(NamedTuple):
    """Why a gate can neither pass nor fail. A page must not name the input, so that stands apart."""

    before: str
    input: str = ""
    after: str = ""

    def __str__(self) -> str:
        return "".join(self)

    @property
    def unnamed(self) -> str:
        return f"{self.before}{self.input and 'an input'}{self.after}"


def flaws(rows: Rows) -> Iterator[Reason]:
    """The gravest first."""
    evidence, figures = rows.evidence, rows.measured
    for warning in (warning for run in evidence.runs for warning in run.dataset.warnings):
        if warning.code in _NOT_WHOLE:
            yield Reason(
                "", warning.source, f" {_NOT_WHOLE[warning.code]}, so the figures are not those of a whole run"
            )
    worked = (figures.calls > 0) & figures.sorts.work
    for run, names in zip(evidence.runs, worked, strict=True):
        if not names.any():
            passing = " that pass the filters" if run.selection else ""
            yield Reason("nothing was compared: ", run.dataset.name, f" has no complete zones of work{passing}")
    yield from _hangs(evidence)
    if not figures.sides.on_both(worked).any():
        what = "name" if evidence.is_by_name else "group"
        yield Reason(f"nothing was compared: the base and the candidate have no {what} of work in common")
    for kind in KINDS:
        has_kind = worked[:, figures.of_kind(kind)].any(axis=1)
        for at in np.flatnonzero(~has_kind & has_kind.any()):
            yield Reason("", evidence.runs[at].dataset.name, f" has no {kind.upper()} work at all. Was it recorded?")
    yield from _missing_ranks(evidence)
    yield from _missing_kernels(rows)
    counts = [steps.counts for steps in evidence.lengths.steps]
    uneven = [bool(own) and min(own) + 1 < (1 - MISSING) * max(own) for own in counts]
    for at in np.flatnonzero(np.array(uneven) & (not uneven[0])):
        steps = f" hangs or was ended early: one process has {min(counts[at]):,} steps, and another {max(counts[at]):,}"
        yield Reason("", evidence.runs[at].dataset.name, steps)


def lasts_too_long(evidence: Evidence, figures: Figures) -> bool:
    """Whether the candidate takes far longer than its work explains, as one does that hangs outside any zone."""
    if not all(run.is_whole_program and not run.selection.windowed for run in evidence.runs):
        return False
    spans = np.array([max(run.dataset.each(_span_ns)) for run in evidence.runs], float)
    scale = evidence.lengths.units if evidence.lengths.per else np.ones(len(spans))
    growth = 1.0
    for kind in KINDS:
        work = figures.self_ns[:, figures.of_kind(kind) & figures.sorts.work].sum(axis=1) * scale
        before, after = figures.sides.means(work)
        growth = max(growth, float(after / before) if before else 1)
    explained = spans[figures.sides.base].max() * growth
    return bool(spans[figures.sides.candidate].min() >= max(DOUBLE * explained, explained + LONG_SILENCE_NS))


def _span_ns(part: Part) -> int:
    """Of the longest recording."""
    recordings, starts, ends = (part.store.array("groups", name) for name in ("recording", "start_ns", "end_ns"))
    ends = np.where(ends == LATEST, part.store.array("groups", "last_issue_ns"), ends)
    known = (starts < LATEST) & (ends < LATEST)
    owns = (known & (recordings == number) for number in unique(recordings[known]))
    return max((int(ends[own].max()) - int(starts[own].min()) for own in owns), default=0)


def _missing_ranks(evidence: Evidence) -> Iterator[Reason]:
    """Runs of different ranks are compared on purpose. A run with only some of the base's has lost the others."""
    cells = evidence.by_rank
    places = 2 * to_numpy(cells.keys["rank"], -1) + to_numpy(evidence.labels["gpu"])[cells.owners]
    of_runs = [set(places[(counts > 0) & (places >= 0)].tolist()) for counts in cells[COUNT]]
    for run, own in zip(evidence.runs, of_runs, strict=True):
        if own and own < of_runs[0] and run.selection == evidence.runs[0].selection:
            rank, on_gpu = divmod(min(of_runs[0] - own), 2)
            what = f"{KINDS[on_gpu].upper()} work on " if 2 * rank + 1 - on_gpu in own else ""
            yield Reason("", run.dataset.name, f" has no {what}rank {rank}, which the base has. Was it recorded?")


def _missing_kernels(rows: Rows) -> Iterator[Reason]:
    evidence, figures = rows.evidence, rows.measured
    if evidence.is_by_name and evidence.runs[0].is_whole_program:
        kernels = figures.calls[:, figures.sorts.on_gpu & figures.sorts.work & ~figures.sorts.transfers].sum(axis=1)
        launching = matching(rows.keys, "name", _KERNEL_LAUNCH) & ~figures.sorts.on_gpu
        launches = figures.calls[:, launching].sum(axis=1)
        recorded = np.minimum(kernels / launches.clip(1), 1) + (launches == 0) * (kernels == 0)
        for run in np.flatnonzero(recorded < (1 - MISSING) * recorded[0]):
            counts = f" has {kernels[run]:,.0f} kernels for {launches[run]:,.0f} launches. Were all recorded?"
            yield Reason("", evidence.runs[run].dataset.name, counts)


class _Unfinished(NamedTuple):
    name: str
    # Until the recording's last sign of life.
    open_ns: int
    is_long: bool


def _hangs(evidence: Evidence) -> Iterator[Reason]:
    """A capture that is stopped leaves zones open too, but not for long, or in the base as well."""
    base, steps = evidence.runs[0], [min(own.counts, default=0) for own in evidence.lengths.steps]
    for at in range(len(evidence.runs))[evidence.sides.candidate]:
        run = evidence.runs[at]
        if not (unfinished := _unfinished(run)):
            continue
        usual = _unfinished(base)
        before, after = (_finished(own, tuple({zone.name for zone in (*unfinished, *usual)})) for own in (base, run))
        was_stopped = any(zone.name in before and not zone.is_long for zone in usual)
        for name, open_ns, is_long in sorted(unfinished, key=lambda zone: -zone.open_ns):
            (calls, longest_ns), own_calls = before.get(name, (0, 0)), after.get(name, (0, 0))[0]
            stays_open = any(zone.name == name and (zone.is_long or not calls) for zone in usual)
            ends_early = own_calls < (1 - MISSING) * calls or steps[at] < (1 - MISSING) * steps[0]
            if not stays_open and ((is_long and open_ns > DOUBLE * longest_ns) or (ends_early and not was_stopped)):
                yield Reason(
                    "", run.dataset.name, f" hangs or was ended early: {name[:_MOST_CHARACTERS]} never returns"
                )


def _unfinished(run: Run) -> list[_Unfinished]:
    return [zone for found in run.dataset.each(_unfinished_of, Query.of(*run)) for zone in found]


def _unfinished_of(part: Part, query: Query) -> list[_Unfinished]:
    """For each path, the zone that was open longest."""
    store = part.store
    unended = store.array("paths", "ending") == OPEN
    if part.blocks.is_flat or not unended.any():
        return []
    scan, starts = Scan(part, query), np.full(len(unended), LATEST)
    scan.paths &= unended & part.path_counted
    ends = store.array("groups", "end_ns").copy()
    for group in np.flatnonzero(ends == LATEST).tolist():
        block = part.blocks[group]
        ends[group] = block.reach_ns
        rows = scan.rows_in(block)
        times = rows.pick(block.start_ns)
        np.minimum.at(starts, rows.paths[times != NO_START], times[times != NO_START])
    paths, found = np.flatnonzero(starts < LATEST), []
    recordings = to_numpy(part.contexts["recording"])[part.path_contexts[paths]]
    for recording in set(recordings.tolist()):
        groups, own = store.array("groups", "recording") == recording, paths[recordings == recording]
        frame_ends = store.array("frames", "end_ns")[store.array("frames", "recording") == recording]
        end = min(int(frame_ends.max(initial=ends[groups].max())), scan.window(recording).until_ns)
        long_ns = min(MISSING * (end - int(store.array("groups", "start_ns")[groups].min())), LONG_SILENCE_NS)
        for name, start in zip(part.path_column("stem").take(own).to_pylist(), starts[own].tolist(), strict=True):
            found.append(_Unfinished(name, end - start, end - start >= long_ns))
    return found


def _finished(run: Run, names: tuple[str, ...]) -> dict[str, tuple[int, int]]:
    """The count and the longest duration of each name's complete zones."""
    query = Query.of(*run).having("stem", "in", names)
    keys, figures = summary(run.dataset, query, query.schema_of(["stem"]))
    counts, longest = figures["count"].to_pylist(), figures["max_ns"].to_pylist()
    return dict(zip(keys["stem"].to_pylist(), zip(counts, longest, strict=True), strict=True))
