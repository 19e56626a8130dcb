"""`Summary`: the result of `Trace.summary`."""

from copy import deepcopy
from typing import Any

import polars as pl
import pyarrow as pa

from zonestore.render.summary import FINDINGS, summary_lines
from zonestore.runtime.dataframes import data_frame


class Summary:
    """What `Trace.summary` returns. It prints as `zonestore summary` does."""

    def __init__(self, data: dict[str, Any]) -> None:
        self._data = data

    def __repr__(self) -> str:
        return "\n".join(summary_lines(self._data))

    @property
    def verdict(self) -> str:
        """`host_bound`, `gpu_bound`, `communication_bound`, `copy_bound` or `cpu_only`."""
        return str(self._data["verdict"])

    @property
    def findings(self) -> pl.DataFrame:
        """Up to five, costliest first: each one's `text`, its `cost_ns`, and the `command` that shows the evidence."""
        return data_frame(pa.Table.from_pylist(self._data["findings"], FINDINGS))

    def to_dict(self) -> dict[str, Any]:
        """All of it, as `zonestore summary --format json` prints it."""
        return deepcopy(self._data)
