"""`zonestore.compare`, and the `Comparison` that it gives."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import asdict
from functools import cached_property, partial
from typing import TYPE_CHECKING, Unpack, get_type_hints

import polars as pl

from zonestore import trace
from zonestore.analysis import compare as analysis
from zonestore.analysis.compare.policy import DEFAULT_MIN_SHARE, DEFAULT_THRESHOLD, GATES
from zonestore.inputs.files import PathLike
from zonestore.inputs.finding import is_table
from zonestore.query.filters import Filters, select
from zonestore.query.selection import Selection, listed
from zonestore.render.compare import headline, markdown_lines
from zonestore.runtime.dataframes import data_frame
from zonestore.trace import Trace

if TYPE_CHECKING:
    from zonestore.picture import Picture

# What `zonestore.open` takes, or what it gives.
Input = Trace | PathLike | Iterable[PathLike]
_Sides = tuple[list[analysis.Run], list[analysis.Run]]


def compare(
    base: Input,
    candidate: Input,
    *,
    also_base: Input | Iterable[Input] = (),
    also_candidate: Input | Iterable[Input] = (),
    by: str | Sequence[str] = "name",
    per: str | None = None,
    threshold: float = DEFAULT_THRESHOLD,
    min_share: float = DEFAULT_MIN_SHARE,
    group_names: bool = True,
    same_inputs: bool = False,
    gate_on: str | Iterable[str] = GATES,
    **filters: Unpack[Filters],
) -> "Comparison":
    """Says what got slower, allowing for noise. The filters apply to both sides; use `Trace.filter` for just one.

    Args:
        base: One run of the old program: a `Trace`, or anything that `zonestore.open` takes.
        candidate: One run of the new program.
        also_base: More runs of the old program. The differences between them show how much noise there is.
        also_candidate: More runs of the new program.
        by: Group by these columns, as in `Trace.stats`, and compare the groups in place of names.
        per: Divide each run's figures by how often this zone ran, in place of its number of steps.
        threshold: The smallest change to report, as a fraction of a name's self time.
        min_share: The smallest change to report, as a fraction of the self time of all CPU or all GPU work.
        group_names: Match names that differ only in a counter or an address.
        same_inputs: Both sides were given the same inputs, so different tensor sizes count as a change in the code.
        gate_on: The checks that can report a regression: any of `time`, `waits`, `frames` and `memory`.
    """
    thresholds, selection = analysis.Thresholds(threshold, min_share), select(**filters)
    sides = partial(_opened, _runs(base, also_base), _runs(candidate, also_candidate), selection)
    with sides() as runs:
        result = analysis.compare(
            *runs, thresholds, by=by, per=per, group_names=group_names, same_inputs=same_inputs, gate_on=gate_on
        )
    return Comparison(result, sides, group_names)


def _runs(first: Input, more: Input | Iterable[Input]) -> list[Input]:
    """The runs of a side, in a form that can be opened twice."""
    runs = [first, *([more] if is_table(more) else listed(more))]
    return [list(run) if isinstance(run, Iterator) else run for run in runs]


@contextmanager
def _opened(base: list[Input], candidate: list[Input], selection: Selection) -> Iterator[_Sides]:
    with ExitStack() as opened:

        def run(given: Input) -> analysis.Run:
            one = given if isinstance(given, Trace) else opened.enter_context(trace.open(given))
            return analysis.Run(one._dataset, one._selection & selection)

        yield [*map(run, base)], [*map(run, candidate)]


class Comparison:
    """The verdicts of `zonestore.compare`. A gate passes if it is neither `regressed` nor `inconclusive`."""

    def __init__(
        self, result: analysis.Result, sides: Callable[[], AbstractContextManager[_Sides]], group_names: bool
    ) -> None:
        self._result = result
        self._sides = sides
        self._group_names = group_names

    def __repr__(self) -> str:
        return f"<zonestore.Comparison: {headline(self._result)}>"

    @property
    def regressed(self) -> bool:
        """Whether the gate fails: work or frames got slower, or synchronisations or peak memory grew."""
        return self._result.regressed

    @property
    def inconclusive(self) -> str | None:
        """Why a gate cannot decide: a run is incomplete, too little was compared, or another run is needed."""
        return None if self._result.inconclusive is None else str(self._result.inconclusive)

    @property
    def per(self) -> str | None:
        """What the figures are divided by: `step`, `frame` or a zone's name. None if they are for whole runs."""
        return self._result.per

    @property
    def compared(self) -> dict[str, float] | None:
        """Where the sides had different inputs, the share of each kind's time that could be compared."""
        return self._result.compared

    @cached_property
    def frames(self) -> pl.DataFrame:
        """One row with both sides' frame times and their `verdict`, or none if frames were not compared."""
        rows = [asdict(self._result.frames)] if self._result.frames else []
        return pl.DataFrame(rows, schema=get_type_hints(analysis.FrameChange))

    @cached_property
    def memory(self) -> pl.DataFrame:
        """A row for each memory pool that all runs have, with both sides' peaks and its `verdict`."""
        return pl.DataFrame(list(map(asdict, self._result.memory)), schema=get_type_hints(analysis.MemoryChange))

    @cached_property
    def rows(self) -> pl.DataFrame:
        """A row for each kind and name, worst regression first: `verdict`, `delta_ns` and both sides' figures."""
        return data_frame(self._result.rows)

    @cached_property
    def shifts(self) -> pl.DataFrame:
        """A row for each kind, with the `ratio` by which all of its work moved."""
        return pl.DataFrame(list(map(asdict, self._result.shifts)), schema=get_type_hints(analysis.Shift))

    def markdown(self, limit: int | None = 20) -> str:
        """A comment for a pull request, with at most `limit` changed names."""
        return "".join(f"{line}\n" for line in markdown_lines(self._result, limit))

    def report(self) -> "Picture":
        """The page that `zonestore compare -o` writes. Files are read again, and a `Trace` must still be open."""
        from zonestore.picture import of_comparison

        with self._sides() as runs:
            return of_comparison(*runs, self._result, group_names=self._group_names)
