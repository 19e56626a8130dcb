"""What changed between the runs of a base and those of a candidate. docs/gate.md explains the method."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from zonestore.analysis.compare import verdicts as words
from zonestore.analysis.compare.evidence import Evidence
from zonestore.analysis.compare.flaws import Reason, flaws, lasts_too_long
from zonestore.analysis.compare.frames import FrameChange, frame_change
from zonestore.analysis.compare.matching import matched
from zonestore.analysis.compare.memory import MemoryChange, memory_changes
from zonestore.analysis.compare.policy import GATES, LEAST_COMPARED, REPLACED, Thresholds, gates_of
from zonestore.analysis.compare.ranks import slower_ranks
from zonestore.analysis.compare.runs import Run
from zonestore.analysis.compare.table import key_titles, table_of
from zonestore.analysis.compare.tallies import plan_of
from zonestore.analysis.compare.verdicts import Shift
from zonestore.analysis.compare.workload import Inputs
from zonestore.model.zone_event import KINDS
from zonestore.native.arrays import Floats, Mask, sums_by

__all__ = ["FrameChange", "MemoryChange", "Result", "Run", "Shift", "Thresholds", "compare"]

_ANOTHER_RUN = "Give another run of each side, with --also-base and --also-candidate"


@dataclass(frozen=True)
class Result:
    # See `table_of`. `keys` are the columns that tell the rows apart.
    rows: pa.Table
    keys: list[str]
    layer: str
    # One for each kind that has timed work on both sides.
    shifts: list[Shift]
    frames: FrameChange | None
    memory: list[MemoryChange]
    # Where the sides had different inputs, the share of each kind's time that could be compared.
    compared: dict[str, float] | None
    regressed: bool
    inconclusive: Reason | None
    # The names of the runs.
    base: list[str]
    candidate: list[str]
    # What the figures are given for each of, and how many of those each run has.
    per: str | None
    units: Floats
    thresholds: Thresholds


def compare(
    base: Sequence[Run],
    candidate: Sequence[Run],
    thresholds: Thresholds,
    *,
    by: str | Sequence[str] = "name",
    per: str | None = None,
    group_names: bool = True,
    same_inputs: bool = False,
    gate_on: str | Iterable[str] = GATES,
) -> Result:
    base, candidate = ([run.on_its_layer() for run in side] for side in (base, candidate))
    gates, plan = gates_of(gate_on), plan_of(base[0], by, group_names=group_names)
    return _Comparison(Evidence(base, candidate, plan, per, same_inputs=same_inputs), thresholds, gates).result()


class _Comparison:
    def __init__(self, evidence: Evidence, thresholds: Thresholds, gates: Sequence[str]) -> None:
        self._evidence, self._thresholds, self._gates = evidence, thresholds, gates
        self._rows, renamed, substitutes = matched(evidence, thresholds)
        rows = self._rows
        self._measured, self._comparable = rows.measured, rows.comparable
        self._judgement = rows.judged(thresholds)
        self._compared: dict[str, float] | None = None
        self._mixed = rows.mixed
        if evidence.inputs is not Inputs.SAME:
            self._compared = rows.workload.compared(rows.mix, self._measured.sorts.work)
            self._mixed = rows.mixed | (sums_by(rows.workload.cells.owners, rows.mix.cells, len(rows)) > 0)
        self._ranks = slower_ranks(rows, self._mixed, thresholds)
        self._few_in_common = self._has_other_kernels(substitutes)

        verdicts, regressed = self._judgement.verdicts, self._judgement.regressed
        for row, ranks in self._ranks.items():
            if not regressed[row]:
                verdicts[row], regressed[row] = min(one.verdict for one in ranks), True
        regressed &= ~(substitutes & (verdicts != words.SLOWER)) & ~self._replacements() & ("time" in gates)
        verdicts[renamed & (verdicts == words.SAME)] = words.RENAMED
        verdicts[(verdicts == words.SAME) & self._changed_with_the_inputs()] = words.OTHER_INPUTS
        syncs = words.more_syncs(self._measured, evidence.lengths.steps_of(evidence.sides.candidate))
        verdicts[syncs] = np.where(self._measured.counts[0][syncs], words.MORE_CALLS, words.NEW)
        regressed |= syncs & ("waits" in gates)

    def result(self) -> Result:
        evidence, judgement = self._evidence, self._judgement
        table = table_of(self._rows, judgement, self._ranks)
        shifts, frames, memory = self._shifts(), self._frames(), self._memory()
        regressed = bool(judgement.regressed.any()) or any(one and one.regressed for one in (*shifts, frames, *memory))
        reason = next(flaws(self._rows), None)
        return Result(
            rows=table,
            keys=list(key_titles(evidence.plan.by)),
            layer=evidence.runs[0].dataset.layer,
            shifts=shifts,
            frames=frames,
            memory=memory,
            compared=self._compared,
            regressed=regressed,
            inconclusive=reason
            or (None if regressed else next(map(Reason, self._doubts(shifts, frames, memory)), None)),
            base=[run.dataset.name for run in evidence.runs[evidence.sides.base]],
            candidate=[run.dataset.name for run in evidence.runs[evidence.sides.candidate]],
            per=evidence.lengths.per,
            units=evidence.lengths.units,
            thresholds=self._thresholds,
        )

    def _replacements(self) -> Mask:
        """Where much of a kind is gone, as after `torch.compile`, the new names are judged by their sum."""
        figures, verdicts = self._comparable, self._judgement.verdicts
        found = np.zeros(len(verdicts), bool)
        for work in (figures.of_kind(kind) & figures.sorts.work & figures.sorts.has_times for kind in KINDS):
            before, after = np.array(figures.times_ns) * work
            freed, taken = before[verdicts == words.GONE].sum(), after[verdicts == words.NEW].sum()
            if freed >= REPLACED * before.sum() and self._thresholds.passed(freed, taken, before.sum()) <= 0:
                found |= work & (verdicts == words.NEW)
        return found

    def _changed_with_the_inputs(self) -> Mask:
        """The rows whose figures show a change that their comparable calls do not."""
        (before, after), (old, new) = self._measured.times_ns, self._comparable.times_ns
        as_much = Thresholds(self._thresholds.change, 0)
        differs = as_much.passed(after * old, before * new) | as_much.passed(*self._measured.counts)
        return self._mixed & ((differs != 0) | ~self._comparable.count.any(axis=0))

    def _has_other_kernels(self, substitutes: Mask) -> bool:
        """As on the GPUs of two vendors."""
        figures = self._measured
        times = figures.times_ns[1] * (figures.sorts.on_gpu & figures.sorts.work)
        known = times[figures.sides.on_both(figures.calls) | substitutes].sum()
        return bool(self._evidence.is_by_name and self._compared is None and known < LEAST_COMPARED * times.sum())

    def _shifts(self) -> list[Shift]:
        """With the times of all calls, also of those that could not be compared."""
        figures, shifts = self._measured, []
        for shift in self._judgement.shifts:
            work = figures.of_kind(shift.kind) & figures.sorts.work & figures.sorts.has_times
            before, after = (round(float(side[work].sum())) for side in figures.times_ns)
            regressed = shift.regressed and "time" in self._gates
            shifts.append(replace(shift, regressed=regressed, base_self_ns=before, candidate_self_ns=after))
        return shifts

    def _frames(self) -> FrameChange | None:
        """A frame holds all of a program, so a comparison of some of its zones says nothing of frames."""
        evidence = self._evidence
        if not evidence.runs[0].is_whole_program:
            return None
        same_inputs = self._compared is None and not self._rows.mixed.any()
        interference = max((shift.interference for shift in self._judgement.shifts), default=1)
        frames = frame_change(evidence.lengths, evidence.sides, self._thresholds, interference, same_inputs=same_inputs)
        is_stalled = "time" in self._gates and (self._judgement.verdicts == words.UNSURE).any()
        if frames and frames.verdict == "hitches" and is_stalled and frames.mean_ratio > 1 + self._thresholds.change:
            # The same few calls, seen again.
            frames = replace(frames, verdict="unsure", regressed=False)
        return frames and replace(frames, regressed=frames.regressed and "frames" in self._gates)

    def _memory(self) -> list[MemoryChange]:
        evidence = self._evidence
        if not evidence.runs[0].has_whole_pools:
            return []
        runs = evidence.runs, evidence.lengths, evidence.sides
        changes = memory_changes(*runs, self._thresholds, same_inputs=self._compared is None)
        return [replace(change, regressed=change.regressed and "memory" in self._gates) for change in changes]

    def _doubts(self, shifts: Sequence[Shift], frames: FrameChange | None, memory: list[MemoryChange]) -> Iterator[str]:
        """Why a gate that has found no regression cannot pass."""
        if not memory and "memory" in self._gates and self._gates != GATES:
            yield "no memory was compared: every run needs allocations in one pool, and no filter on its zones"
        if lasts_too_long(self._evidence, self._measured):
            yield f"the candidate lasts far longer than its work explains, and may hang. {_ANOTHER_RUN}"
        if "time" in self._gates:
            for kind, share in list((self._compared or {}).items())[-1:]:
                if share < LEAST_COMPARED:
                    yield (
                        f"the inputs differ so much that only {share:.0%} of the {kind.upper()} time could be compared."
                        " Give both sides the same inputs. If they already have them, add --same-inputs"
                    )
            if self._few_in_common:
                yield "the base and the candidate have few kernels in common. Compare their operators, with --by op"
            for shift in shifts:
                if shift.verdict == "unsure":
                    yield (
                        f"all {shift.kind.upper()} work takes {shift.ratio:.2f} times as long, which a busy machine may"
                        f" explain. {_ANOTHER_RUN}"
                    )
            if (self._judgement.verdicts == words.UNSURE).any():
                yield f"a few calls take far longer, which a busy machine may explain. {_ANOTHER_RUN}"
        if "frames" in self._gates and frames and frames.verdict == "unsure":
            yield f"the frames take longer, which a busy machine may explain. {_ANOTHER_RUN}"
