"""The tallies of several runs, lined up."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from zonestore.analysis.compare.tallies import Tally, figures_by
from zonestore.model.zone_event import ROLES, TEXT
from zonestore.native.arrays import Floats, Ints, Mask, contiguous, distinct_texts, group_rows, picked, to_numpy
from zonestore.query.naming import moved_functions, renamed

WORK = ROLES.index("work")


@dataclass(frozen=True)
class Cells:
    """A cell holds the zones of one label, or of one row, that agree in some further keys."""

    owners: Ints
    keys: dict[str, pa.Array]
    # By run and cell; and the sums by the figures of a `Tally`.
    sums: Ints
    squares: Floats
    shortest_ns: Floats

    def __getitem__(self, figure: int | slice) -> Ints:
        return self.sums[:, :, figure]

    def take(self, cells: Ints) -> Self:
        keys = {name: values.take(cells) for name, values in self.keys.items()}
        return type(self)(
            self.owners[cells], keys, self.sums[:, cells], self.squares[:, cells], self.shortest_ns[:, cells]
        )

    def regrouped(self, new_owners: Ints, keys: Sequence[str]) -> Self:
        """Takes the new owner of each present one, and the keys to keep."""
        owners = new_owners[self.owners]
        cells, firsts = group_rows([owners, *(self.keys[name] for name in keys)])
        kept = {name: self.keys[name].take(firsts) for name in keys}
        return type(self)(owners[firsts], kept, *self._added_up(cells, len(firsts)))

    def one_each(self, new_owners: Ints, count: int) -> Self:
        """A cell for each of so many new owners, in their order."""
        return type(self)(np.arange(count), {}, *self._added_up(new_owners[self.owners], count))

    def _added_up(self, cells: Ints, count: int) -> tuple[Ints, Floats, Floats]:
        if np.array_equal(cells, np.arange(count)):
            return self.sums, self.squares, self.shortest_ns
        runs = zip(self.sums, self.squares, self.shortest_ns, strict=True)
        return _stacked(figures_by(cells, count, *run) for run in runs)


class Lineup(NamedTuple):
    # The keys of `Tally` without the further ones, and `base_name` for a function that has moved.
    labels: pa.Table
    # One for each list of tallies.
    cells: list[Cells]
    # For each run, the label of each row of its first tally.
    owners: list[Ints]


def line_up(tallies: Sequence[Sequence[Tally]], others: Sequence[str], base_runs: int) -> Lineup:
    """Takes some lists, each with a tally of every run. `others` are the titles of `Plan.others`."""
    runs = len(tallies[0])
    labels, owners = labels_of([one.keys for own in tallies for one in own], runs, base_runs, others)
    cells = [_cells(own, owners[at * runs : (at + 1) * runs], labels.column_names) for at, own in enumerate(tallies)]
    return Lineup(labels, cells, owners[:runs])


def labels_of(
    tables: Sequence[pa.Table], runs: int, base_runs: int, others: Sequence[str] = ()
) -> tuple[pa.Table, list[Ints]]:
    """The labels in the keys of some tallies, which go through the runs in turn; and for each key, its label."""
    moves = moved_functions([contiguous(keys["name"]) for keys in tables[:runs]])
    names, numbers = distinct_texts(
        [renamed(contiguous(keys["name"]), moves[at % runs]) for at, keys in enumerate(tables)]
    )
    table = pa.concat_tables(keys.select(["gpu", "role", "variant", *others]) for keys in tables)
    sizes = list(map(len, tables))
    run_of = np.repeat(np.arange(len(tables)) % runs, sizes)
    subjects, _ = group_rows([numbers, *table.drop_columns("role").columns])
    roles = _agreed_roles(subjects, to_numpy(table["role"]), run_of >= base_runs)
    labels, firsts = group_rows([subjects, roles])
    names, former = picked(names, numbers[firsts]), {new: old for old, new in moves[0].items()}
    base_names = renamed(names, former, keep_others=False) if former else pa.nulls(len(names), TEXT)
    table = table.take(firsts).drop_columns("role")
    for title, column in (("role", pa.array(roles[firsts])), ("name", names), ("base_name", base_names)):
        table = table.append_column(title, column)
    return table, np.split(labels, np.cumsum(sizes)[:-1])


def _cells(tallies: Sequence[Tally], owners: Sequence[Ints], of_labels: Sequence[str]) -> Cells:
    further = [name for name in tallies[0].keys.column_names if name not in of_labels]
    keys, all_owners = pa.concat_tables(one.keys.select(further) for one in tallies), np.concatenate(owners)
    cells, firsts = group_rows([all_owners, *keys.columns])
    of_runs = zip(np.split(cells, np.cumsum([len(own) for own in owners])[:-1]), tallies, strict=True)
    figures = _stacked(figures_by(own, len(firsts), *one[1:]) for own, one in of_runs)
    return Cells(all_owners[firsts], {name: contiguous(keys[name].take(firsts)) for name in further}, *figures)


def _stacked(runs: Iterable[tuple[Ints, Floats, Floats]]) -> tuple[Ints, Floats, Floats]:
    sums, squares, shortest_ns = zip(*runs, strict=True)
    return np.stack(sums), np.stack(squares), np.stack(shortest_ns)


def _agreed_roles(keys: Ints, roles: Ints, of_candidate: Mask) -> Ints:
    """A format that knows no roles calls everything work. Such a name takes the role that the other side gives it."""
    seen = np.zeros((2, keys.max(initial=0) + 1, len(ROLES)), bool)
    seen[of_candidate.view(np.int8), keys, roles] = True
    base, candidate = seen
    disputed = base.any(axis=1) & candidate.any(axis=1) & ~(base & candidate).any(axis=1)
    special = (base | candidate) & (np.arange(len(ROLES)) != WORK)
    return np.where(disputed[keys], special.argmax(axis=1)[keys], roles)
