"""Encodes marks as messages, counters as plots and allocations as pools, for a capture that is being written."""

import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from zonestore.formats.export import Export
from zonestore.formats.omissions import Omissions
from zonestore.formats.tracy import _args
from zonestore.formats.tracy import layout as wire
from zonestore.formats.tracy.clock import Clock
from zonestore.formats.tracy.paged import Paged
from zonestore.formats.tracy.tables import StringTable, listed
from zonestore.ingest import limits
from zonestore.model.layers import ALLOCATIONS, COUNTERS, LAYERS, MARKS, SEVERITIES
from zonestore.model.times import LOST
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, contiguous, group_rows, to_numpy, totals_by, unique

_MESSAGE_ID = np.dtype([("id", "<u8")])
_PLOT_FORMATS = {unit: format for format, unit in wire.PLOT_UNITS.items()}
_USUAL_SEVERITY = SEVERITIES.index("info")
_OPAQUE = 0xFF000000
_MOST_FRAMES = (1 << 16) - 1


def tracks_of(export: Export, *layers: str) -> Ints:
    """The tracks on which some layers have rows."""
    held = [export.layers[name] for name in layers if name in export.layers]
    return unique(np.concatenate([np.zeros(0, np.int32), *(one.path_tracks() for one in held)]))


class _Lists:
    """Numbered lists of records. They are added in any order, and then read in order of time."""

    def __init__(self, record: np.dtype[Any], count: int, cleanup: ExitStack) -> None:
        self._record = record
        self._cleanup = cleanup
        self._sorter = cleanup.enter_context(closing(limits.DEFAULT.sorter("list")))
        self.lengths = np.zeros(count, np.int64)
        self.added = 0

    def add(self, lists: Ints, times: Ints, records: NDArray[Any]) -> None:
        whole = pa.Array.from_buffers(pa.binary(records.itemsize), len(records), [None, pa.py_buffer(records)])
        order = self.added + np.arange(len(records))
        self._sorter.add(pa.table({"list": lists, "start_ns": times, "order": order, "record": whole}))
        np.add.at(self.lengths, lists, 1)
        self.added += len(records)

    def encode(self, number: int) -> Iterator[bytes]:
        if self.lengths[number]:
            file, firsts = self._sorted
            yield from file.pieces(int(firsts[number]), int(self.lengths[number]))

    @cached_property
    def _sorted(self) -> tuple[Paged, Ints]:
        file, last_list, last_ns = Paged(self._record, self._cleanup), -1, 0
        for rows in self._sorter.sorted():
            whole, lists, times = contiguous(rows["record"]), to_numpy(rows["list"]), to_numpy(rows["start_ns"])
            at = whole.offset * self._record.itemsize
            records = np.frombuffer(whole.buffers()[1], self._record, len(whole), at).copy()
            if "time" in (self._record.names or ()):
                records["time"] = np.where(np.diff(lists, prepend=last_list), times, np.diff(times, prepend=last_ns))
            file.append(records)
            last_list, last_ns = lists[-1], times[-1]
        return file, np.cumsum(self.lengths) - self.lengths


