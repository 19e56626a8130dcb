"""One spelling for a physical GPU's UUID or PCI address, so that files of different profilers agree on it."""

import re
from collections.abc import Iterable, Mapping

_UUID = re.compile(r"(?:GPU-|MIG-)?([0-9a-f-]+)", re.IGNORECASE)
_PCI_ADDRESS = re.compile(r"(?:([0-9a-f]+):)?([0-9a-f]+):([0-9a-f]+)\.([0-7])", re.IGNORECASE)


def by_uuid(uuid: str | None) -> str | None:
    """None for a UUID that is blank or all zeros, as a GPU without one has."""
    match = _UUID.fullmatch(uuid or "")
    return f"uuid:{match[1].lower()}" if match and match[1].strip("0-") else None


def by_pci_address(address: str | None) -> str | None:
    """From `DOMAIN:BUS:DEVICE.FUNCTION` in hexadecimal digits."""
    match = _PCI_ADDRESS.fullmatch(address or "")
    return match and "pci:{:04x}:{:02x}:{:02x}.{}".format(*(int(part or "0", 16) for part in match.groups()))


def is_uuid(device: str) -> bool:
    return device.startswith("uuid:")


def holds_across_recordings(device: str, host: str | None) -> bool:
    """A UUID is unique anywhere, and a PCI address on its host. Any other name holds only within its recording."""
    return is_uuid(device) or (device.startswith("pci:") and host is not None)


def hosts_by_device(contexts: Iterable[tuple[str | None, str | None]]) -> dict[str | None, set[str]]:
    """Takes the device and the host of each context."""
    hosts: dict[str | None, set[str]] = {}
    for device, host in contexts:
        hosts.setdefault(device, set()).update(filter(None, [host]))
    return hosts


def host_of(device: str, stated: str | None, hosts: Mapping[str | None, set[str]]) -> str | None:
    """A UUID that only one host has is there, also for a context that states none."""
    return next(iter(hosts[device])) if is_uuid(device) and len(hosts[device]) == 1 else stated
