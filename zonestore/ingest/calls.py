"""Recorded stacks, for samples and allocations."""

import numpy as np
import pyarrow as pa

from zonestore.native.arrays import Ints, to_numpy


class Calls:
    """A *call* is one frame of a stack: a label, and the call that made it. Equal stacks may be added twice."""

    def __init__(self) -> None:
        self._pieces = [np.zeros((2, 0), np.int32)]
        self.count = 0

    def add(self, labels: Ints, callers: Ints) -> int:
        """Returns the id of the first. A caller is -1, or the id of an earlier call."""
        self._pieces.append(np.array([labels, callers], np.int32))
        self.count += len(labels)
        return self.count - len(labels)

    def add_stacks(self, stacks: pa.Array) -> Ints:
        """Takes lists of labels, outermost first. Returns the innermost call of each, or -1 if it is empty."""
        lengths, labels = to_numpy(stacks.value_lengths()), to_numpy(stacks.flatten())
        ends, callers = np.cumsum(lengths), self.count + np.arange(-1, len(labels) - 1)
        callers[(ends - lengths)[lengths > 0]] = -1
        return np.where(lengths > 0, self.add(labels, callers) + ends - 1, -1).astype(np.int32)

    def split(self, calls: Ints) -> tuple[Ints, Ints]:
        """The label and the caller of each: what a sample has, whose name is its innermost function."""
        labels, callers = self.tree()
        return labels[calls], callers[calls]

    def tree(self, label_of: Ints | None = None) -> tuple[Ints, Ints]:
        """The labels and the callers of all."""
        if self._pieces[1:]:
            self._pieces = [np.hstack(self._pieces)]
        labels, callers = self._pieces[0]
        return labels if label_of is None else label_of[labels], callers
