"""What the GPUs did in one frame or in the whole trace, and the verdict that follows from that."""

from typing import Any, NamedTuple, Self

import pyarrow as pa

from zonestore.analysis.gpu import GpuTables
from zonestore.analysis.stats import stats
from zonestore.model.conventions import SYNCHRONISING
from zonestore.query.dataset import Dataset
from zonestore.query.filters import select
from zonestore.query.selection import Selection

CPU_ONLY = "cpu_only"
# By the member of `Usage` that is largest.
VERDICTS = {
    "compute_ns": "gpu_bound",
    "communication_ns": "communication_bound",
    "copy_ns": "copy_bound",
    "idle_ns": "host_bound",
}


class Usage(NamedTuple):
    """Sums over all GPUs. Communication and copies count only while no compute runs beside them."""

    gpus: int
    compute_ns: int
    communication_ns: int
    copy_ns: int
    idle_ns: int

    @classmethod
    def of(cls, tables: GpuTables[pa.Table]) -> Self:
        def total(name: str, table: pa.Table = tables.contexts) -> int:
            return sum(table[name].to_pylist())

        compute_ns, exposed_ns = total("compute_ns"), total("communication_ns") - total("hidden_communication_ns")
        copy_ns = total("busy_ns") - compute_ns - exposed_ns
        return cls(len(tables.devices), compute_ns, exposed_ns, copy_ns, total("idle_ns", tables.devices))

    @property
    def busy_ns(self) -> int:
        return self.compute_ns + self.communication_ns + self.copy_ns

    @property
    def verdict(self) -> str:
        return VERDICTS[max(VERDICTS, key=self._asdict().__getitem__) if self.busy_ns else "idle_ns"]

    def share(self, ns: int) -> float:
        return ns / max(self.busy_ns + self.idle_ns, 1)

    def each(self, ns: int) -> int:
        """The mean of the GPUs."""
        return ns // max(self.gpus, 1)

    def lasting(self, length_ns: int) -> Self:
        """A GPU's span begins with its first work and ends with its last. It was idle before and after too."""
        return self._replace(idle_ns=max(self.idle_ns, max(self.gpus, 1) * length_ns - self.busy_ns))


def synchronisations(dataset: Dataset, selection: Selection) -> list[dict[str, Any]]:
    """Rows of `stats`, longest first. A driver's call within the runtime's is the same wait."""
    calls = selection & select(kind="cpu", role="wait", match=SYNCHRONISING)
    rows = stats(dataset, calls, ("name", "parent")).first()
    names = set(rows["name"].to_pylist())
    outermost = rows.filter(pa.array([parent not in names for parent in rows["parent"].to_pylist()], pa.bool_()))
    sums = outermost.group_by("name", use_threads=False).aggregate([("count", "sum"), ("total_ns", "sum")])
    return sums.rename_columns(["name", "count", "total_ns"]).sort_by([("total_ns", "descending")]).to_pylist()
