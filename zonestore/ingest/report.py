"""Counts what an import drops, repairs and passes over."""

from collections import Counter
from dataclasses import asdict, replace

import pyarrow as pa

from zonestore.model.warnings import Problem, TraceWarning
from zonestore.store import tables

_EXAMPLE_CHARACTERS = 120


class Report:
    def __init__(self, source: str) -> None:
        self.source = source
        self._warnings: dict[tuple[str, str], TraceWarning] = {}
        self._skipped: Counter[str] = Counter()
        # Remarks on how the input was read, where nothing was dropped or repaired. The file does not hold them.
        self.notes: list[str] = []

    def warn(
        self, problem: Problem, count: int = 1, *, example: str | None = None, position: str | None = None
    ) -> None:
        """Counts a loss or a repair. Only the first example and its position, such as "line 7", are kept."""
        example = example and example[:_EXAMPLE_CHARACTERS]
        self.add(TraceWarning(problem.code, int(count), problem.value, example, position, self.source))

    def add(self, warning: TraceWarning) -> None:
        key = warning.source, warning.code
        if earlier := self._warnings.get(key):
            warning = replace(earlier, count=earlier.count + warning.count)
        if warning.count:
            self._warnings[key] = warning

    def has(self, problem: Problem) -> bool:
        return (self.source, problem.code) in self._warnings

    def skip(self, type: str, count: int = 1) -> None:
        """Counts records that are no zones. The type is a plural, such as "counters"."""
        if count:
            self._skipped[type] += int(count)

    def tables(self) -> dict[str, pa.Table]:
        skipped = [{"type": type, "count": count} for type, count in sorted(self._skipped.items())]
        return {
            "warnings": tables.WARNINGS.of_rows([asdict(warning) for warning in self._warnings.values()]),
            "skipped": tables.SKIPPED.of_rows(skipped),
        }
