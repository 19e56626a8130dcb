"""Tracing kinds: the numbered families of API calls, and the numbered operations of each."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any

from zonestore.model.errors import KindNotFoundError, OperationNotFoundError


class Kinds:
    """One numbering of tracing kinds. Iterating gives the kinds' numbers in ascending order."""

    def __init__(self) -> None:
        self._names: dict[int, str] = {}
        self._operations: dict[int, dict[int, str]] = {}

    def declare(self, number: int, name: str, operations: Sequence[str] | Mapping[int, str] = ()) -> None:
        """Adds a kind. A sequence of operations is numbered from 0."""
        self._names[number] = name
        self._operations[number] = dict(operations if isinstance(operations, Mapping) else enumerate(operations))

    def __iter__(self) -> Iterator[int]:
        return iter(sorted(self._names))

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"Kinds({dict(sorted(self._names.items()))})"

    def name(self, kind: int) -> str:
        """The name of the kind with this number. Every lookup raises `KindNotFoundError` for an unknown kind."""
        if kind not in self._names:
            raise KindNotFoundError(f"no tracing kind has the number {kind}")
        return self._names[kind]

    def number(self, name: str) -> int:
        """The number of the kind with this name."""
        for kind in self:
            if self._names[kind] == name:
                return kind
        raise KindNotFoundError(f"no tracing kind is named {name!r}")

    def operations(self, kind: int) -> list[int]:
        """The numbers of a kind's operations in ascending order."""
        self.name(kind)
        return sorted(self._operations[kind])

    def operation_name(self, kind: int, operation: int) -> str:
        """The name of the kind's operation with this number. An unknown one raises `OperationNotFoundError`."""
        name = self.name(kind)
        if operation not in self._operations[kind]:
            raise OperationNotFoundError(f"{name} has no operation with the number {operation}")
        return self._operations[kind][operation]

    def operation_number(self, kind: int, name: str) -> int:
        """The number of the kind's operation with this name."""
        for operation in self.operations(kind):
            if self._operations[kind][operation] == name:
                return operation
        raise OperationNotFoundError(f"{self.name(kind)} has no operation named {name!r}")


def kinds_to_rows(numberings: Mapping[str, Kinds]) -> list[dict[str, Any]]:
    return [
        {
            "numbering": numbering,
            "number": kind,
            "name": kinds.name(kind),
            "operation_numbers": kinds.operations(kind),
            "operation_names": [kinds.operation_name(kind, number) for number in kinds.operations(kind)],
        }
        for numbering, kinds in numberings.items()
        for kind in kinds
    ]


def kinds_from_rows(rows: Sequence[Mapping[str, Any]]) -> dict[str, Kinds]:
    """The rows may be of several recordings, which can disagree on numbers. Then the first one's numbers hold."""
    names: defaultdict[str, dict[int, str]] = defaultdict(dict)
    operations: defaultdict[tuple[str, str], dict[int, str]] = defaultdict(dict)
    for row in rows:
        _add_new(names[row["numbering"]], [row["number"]], [row["name"]])
        _add_new(operations[row["numbering"], row["name"]], row["operation_numbers"], row["operation_names"])
    numberings = {numbering: Kinds() for numbering in names}
    for numbering, kinds in numberings.items():
        for number, name in names[numbering].items():
            kinds.declare(number, name, operations[numbering, name])
    return numberings


def _add_new(names: dict[int, str], more_numbers: Sequence[int], more_names: Sequence[str]) -> None:
    """Adds the names that are missing. One whose number is taken gets a number above all others."""
    known = set(names.values())
    spare = count(max([*names, *more_numbers], default=0) + 1)
    for number, name in zip(more_numbers, more_names, strict=True):
        if name not in known:
            names[next(spare) if number in names else number] = name
