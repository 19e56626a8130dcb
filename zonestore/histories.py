"""`zonestore.history`, and the `History` that it gives."""

import os
from collections.abc import Generator, Iterable
from contextlib import closing
from functools import cached_property
from typing import TYPE_CHECKING, Unpack

import polars as pl
import pyarrow as pa

from zonestore import trace
from zonestore.analysis import history as analysis
from zonestore.analysis.compare import Run
from zonestore.inputs.files import PathLike
from zonestore.inputs.opening import each_run
from zonestore.model.errors import QueryError
from zonestore.query.filters import Filters, select
from zonestore.query.selection import Selection, listed
from zonestore.render.history import headline
from zonestore.runtime.dataframes import data_frame
from zonestore.trace import Trace

if TYPE_CHECKING:
    from zonestore.picture import Picture


def history(
    runs: PathLike | Iterable[PathLike] | Iterable[Trace],
    *,
    threshold: float = analysis.DEFAULT_THRESHOLD,
    group_names: bool = True,
    **filters: Unpack[Filters],
) -> "History":
    """Gives each name's time over many runs, and finds the runs in which it became slower or faster.

    Args:
        runs: A file or a folder for each run, a pattern, or one folder of runs. They are taken in the natural order of
            their paths. Open traces are taken in the order given.
        threshold: The smallest change to report, as a fraction of a name's self time.
        group_names: Match names that differ only in a counter or an address.
    """
    with closing(_runs(runs, select(**filters))) as opened:
        return History(analysis.history(opened, threshold, group_names=group_names))


def _runs(runs: object, selection: Selection) -> Generator[tuple[str, Run], None, None]:
    given = listed(runs)
    if all(isinstance(run, Trace) for run in given):
        yield from ((run._dataset.name, Run(run._dataset, run._selection & selection)) for run in given)
    elif all(isinstance(run, str | os.PathLike) for run in given):
        yield from (
            (name, Run(own, selection)) for name, own in each_run(given, lambda name: trace.open(name)._dataset)
        )
    else:
        raise QueryError("the runs must be all paths, or all results of zonestore.open")


class History:
    """What `zonestore.history` found."""

    def __init__(self, found: analysis.History) -> None:
        self._found = found

    def __repr__(self) -> str:
        return f"<zonestore.History: {headline(self._found)}>"

    @cached_property
    def rows(self) -> pl.DataFrame:
        """A row for each kind and name, largest change first, with the lists `runs` and `changes`."""
        return data_frame(pa.concat_tables(self._found.tables()))

    @cached_property
    def changes(self) -> pl.DataFrame:
        """A row for each change: the name, the `source` of the first run after the change, and the `ratio`."""
        changed = self.rows.drop("runs").filter(pl.col("changes").list.len() > 0)
        return changed.explode("changes").unnest("changes")

    def report(self) -> "Picture":
        """The page that `zonestore history -o` writes."""
        from zonestore.picture import of_history

        return of_history(self._found)
