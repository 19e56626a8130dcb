"""Makes frames of the zones that mark steps."""

from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zonestore.formats.chrome.batch import LabelTexts
from zonestore.formats.chrome.producer import Producer, Steps
from zonestore.formats.chrome.rules import Subjects, number_in
from zonestore.formats.steps import add_steps
from zonestore.ingest import Ingest
from zonestore.model.times import LATEST, LONGEST
from zonestore.native.arrays import Ints


class Frames:
    def __init__(self) -> None:
        # Those of each producer that the file has seemed to be of.
        self._rules: list[Steps] = []
        # By rule: columns of lane, the label's texts, number, start and end.
        self._found: defaultdict[int, list[Ints]] = defaultdict(list)

    def traits(self, producer: Producer, labels: Subjects) -> dict[str, Ints]:
        """Which rule each label may be a step of, or -1, and the number in its name."""
        rules, numbers = np.full((2, len(labels.texts("category")[1])), -1)
        self._rules += [steps for steps in producer.steps if steps not in self._rules]
        for steps in reversed(producer.steps):
            met = labels.meeting(steps.zones)
            if steps.source == "name" and met.any():
                names, codes = labels.texts("name")
                own = number_in(names, steps.number)[codes]
                met &= own >= 0
                numbers[met] = own[met]
            rules[met] = self._rules.index(steps)
        return {"step_rule": rules, "step": numbers}

    def add(self, traits: NDArray[Any], args: pa.Array, starts_ns: Ints, durations_ns: Ints) -> None:
        for rule, steps in enumerate(self._rules):
            rows = np.flatnonzero(traits["step_rule"] == rule)
            if len(rows):
                numbers = traits["step"][rows] if steps.source == "name" else number_in(args.take(rows), steps.number)
                starts, durations = starts_ns[rows], durations_ns[rows]
                usable = (numbers >= 0) & (durations >= 0) & (durations < LONGEST) & (abs(starts) < LATEST - LONGEST)
                self._found[rule].append(
                    np.array([traits["lane"][rows], traits["texts"][rows], numbers, starts, starts + durations])[
                        :, usable
                    ]
                )

    def finish(self, producer: Producer, gpu_lanes: Ints, known: LabelTexts, ingest: Ingest) -> None:
        for steps in producer.steps:
            if found := steps in self._rules and self._found[self._rules.index(steps)]:
                rows = np.hstack(found)
                _, texts, *times = rows = rows[:, np.isin(rows[0], gpu_lanes) == (steps.kind == "gpu")]
                if rows.size:
                    # A name that holds the number tells no series from another.
                    names = ingest.text(known.names_of(texts)) if steps.source == "args" else None
                    add_steps(ingest, steps.set, *times, names=names)
                    return
