"""Steps as frames: those that the host marks, or else those of a device's line."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats import xla
from zonestore.formats.xspace.batches import Batch
from zonestore.formats.xspace.outline import Plane
from zonestore.ingest import Ingest
from zonestore.model.times import EARLIEST, LATEST, LONGEST
from zonestore.native.arrays import Ints, Mask, concat, to_numpy

_STEP_NAME = r'[{,]"step_name":"(?P<name>[^"]*)"'


class Steps:
    def __init__(self) -> None:
        self._of_host: list[pa.Table] = []
        self._of_devices: dict[str, list[pa.Table]] = {}

    def add(self, plane: Plane, batch: Batch, names: pa.Array) -> None:
        """`names` are those of the plane's event metadata."""
        zones, facts = batch.zones, batch.facts[batch.facts["step"] >= 0]
        if not batch.held.on_device and len(facts):
            self._of_host.append(_steps(batch, facts["row"], names, facts["step"], facts["is_root"] > 0))
        for line, start, end in zip(batch.lines, [0, *zones.ends], zones.ends, strict=False):
            if batch.held.on_device and line.name == xla.STEP_LINE and start < end:
                rows = np.arange(start, end)
                args = zones.args[start:end].view(pa.large_binary())
                stated = pc.struct_field(pc.extract_regex(args, _STEP_NAME), 0)
                named = pc.coalesce(stated, names.take(zones.metadata[rows]).view(pa.large_binary()))
                digits = pc.struct_field(pc.extract_regex(named, xla.STEP_LINE_NUMBER), 0)
                numbers = np.full(len(zones.metadata), -1)
                numbers[rows] = to_numpy(digits.cast(pa.int64()), -1)
                numbers[facts["row"]] = facts["step"]
                steps = _steps(batch, rows, names, numbers[rows], np.ones(len(rows), bool))
                self._of_devices.setdefault(plane.name, []).append(steps)

    def finish(self, ingest: Ingest) -> None:
        if not (tables := self._of_host or next(iter(self._of_devices.values()), [])):
            return
        steps = concat(tables).sort_by("start_ns")
        if pc.any(steps["is_root"]).as_py():
            steps = steps.filter(steps["is_root"])
        numbers = to_numpy(steps["number"])
        if numbers.min(initial=0) < 0:
            numbers = np.arange(len(steps))
        for name, rows in _sets(steps, numbers) if self._of_host else [(xla.STEP_FRAMES, numbers >= 0)]:
            ingest.add_frames(name, numbers[rows], steps["start_ns"].filter(rows), steps["end_ns"].filter(rows))


def _steps(batch: Batch, rows: Ints, names: pa.Array, numbers: Ints, is_root: Mask) -> pa.Table:
    starts, durations = batch.zones.start_ns[rows], batch.zones.duration_ns[rows]
    steps = {"name": names.take(batch.zones.metadata[rows]), "number": numbers, "is_root": is_root}
    possible = (starts > EARLIEST) & (starts < LATEST - LONGEST) & (durations >= 0)
    return pa.table(steps | {"start_ns": starts, "end_ns": starts + durations}).filter(possible)


def _sets(steps: pa.Table, numbers: Ints) -> list[tuple[str, Mask]]:
    """One set, unless steps overlap or repeat a number, as `train` and `eval` may. Then the commonest name has it."""
    starts, ends = to_numpy(steps["start_ns"]), to_numpy(steps["end_ns"])
    if (starts[1:] >= ends[:-1]).all() and len(set(numbers.tolist())) == len(numbers):
        return [(xla.STEP_FRAMES, np.ones(len(steps), bool))]
    names = steps["name"].combine_chunks().dictionary_encode()
    codes = to_numpy(names.indices)
    main, *others = np.argsort(-np.bincount(codes), kind="stable").tolist()
    return [(xla.STEP_FRAMES, codes == main), *((names.dictionary[code].as_py(), codes == code) for code in others)]
