"""Format versions, and the steps that show an older file as one of the next version."""

from collections.abc import Callable, Sequence
from typing import Protocol

import pyarrow as pa

from zonestore.model.errors import DamagedFileError, FormatVersionError
from zonestore.model.layers import LAYERS, ZONES
from zonestore.model.times import EARLIEST, LATEST
from zonestore.model.zone_event import TEXT
from zonestore.store import tables

FORMAT_VERSION = 2


class Contents(Protocol):
    """All tables of a file, decoded but not yet checked."""

    @property
    def layers(self) -> Sequence[str]:
        """Those that have a segment."""

    @property
    def never_kept(self) -> Sequence[str]:
        """The layers that the file's own version could not hold."""

    def table(self, layer: str, name: str) -> pa.Table: ...


class Upgrade:
    """Shows a file as it is. A step overrides what changed, and may derive a table from any others."""

    def __init__(self, older: Contents) -> None:
        self.older = older

    @property
    def layers(self) -> Sequence[str]:
        return self.older.layers

    @property
    def never_kept(self) -> Sequence[str]:
        return self.older.never_kept

    def table(self, layer: str, name: str) -> pa.Table:
        return self.older.table(layer, name)


_NEW_FACTS = ("producer", "device", "world_size", "process_groups", "device_properties")


class _ToVersion2(Upgrade):
    @property
    def never_kept(self) -> Sequence[str]:
        return [layer for layer in LAYERS if layer != ZONES]

    def table(self, layer: str, name: str) -> pa.Table:
        if name in ("overlaps", "label_args", "measures", "pyramid", "syncs"):
            return tables.SIDE_TABLES[name].empty
        table = self.older.table(layer, name)
        added = {
            "contexts": {name: pa.scalar(None, tables.CONTEXTS.schema.field(name).type) for name in _NEW_FACTS},
            "totals": {"excess_squares": pa.scalar(None, pa.float64())},
            "lanes": {"nesting": pa.scalar(None, TEXT)},
            "groups": {"first_issue_ns": pa.scalar(EARLIEST), "last_issue_ns": pa.scalar(LATEST)},
        }
        for column, value in added.get(name, {}).items():
            table = table.append_column(column, pa.repeat(value, table.num_rows))
        return table


# UPGRADES[n] wraps a file of version n.
UPGRADES: dict[int, Callable[[Contents], Contents]] = {1: _ToVersion2}


def check_readable(version: int, file: str) -> None:
    if version < 1:
        raise DamagedFileError(f"{file}: the file is damaged: there is no format version {version}")
    if version > FORMAT_VERSION:
        raise FormatVersionError(
            f"{file}: the file has format version {version}, and this zonestore reads up to version "
            f"{FORMAT_VERSION}; upgrade zonestore"
        )


def upgraded(contents: Contents, version: int) -> Contents:
    for step in range(version, FORMAT_VERSION):
        contents = UPGRADES[step](contents)
    return contents
