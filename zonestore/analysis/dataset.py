"""A trace as analysis sees it: parts that are asked one by one, and whose answers are merged."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any, TypeVar

import pyarrow as pa

from zonestore.analysis.part import Part, Placement
from zonestore.model.errors import InputError
from zonestore.model.times import LATEST
from zonestore.model.warnings import TraceWarning
from zonestore.store.reader import Store

T = TypeVar("T")


class Dataset:
    def __init__(self, stores: Sequence[Store], *, merge_streams: bool = False) -> None:
        self.name = stores[0].name if len(stores) == 1 else f"{stores[0].name} and {len(stores) - 1} more"
        timed = [store for store in stores if store.array("groups", "start_ns").min(initial=LATEST) < LATEST]
        self.origin_ns = min(store.origin_ns for store in timed or stores)
        self.parts: list[Part] = []
        first = 0, 0, 0
        for store, names in zip(stores, _context_names(stores), strict=True):
            placement = Placement(self.origin_ns, *first, context_names=names, merge_streams=merge_streams)
            self.parts.append(Part(store, placement))
            sizes = int(store.first_ids[-1]), store.table("lanes").num_rows, store.table("paths").num_rows
            first = first[0] + sizes[0], first[1] + sizes[1], first[2] + sizes[2]
        self.zone_count = first[0]
        # The files that were opened, and what must be released with them.
        self.paths: list[Path] = []
        self.resources = ExitStack()

    def map(self, task: Callable[..., T], *arguments: Any) -> list[T]:
        """`task(part, *arguments)` for each part. Tasks are module-level functions that return summaries."""
        return [task(part, *arguments) for part in self.parts]

    def close(self) -> None:
        for part in self.parts:
            part.store.close()
        self.resources.close()

    @property
    def format(self) -> str:
        return "+".join(dict.fromkeys(part.store.format for part in self.parts))

    @cached_property
    def extensions(self) -> pa.Schema:
        try:
            return pa.unify_schemas([part.store.extensions for part in self.parts])
        except pa.ArrowException as error:
            raise InputError(f"{self.name}: the inputs give one extension column two types: {error}") from error

    @cached_property
    def warnings(self) -> list[TraceWarning]:
        return [TraceWarning(**row) for row in self.rows_of("warnings")]

    @cached_property
    def skipped(self) -> dict[str, int]:
        counts: Counter[str] = Counter()
        for row in self.rows_of("skipped"):
            counts[row["type"]] += row["count"]
        return dict(counts)

    def rows_of(self, table: str) -> list[dict[str, Any]]:
        return [row for part in self.parts for row in part.store.table(table).to_pylist()]


def _context_names(stores: Sequence[Store]) -> list[tuple[str, ...] | None]:
    """Distinct names for the contexts of several parts, told apart by rank, or else by file."""
    if len(stores) == 1:
        return [None]
    contexts = [store.table("contexts").select(["name", "rank", "source"]).to_pylist() for store in stores]
    uses = Counter(context["name"] for part in contexts for context in part)
    taken: Counter[str] = Counter()

    def distinct(context: dict[str, Any]) -> str:
        name = context["name"]
        if context["rank"] is not None and f"rank {context['rank']}" not in name:
            name = f"rank {context['rank']}: {name}"
        elif uses[name] > 1:
            name = f"{PurePath(context['source']).name}: {name}"
        taken[name] += 1
        return name if taken[name] == 1 else f"{name} #{taken[name]}"

    return [tuple(map(distinct, part)) for part in contexts]
