"""What an export says of the machine that was recorded: its name, its clock and its GPUs."""

import re
from collections.abc import Collection
from typing import Any, NamedTuple

from zonestore.formats.sqlite import Database, literal
from zonestore.model.device_properties import read_properties, stored_properties
from zonestore.model.devices import by_pci_address, by_uuid
from zonestore.model.times import LATEST

# A GPU as one process sees it: the process id, and CUDA's number of the device there.
Ordinal = tuple[int, int]
_PROPERTIES = ("computeMajor", "computeMinor", "smCount", "totalMemory", "memoryBandwidth")


class Gpu(NamedTuple):
    device: str | None = None
    product: str | None = None
    properties: str | None = None

    def name(self, number: int) -> str:
        return f"GPU {number} ({self.product})" if self.product else f"GPU {number}"


def host_of(database: Database) -> str | None:
    return _settings(database, "TARGET_INFO_SYSTEM_ENV", "Hostname").get("Hostname")


def epoch_of(database: Database) -> int | None:
    """The Unix time at which the exported times are 0."""
    # A `--ts-shift` beside it is the user's correction of the machine's clock, and must not be undone.
    if _export_setting(database, "EXPORT_PARAM_TIME_NORMALIZE") == "true":
        return 0
    starts = rows_of(database, "TARGET_INFO_SESSION_START_TIME", ["utcEpochNs"], [])
    if not starts or starts[0]["utcEpochNs"] is None:
        return None
    epoch_ns = starts[0]["utcEpochNs"] - shift_of(database)
    return epoch_ns if abs(epoch_ns) < LATEST else None


def shift_of(database: Database) -> int:
    """What `--ts-shift` and `--ts-normalize` together added to the times, in nanoseconds."""
    shift = _export_setting(database, "EXPORT_CONFIG_TIME_SHIFT")
    return int(shift) if re.fullmatch(r"-?(?:[0-9]{1,18}|[1-8][0-9]{18})", shift) else 0


def listed_gpus(database: Database) -> dict[int, Gpu]:
    """By the profiler's own id."""
    listed = rows_of(database, "TARGET_INFO_GPU", ["id", *_PROPERTIES], ["name", "uuid", "busLocation"])
    return {row["id"]: Gpu(_device(row) or f"GPU {row['id']}", row["name"], _properties(row)) for row in listed}


def gpus_of(database: Database, ordinals: Collection[Ordinal]) -> dict[Ordinal, Gpu]:
    """`CUDA_VISIBLE_DEVICES` renumbers the GPUs for each process. Newer exports list each process's numbers."""
    listed, by_id = rows_of(database, "TARGET_INFO_GPU", ["id", "cuDevice"], []), listed_gpus(database)
    stated = {}
    for row in rows_of(database, "TARGET_INFO_CUDA_DEVICE", ["pid", "cudaId", "gpuId", "numMultiprocessors"], ["uuid"]):
        gpu = by_id.get(row["gpuId"], Gpu(None if row["gpuId"] is None else f"GPU {row['gpuId']}"))
        # An instance of a partitioned GPU has a UUID of its own, and only some of the multiprocessors.
        whole, own = read_properties(gpu.properties), row["numMultiprocessors"]
        if whole and whole.multiprocessors and own and own != whole.multiprocessors:
            kept = {"name": whole.name, "compute_capability": whole.compute_capability}
            gpu = gpu._replace(properties=stored_properties(**kept, multiprocessors=own))
        stated[row["pid"], row["cudaId"]] = gpu._replace(device=_device(row) or gpu.device)

    # Otherwise the numbers are those that the profiler itself saw.
    by_number = {row["cuDevice"]: by_id[row["id"]] for row in listed if row["cuDevice"] is not None}
    if len(by_number) < max(sum(row["cuDevice"] is not None for row in listed), 1):
        by_number = by_id
    unstated = {ordinal: by_number.get(ordinal[1], Gpu(f"GPU {ordinal[1]}")) for ordinal in ordinals}
    # If several processes all use their GPU 0, a launcher may well have given each its own.
    if len(listed) > 1 and len(ordinals) > 1 and not any(number for _, number in ordinals):
        unstated = {ordinal: gpu._replace(device=None) for ordinal, gpu in unstated.items()}
    return unstated | stated


def _device(row: dict[str, Any]) -> str | None:
    return by_uuid(row["uuid"]) or by_pci_address(row.get("busLocation"))


def _properties(row: dict[str, Any]) -> str | None:
    return stored_properties(
        name=row["name"],
        compute_capability=f"{row['computeMajor']}.{row['computeMinor']}",
        multiprocessors=row["smCount"],
        memory_bytes=row["totalMemory"],
        peak_gb_per_s=(row["memoryBandwidth"] or 0) / 1e9,
    )


def _export_setting(database: Database, name: str) -> str:
    table = "META_DATA_EXPORT" if "META_DATA_EXPORT" in database.relations else "EXPORT_META_DATA"
    return _settings(database, table, name).get(name, "")


def _settings(database: Database, table: str, *names: str) -> dict[str, str]:
    """Only these are read: the tables also hold the environment and the user's name."""
    if table not in database.relations:
        return {}
    rows = database.table(
        f"{table} WHERE name IN ({', '.join(map(literal, names))})", {}, {"name": "name", "value": "value"}
    )
    return {row["name"].decode(): row["value"].decode(errors="replace") for row in rows.to_pylist() if row["value"]}


def rows_of(database: Database, table: str, integers: list[str], texts: list[str]) -> list[dict[str, Any]]:
    """A table or a column may be absent. What is blank is None."""
    if table not in database.relations:
        return []
    rows = database.table(table, database.optional(table, *integers), database.optional(table, *texts)).to_pylist()
    return [row | {name: row[name].decode(errors="replace") or None for name in texts} for row in rows]
