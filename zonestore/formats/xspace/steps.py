"""Steps as frames: those that the host marks, or else those of the devices' lines."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats import xla
from zonestore.formats.steps import add_steps
from zonestore.formats.xspace.batches import Batch, Rows
from zonestore.ingest import Ingest
from zonestore.model.times import EARLIEST, LATEST, LONGEST
from zonestore.native.arrays import Ints, Mask, concat, contiguous, to_numpy

_STEP_NAME = r'[{,]"step_name":"(?P<name>[^"]*)"'


class Steps:
    def __init__(self) -> None:
        self._of_host: list[pa.Table] = []
        self._of_devices: list[pa.Table] = []

    def add(self, batch: Batch, names: pa.Array) -> None:
        """`names` are those of the plane's event metadata."""
        facts = batch.facts.take(np.flatnonzero(batch.facts["step"] >= 0))
        if not batch.held.on_device:
            self._of_host += _steps(batch.zones, facts["row"], names, facts["step"], facts["is_root"] > 0)
            return
        on_step_line = np.array([line.name == xla.STEP_LINE for line in batch.lines])
        if on_step_line.any():
            rows = np.flatnonzero(np.repeat(on_step_line, np.diff(batch.zones.ends, prepend=0)))
            numbers = np.full(len(batch.zones.metadata), -1)
            numbers[rows] = _numbers_in_names(batch.zones, rows, names)
            numbers[facts["row"]] = facts["step"]
            self._of_devices += _steps(batch.zones, rows, names, numbers[rows], np.zeros(len(rows), bool))

    def finish(self, ingest: Ingest) -> None:
        if not (tables := self._of_host or self._of_devices):
            return
        steps = concat(tables)
        if pc.any(steps["is_root"]).as_py():
            steps = steps.filter(steps["is_root"])
        times = (to_numpy(steps[name]) for name in ("number", "start_ns", "end_ns"))
        add_steps(ingest, xla.STEP_FRAMES, *times, names=contiguous(steps["name"]) if self._of_host else None)


def _numbers_in_names(zones: Rows, rows: Ints, names: pa.Array) -> Ints:
    """From the stat `step_name`, or else from the event's name."""
    stated = pc.struct_field(pc.extract_regex(zones.args.take(rows), _STEP_NAME), 0)
    named = pc.coalesce(stated, names.take(zones.metadata[rows]).cast(stated.type))
    return to_numpy(pc.struct_field(pc.extract_regex(named, xla.STEP_LINE_NUMBER), 0).cast(pa.int64()), -1)


def _steps(zones: Rows, rows: Ints, names: pa.Array, numbers: Ints, is_root: Mask) -> list[pa.Table]:
    """A table, unless none of them is usable."""
    starts, durations = zones.start_ns[rows], zones.duration_ns[rows]
    usable = (numbers >= 0) & (durations >= 0) & (starts > EARLIEST) & (starts < LATEST - LONGEST)
    if not usable.any():
        return []
    steps = {"name": names.take(zones.metadata[rows]), "is_root": is_root, "number": numbers}
    return [pa.table(steps | {"start_ns": starts, "end_ns": starts + durations}).filter(usable)]
