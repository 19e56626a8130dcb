"""The time of some GPUs in four shares that do not overlap."""

from typing import NamedTuple, Self

import pyarrow as pa

from zonestore.analysis.gpu import GpuTables


class Shares(NamedTuple):
    """Sums over all GPUs. Communication and copies count only while no compute runs beside them."""

    gpus: int
    compute_ns: int
    communication_ns: int
    copy_ns: int
    idle_ns: int

    @classmethod
    def of(cls, usage: GpuTables[pa.Table]) -> Self:
        def total(name: str, table: pa.Table = usage.contexts) -> int:
            return sum(table[name].to_pylist())

        # On a shared GPU, one context may compute while another copies.
        busy_ns = total("busy_ns", usage.devices)
        compute_ns = min(total("compute_ns"), busy_ns)
        exposed_ns = min(total("communication_ns") - total("hidden_communication_ns"), busy_ns - compute_ns)
        copy_ns = busy_ns - compute_ns - exposed_ns
        return cls(len(usage.devices), compute_ns, exposed_ns, copy_ns, total("idle_ns", usage.devices))

    @property
    def busy_ns(self) -> int:
        return self.compute_ns + self.communication_ns + self.copy_ns

    @property
    def largest_first(self) -> list[str]:
        """The names of the four. A GPU without any time is idle."""
        names = self._fields[1:] if self.busy_ns else self._fields[:0:-1]
        return sorted(names, key=lambda name: -getattr(self, name))

    def share(self, ns: int) -> float:
        return ns / max(self.busy_ns + self.idle_ns, 1)

    def each(self, ns: int) -> int:
        """The mean of the GPUs."""
        return ns // max(self.gpus, 1)

    def lasting(self, length_ns: int) -> Self:
        """A GPU's span begins with its first work and ends with its last. This adds the idle time around that."""
        return self._replace(idle_ns=max(self.idle_ns, max(self.gpus, 1) * length_ns - self.busy_ns))
