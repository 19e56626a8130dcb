"""Makes frames of the zones that mark PyTorch's steps."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zonestore.formats.perfetto.records import Work
from zonestore.formats.steps import add_steps
from zonestore.ingest import Ingest
from zonestore.model import conventions
from zonestore.native.arrays import to_numpy


def watch_for_steps(ingest: Ingest, labels: NDArray[Any], strings: pa.Array, first_label: int) -> None:
    """A zone's end is known only once the import has paired it, so this looks at each batch on its way to the file."""
    names = strings.take(np.ascontiguousarray(labels["name"]))
    is_step = conventions.steps(pa.table({"name": names})) & (labels["work"] == Work.CPU)
    # By label, and -1 also for any that is added later.
    numbers = np.full(first_label + len(labels) + 1, -1, np.int64)
    numbers[first_label:-1][is_step] = [int(name.rpartition(b"#")[2]) for name in names.filter(is_step).to_pylist()]

    def noted(zones: pa.Table) -> pa.Table:
        own = numbers.take(to_numpy(zones["label"]), mode="clip")
        starts, durations = to_numpy(zones["start_ns"]), to_numpy(zones["duration_ns"])
        if len(steps := np.flatnonzero((own >= 0) & (durations >= 0))):
            add_steps(ingest, conventions.STEP_FRAMES, own[steps], starts[steps], starts[steps] + durations[steps])
        return zones

    ingest.complete = noted
