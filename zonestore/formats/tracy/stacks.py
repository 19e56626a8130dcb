"""The call stacks of samples and allocations.

A stack is a list of addresses, innermost first. A second table resolves each address to its frames: the functions that
were inlined there, and then the one that holds them.
"""

from collections.abc import Iterable
from contextlib import ExitStack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from zonestore.formats.tracy import layout as wire
from zonestore.formats.tracy._body import Body
from zonestore.formats.tracy.lists import Waiting, uint24
from zonestore.formats.tracy.lookup import Strings, positions
from zonestore.ingest.further import FurtherLayer
from zonestore.model.layers import ALLOCATIONS
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, Mask, concat, group_rows, to_numpy, unique

_ADDRESS = np.dtype("<u8")
# The stack of an allocation ends in the functions with which Tracy records it.
_RECORDING_FILES = r"(?:^|[/\\])Tracy(?:Callstack|Profiler)\.hpp$"


class Stacks:
    def __init__(self, strings: Strings, cleanup: ExitStack) -> None:
        self._strings = strings
        # Each piece has the addresses of some stacks, and is owned by their lengths.
        self._stacks: Waiting[Ints] = Waiting(cleanup)
        self._heads, self._frames = [np.zeros(0, wire.FRAMES_HEAD)], [np.zeros(0, wire.FRAME)]
        self._is_kept = np.zeros(1, bool)

    @property
    def unkept(self) -> int:
        """How many no sample and no allocation has. They belong to zones, messages and frees."""
        return int(np.count_nonzero(~self._is_kept[1:]))

    def read(self, body: Body) -> None:
        count = 0
        for heads, addresses in body.lists(wire.STACK_HEAD, _ADDRESS):
            self._stacks.add(heads["count"].astype(np.int64), addresses)
            count += len(heads)
            self._is_kept = np.zeros(1 + count, bool)
        for heads, frames in body.lists(wire.FRAMES_HEAD, wire.FRAME):
            self._heads.append(heads)
            self._frames.append(frames)

    def add_to(
        self, layer: FurtherLayer, numbers: Iterable[Ints], roles: Iterable[str] = ("work",)
    ) -> tuple[Ints, int]:
        """Adds some stacks to a layer. Each frame gets a label for each role.

        Returns the innermost call of each stack by its number, and how far apart a frame's labels are. A number that
        the file does not define has -1, as has the last, so that greater ones can be clipped.
        """
        is_used = np.zeros(len(self._is_kept) + 1, bool)
        for some in numbers:
            is_used[np.minimum(some, len(self._is_kept))] = True
        self._is_kept |= is_used[:-1]
        addresses = np.zeros(0, _ADDRESS)
        for _, _, own in self._used(is_used):
            addresses = unique(np.append(addresses, own))
        frames, owners = self._resolve(addresses)
        if layer.name == ALLOCATIONS:
            is_kept = ~to_numpy(pc.match_substring_regex(frames["file"], _RECORDING_FILES))
            frames, owners = frames.filter(is_kept), owners[is_kept]
        counts = np.bincount(owners, minlength=len(addresses))
        labels, examples = group_rows(frames)
        distinct = dict(zip(frames.column_names, frames.take(examples).columns, strict=True))
        labels = labels + min(layer.add_labels(**distinct, role=role) for role in roles)
        calls, firsts = np.full(len(is_used), -1, np.int32), np.cumsum(counts) - counts
        for used, lengths, own in self._used(is_used):
            # Read backwards, the stacks and their frames come outermost first.
            places = addresses.searchsorted(own)
            ends = np.append(0, np.cumsum(counts[places]))[np.append(0, np.cumsum(lengths))]
            flat = labels[_ranges(firsts[places], counts[places])][::-1]
            calls[used[::-1]] = layer.calls.add_stacks(pa.LargeListArray.from_arrays(ends[-1] - ends[::-1], flat))
        return calls, len(examples)

    def _used(self, is_used: Mask) -> Iterable[tuple[Ints, Ints, NDArray[np.uint64]]]:
        """In pieces: the numbers, the lengths and the addresses of some stacks."""
        first = 1
        for lengths, addresses in self._stacks:
            wanted = is_used[first : first + len(lengths)]
            yield first + np.flatnonzero(wanted), lengths[wanted], addresses[np.repeat(wanted, lengths)]
            first += len(lengths)

    def _resolve(self, addresses: NDArray[np.uint64]) -> tuple[pa.Table, Ints]:
        """The frames of these addresses as labels, and whose each is. An unresolved one is its own name."""
        heads, all_frames = np.concatenate(self._heads), np.concatenate(self._frames)
        all_counts = heads["count"].astype(np.int64)
        rows = positions(addresses, heads["address"])
        counts = np.append(all_counts, 0)[rows]
        rows, unresolved = rows[counts > 0], addresses[counts == 0]
        frames = all_frames[_ranges((np.cumsum(all_counts) - all_counts)[rows], all_counts[rows])]
        functions, lines = self._strings.texts(uint24(frames["function"])), frames["line"].astype(np.int32)
        known = {
            "name": functions.fill_null(wire.UNKNOWN),
            "function": functions,
            "file": self._strings.texts(uint24(frames["file"])),
            "line": pa.array(lines, mask=lines <= 0),
            "category": self._strings.texts(np.repeat(uint24(heads["image"])[rows], all_counts[rows])),
        }
        unknown = {"name": pa.array(map(_shown, unresolved.tolist()), TEXT)}
        owners = np.append(np.repeat(np.arange(len(counts)), counts), np.flatnonzero(counts == 0))
        order = np.argsort(owners, kind="stable")
        return concat([pa.table(known), pa.table(unknown)]).take(order), owners[order]


def _shown(address: int) -> str:
    """The top two bits of an address are flags. In the real one they repeat the next two."""
    return hex(address & (1 << 62) - 1 | (address & 3 << 60) << 2)


def _ranges(firsts: Ints, counts: Ints) -> Ints:
    """Runs of consecutive numbers, one after another."""
    return np.repeat(firsts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