class Layers:
    """`threads` gives, for each track with marks or allocations, the place of its thread in the capture's table."""

    def __init__(self, export: Export, clock: Clock, strings: StringTable, threads: Ints, cleanup: ExitStack) -> None:
        self.omissions = Omissions(export)
        self._export = export
        self._clock = clock
        self._strings = strings
        self._threads = threads
        self._cleanup = cleanup
        # The names of plots and pools, by their literal keys.
        self.literals = np.zeros(0, wire.NAMED)
        # For the manifest: what each plot and each pool was.
        self.plots: list[dict[str, Any]] = []
        self.pools: dict[int, str] = {}
        # What stands before, and for a pool also after, each list of points and of blocks.
        self._plots: dict[int, bytes] = {}
        self._pools: list[tuple[bytes, bytes]] = []
        self._stacks = bytes(16)
        self._messages = _Lists(wire.MESSAGE_WITH_SEVERITY, 1, cleanup)
        self._message_ids = _Lists(_MESSAGE_ID, wire.MOST_THREADS, cleanup)
        for name, add in ((COUNTERS, self._add_plots), (ALLOCATIONS, self._add_pools), (MARKS, self._add_messages)):
            if name in export.layers:
                add(export.layers[name])

    def messages(self) -> Iterator[bytes]:
        yield struct.pack("<Q", self._messages.added)
        yield from self._messages.encode(0)

    def message_ids(self, thread: int) -> Iterator[bytes]:
        yield struct.pack("<Q", self._message_ids.lengths[thread])
        yield from self._message_ids.encode(thread)

    def after_zones(self) -> Iterator[bytes]:
        """The plots, the pools and the stacks."""
        yield struct.pack("<Q", len(self._plots))
        for number, head in self._plots.items():
            yield head
            yield from self._points.encode(number)
        # Tracy needs its unnamed pool, even if that is empty.
        lacks_default = 0 not in self.pools
        yield struct.pack("<QQ", len(self._pools) + lacks_default, self._blocks.added if self._pools else 0)
        yield bytes(64 * lacks_default)
        for number, (head, tail) in enumerate(self._pools):
            yield head
            yield from self._blocks.encode(number)
            yield tail
        yield self._stacks

    def _batches(self, name: str, *columns: str) -> Iterator[tuple[pa.RecordBatch, Ints, Ints]]:
        """Rows, their paths, and their starts on the capture's clock."""
        recordings = self._export.layers[name].path_recordings()
        for rows in self.omissions.batches(name, ["path_id", *columns], with_stacks=name == ALLOCATIONS):
            paths = to_numpy(rows["path_id"])
            times = to_numpy(rows["start_ns"]) - self._clock.zero_ns(int(recordings[paths[0]]))
            if not (fits := (times >= 0) & (times <= self._clock.last_ns)).all():
                self.omissions.add(f"{LAYERS[name].noun}s that lie many hours from the zones")
                rows, paths, times = rows.filter(fits), paths[fits], times[fits]
            if len(rows):
                yield rows, paths, times

    def _keys(self, names: Sequence[str], tracks: Ints) -> list[int]:
        """Adds literals. A name that several have gets that of the context before it."""
        contexts = self._export.contexts["name"].take(self._export.tracks["context_id"].take(tracks)).to_pylist()
        uses = Counter(names)
        shown = [name if uses[name] == 1 else f"{own}: {name}" for name, own in zip(names, contexts, strict=True)]
        keys = wire.FIRST_WRITTEN_KEY + len(self.literals) + np.arange(len(names))
        added = np.rec.fromarrays([keys, self._strings.add(shown, wire.MOST_PLOT_NAME_BYTES)], wire.NAMED)
        self.literals = np.append(self.literals, added)
        return keys.tolist()

    def _add_messages(self, marks: Export) -> None:
        threads = self._threads[marks.path_tracks()]
        categories = marks.labels["category"].take(marks.paths["label_id"])
        is_tracys = to_numpy(pc.equal(categories, wire.OWN_MESSAGES))
        if categories.null_count + is_tracys.sum() < len(categories):
            self.omissions.add("the categories of marks")
        for rows, paths, times in self._batches(MARKS, "name", "severity", "args"):
            messages = np.zeros(len(rows), wire.MESSAGE_WITH_SEVERITY)
            indexes = self._strings.add(rows["name"], spare=wire.MOST_THREADS)
            messages["id"] = 1 + self._messages.added + np.arange(len(rows))
            messages["text"]["value"] = np.maximum(indexes, 1) - 1
            messages["text"]["flags"] = np.where(indexes, wire.REF_IS_SET | wire.REF_IS_NUMBER, 0)
            messages["colour"] = self._colours(rows["args"])
            messages["source"] = is_tracys[paths]
            messages["severity"] = to_numpy(pc.index_in(rows["severity"], pa.array(SEVERITIES, TEXT)), _USUAL_SEVERITY)
            self._messages.add(np.zeros(len(rows), np.int32), times, messages)
            self._message_ids.add(threads[paths], times, messages["id"].copy())

    def _colours(self, args: pa.Array) -> NDArray[np.uint32]:
        colours = np.full(len(args), wire.NO_COLOUR, np.uint32)
        texts, own = _args.texts_and_colours(args.drop_null())
        colours[to_numpy(args.is_valid())] = np.where(own, own | _OPAQUE, wire.NO_COLOUR)
        if texts.null_count < len(texts):
            self.omissions.add("the arguments of marks")
        return colours

    def _add_plots(self, counters: Export) -> None:
        labels = counters.labels.select(["name", "category"]).take(counters.paths["label_id"])
        of_path, examples = group_rows(labels.append_column("lane", counters.paths["lane_id"]))
        self._points = _Lists(wire.POINT, len(examples), self._cleanup)
        least, most, sums = (np.full(len(examples), first) for first in (np.inf, -np.inf, 0.0))
        units: dict[int, str | None] = {}
        for rows, paths, times in self._batches(COUNTERS, "value", "unit"):
            values = to_numpy(rows["value"].fill_null(np.nan))
            if not (is_finite := np.isfinite(values)).all():
                self.omissions.add("counter values that are not finite")
            plots, firsts = np.unique(of_path[paths], return_index=True)
            units |= zip(plots.tolist(), rows["unit"].take(firsts).to_pylist(), strict=True)
            plots, times, values = of_path[paths[is_finite]], times[is_finite], values[is_finite]
            self._points.add(plots, times, np.asarray(np.rec.fromarrays([times, values], wire.POINT)))
            with np.errstate(over="ignore", invalid="ignore"):
                for figures, fold in ((least, np.minimum), (most, np.maximum), (sums, np.add)):
                    fold.at(figures, plots, values)
        plots = np.flatnonzero(self._points.lengths)
        tracks, labels = counters.path_tracks()[examples[plots]], labels.take(examples[plots])
        keys = self._keys(labels["name"].to_pylist(), tracks)
        for plot, track, label, key in zip(plots.tolist(), tracks.tolist(), labels.to_pylist(), keys, strict=True):
            self.plots.append(label | {"unit": units[plot], "track": track})
            format, length = _PLOT_FORMATS.get(units[plot] or "", 0), self._points.lengths[plot]
            # A user's plot, drawn as filled steps, in a colour that the viewer chooses.
            head = struct.pack("<xB??4xQ", format, True, True, key)
            self._plots[plot] = head + struct.pack("<dddQ", least[plot], most[plot], sums[plot], length)

    def _add_pools(self, allocations: Export) -> None:
        tracks, is_block = allocations.path_tracks(), to_numpy(allocations.paths["count"]) > 0
        names = allocations.labels["name"].take(allocations.paths["label_id"])
        owners = pa.table({"name": names, "context": allocations.tracks["context_id"].take(tracks)})
        of_path = np.zeros(len(tracks), np.int32)
        of_path[is_block], examples = group_rows(owners.filter(is_block))
        examples, count = np.flatnonzero(is_block)[examples], len(examples)
        if (to_numpy(allocations.paths["ending"]) == LOST).any():
            self.omissions.add("which blocks were freed at an unknown time (they now look never freed)")
        stacks = self._add_stacks(allocations, is_block)
        self._blocks = _Lists(wire.BLOCK, count, self._cleanup)
        freed, in_use = np.zeros(count, np.int64), np.zeros(count, np.int64)
        lowest, highest = np.full(count, 2**64 - 1, np.uint64), np.zeros(count, np.uint64)
        for rows, paths, times in self._batches(ALLOCATIONS, "duration_ns", "bytes", "address"):
            blocks, pools = np.zeros(len(rows), wire.BLOCK), of_path[paths]
            blocks["address"], sizes = to_numpy(rows["address"]), to_numpy(rows["bytes"])
            blocks["size"] = sizes = np.clip(sizes, 0, wire.MOST_BLOCK_BYTES)
            blocks["lifetime"] = np.minimum(to_numpy(rows["duration_ns"], wire.NEVER), self._clock.last_ns - times)
            is_freed = blocks["lifetime"] >= 0
            blocks["thread"], blocks["stack"] = self._threads[tracks[paths]], _uint24(stacks[paths])
            # Who freed a block is not known.
            blocks["freeing_thread"] = blocks["thread"] * is_freed
            self._blocks.add(pools, times, blocks)
            freed += np.bincount(pools[is_freed], minlength=count)
            in_use += totals_by(pools, sizes * ~is_freed, count)
            np.minimum.at(lowest, pools, blocks["address"])
            np.maximum.at(highest, pools, blocks["address"] + sizes.astype(np.uint64))
        own_names = names.take(examples).to_pylist()
        for pool, (name, key) in enumerate(zip(own_names, self._keys(own_names, tracks[examples]), strict=True)):
            key, length = 0 if name == wire.DEFAULT_POOL and 0 not in self.pools else key, self._blocks.lengths[pool]
            self.pools[key] = name
            head = struct.pack("<4Q", key, length, length - freed[pool], freed[pool])
            self._pools.append((head, struct.pack("<QQqQ", highest[pool], lowest[pool], in_use[pool], key)))

    def _add_stacks(self, allocations: Export, is_block: NDArray[np.bool_]) -> Ints:
        """Returns the number of each path's stack. A frame's address is made up of the id of its label."""
        parents, labels, depths = (to_numpy(allocations.paths[name]) for name in ("parent_id", "label_id", "depth"))
        callers = unique(parents[is_block & (parents >= 0)])
        if len(callers) >= wire.STACK_NUMBERS or depths.max(initial=0) > _MOST_FRAMES:
            self.omissions.add("the stacks of allocations")
            return np.zeros(len(parents), np.int64)
        # In words of 16 bits, a stack is its length and then four for each address.
        sizes = 1 + 4 * (depths[callers].astype(np.int64) + 1)
        words, at, frames = np.zeros(sizes.sum(), "<u2"), np.cumsum(sizes) - sizes + 1, callers
        words[at - 1] = depths[callers] + 1
        while len(frames):
            words[at + 1], words[at] = np.divmod(labels[frames] + 1, 1 << 16)
            at, frames = at[parents[frames] >= 0] + 4, parents[frames][parents[frames] >= 0]
        used = unique(labels[unique(parents[parents >= 0])])
        own = allocations.labels.take(used)
        symbols = np.zeros(len(used), [("head", wire.FRAMES_HEAD), ("frame", wire.FRAME)])
        heads, symbol = symbols["head"], symbols["frame"]
        heads["address"], heads["count"], symbol["line"] = used + 1, 1, np.maximum(to_numpy(own["line"]), 0)
        files = own["file"].fill_null(wire.UNKNOWN_FILE)
        for field, texts in (
            (heads["image"], own["category"]),
            (symbol["function"], own["name"]),
            (symbol["file"], files),
        ):
            field[:] = _uint24(self._strings.add(contiguous(texts)))
        self._stacks = struct.pack("<Q", len(callers)) + words.tobytes() + listed(symbols)
        return np.where(is_block & (parents >= 0), callers.searchsorted(parents) + 1, 0)


def _uint24(values: NDArray[Any]) -> NDArray[np.uint8]:
    return values.astype("<u4").view(np.uint8).reshape(-1, 4)[:, :3]
