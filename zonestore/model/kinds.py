"""Tracing kinds: the numbered families of API calls, and the numbered operations of each."""

from collections.abc import Iterator, Mapping, Sequence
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

    def name(self, kind: int) -> str:
        if kind not in self._names:
            raise KindNotFoundError(f"no tracing kind has the number {kind}")
        return self._names[kind]

    def number(self, name: str) -> int:
        for kind in self:
            if self._names[kind] == name:
                return kind
        raise KindNotFoundError(f"no tracing kind is named {name!r}")

    def operations(self, kind: int) -> list[int]:
        """The numbers of a kind's operations in ascending order."""
        self.name(kind)
        return sorted(self._operations[kind])

    def operation_name(self, kind: int, operation: int) -> str:
        name = self.name(kind)
        if operation not in self._operations[kind]:
            raise OperationNotFoundError(f"{name} has no operation with the number {operation}")
        return self._operations[kind][operation]

    def operation_number(self, kind: int, name: str) -> int:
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
    numberings: dict[str, Kinds] = {}
    for row in rows:
        operations = dict(zip(row["operation_numbers"], row["operation_names"], strict=True))
        numberings.setdefault(row["numbering"], Kinds()).declare(row["number"], row["name"], operations)
    return numberings
