"""Reads a capture from its first byte to its last, and streams its zones into an import."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zonestore.formats.carried import unpacked
from zonestore.formats.manifest import checking
from zonestore.formats.source import Source
from zonestore.formats.tracy import layout as wire
from zonestore.formats.tracy._body import Body
from zonestore.formats.tracy._timeline import Walker
from zonestore.formats.tracy.batches import Batch, Batches
from zonestore.formats.tracy.container import Blocks
from zonestore.formats.tracy.labels import Labels
from zonestore.formats.tracy.locks import read_locks
from zonestore.formats.tracy.lookup import Extras
from zonestore.formats.tracy.memory import Memory
from zonestore.formats.tracy.messages import Messages
from zonestore.formats.tracy.plots import read_plots
from zonestore.formats.tracy.preamble import Preamble
from zonestore.formats.tracy.queues import Queues
from zonestore.formats.tracy.samples import Samples
from zonestore.formats.tracy.stacks import Stacks
from zonestore.formats.tracy.switches import Switches
from zonestore.formats.tracy.threads import Threads
from zonestore.ingest import Lane
from zonestore.ingest.idling import may_be_idle_waits
from zonestore.ingest.interface import ANY_LANE, Ingest
from zonestore.ingest.layout import Nesting
from zonestore.model.errors import FormatVersionError, InputError
from zonestore.model.warnings import Problem
from zonestore.model.zone_event import API, GPU
from zonestore.native.arrays import run_starts, to_arrow
from zonestore.runtime.spill import Spill

# The number of zones, and of zones with children. The first can be too low, so neither is used.
_TOTALS = (8, 8)
_NO_LANE = -1
_GPU_ZONE_BYTES = 64
_MOST_GPU_CONTEXTS = 1 << 16
_MOST_THREADS = 1 << 20


def read_capture(source: Source, ingest: Ingest) -> None:
    with ExitStack() as cleanup:
        file = cleanup.enter_context(cleanup.enter_context(source.local_file()).open("rb", buffering=0))
        try:
            blocks = cleanup.enter_context(Blocks(file, source))
            body = Body(blocks, blocks.most_bytes, source.most_unpacked)
            version = _read_version(body)
            read = _read_newer if version > wire.NEWEST else _read_known
            read(body, version, ingest, cleanup)
        except EOFError:
            raise InputError("the file is cut short or damaged before its first zone") from None
    for type, count in body.skipped.items():
        ingest.report.skip(type, count)


def _read_version(body: Body) -> wire.Version:
    if body.read(len(wire.BODY_MAGIC)) != wire.BODY_MAGIC:
        raise InputError("the file is damaged: it is compressed like a Tracy capture, but its content is not one")
    version = wire.Version(*body.read(3))
    if version < wire.OLDEST:
        raise FormatVersionError(
            f"the capture is from Tracy {version}, and the oldest that zonestore reads is {wire.OLDEST}; "
            "upgrade it with tracy-update from Tracy 0.8"
        )
    return version


def _read_known(body: Body, version: wire.Version, ingest: Ingest, cleanup: ExitStack) -> None:
    capture = _Capture(body, wire.layout_of(version), ingest, cleanup)
    try:
        capture.read_zones()
        try:
            capture.read_rest()
        except InputError as error:
            ingest.report.warn(Problem.TRACY_DAMAGED_TAIL, example=str(error), position=_position(body))
    except EOFError:
        ingest.report.warn(Problem.TRUNCATED, position=_position(body))
    capture.finish()


def _read_newer(body: Body, version: wire.Version, ingest: Ingest, cleanup: ExitStack) -> None:
    """A higher number may or may not mean a new layout. Only a walk that ends exactly at the end is believed."""
    try:
        capture = _Capture(body, wire.layout_of(wire.NEWEST), ingest, cleanup)
        capture.read_zones()
        capture.read_rest()
    except (EOFError, InputError) as error:
        raise FormatVersionError(
            f"the capture is from Tracy {version}, and its layout differs from that of {wire.NEWEST}, "
            "the newest that zonestore reads; upgrade zonestore, or record with that version"
        ) from error
    capture.finish()
    ingest.report.warn(Problem.TRACY_NEWER_VERSION, example=f"{version} read as {wire.NEWEST}")


def _position(body: Body) -> str:
    return f"byte {body.position} after decompression"


class _Capture:
    def __init__(self, body: Body, layout: wire.Layout, ingest: Ingest, cleanup: ExitStack) -> None:
        self._body = body
        self._layout = layout
        self._ingest = ingest
        self._preamble = Preamble(body, layout, ingest, cleanup)
        self._threads = threads = Threads(ingest, self._preamble)
        read_locks(body, ingest, self._preamble, threads)
        self._messages = Messages(body, layout.message, cleanup)
        self._extras = Extras(body, cleanup)
        self._samples, self._memory = Samples(body, layout, cleanup), Memory(ingest, self._preamble, threads)
        self._stacks = Stacks(self._preamble.strings, cleanup)
        self._switches = Switches(ingest, threads, self._preamble.all_threads, cleanup)
        # For each GPU lane, where its launchers are unless a zone names its own thread.
        self._launch_lanes: dict[int, int] = {}
        self._restored = self._restored_lanes()
        # Timelines that are joined again must be sorted, and then so must all that comes after them. Nor can zones be
        # written at once whose role depends on their whole thread.
        self._in_order = all(lane.nesting == Nesting.STATED for lane in self._restored.values())
        self._in_order &= bool(self._restored) or not may_be_idle_waits(
            self._preamble.locations.names(self._preamble.strings)
        )

    def read_zones(self) -> None:
        self._ingest.declare(GPU)
        with self._batches(self._emit_cpu, gpu=False) as batches:
            self._read_threads(batches)
        with self._batches(self._emit_gpu, gpu=True) as batches:
            self._body.skip(_TOTALS)
            for number in range(self._count("GPU contexts", _MOST_GPU_CONTEXTS)):
                self._read_gpu_context(number, batches)

    def read_rest(self) -> None:
        body = self._body
        read_plots(body, self._layout, self._ingest, self._preamble, self._threads)
        self._memory.read(body)
        self._stacks.read(body)
        body.skip(self._layout.before_images)
        images = body.count(5)
        for _ in range(images):
            # A width, a height, a flag, and half a byte a pixel.
            body.skip((body.uint(2) * body.uint(2) // 2 + 1,))
        self._ingest.report.skip("frame images", images)
        self._switches.read(body, self._layout.switch)
        body.skip(self._layout.after_switches)
        if not body.at_end():
            raise InputError("bytes follow the last section")

    def finish(self) -> None:
        """Adds the records that waited for later sections, with as much of those as could be read."""
        ingest, threads = self._ingest, self._threads
        self._messages.add(ingest, self._preamble.strings, threads)
        self._samples.add(ingest, self._stacks, threads)
        self._memory.add_stacks(self._stacks)
        self._switches.add()
        threads.place()
        ingest.report.skip("call stacks", self._stacks.unkept)

    def _restored_lanes(self) -> dict[int, Lane]:
        """By thread, for a capture that zonestore wrote."""
        if not (restorer := self._preamble.restorer):
            return {}
        self._ingest.complete = partial(unpacked, columns=restorer.columns, in_text=True)
        with checking():
            parts = Counter(lane for _, lane in restorer.more["threads"])
            return {
                thread: restorer.stated_lane(lane, thread, parts[lane]) for thread, lane in restorer.more["threads"]
            }

    def _count(self, what: str, most: int) -> int:
        if (count := self._body.uint()) > most:
            raise InputError(f"the file is damaged: it has more than {most:,} {what}")
        return count

    @contextmanager
    def _batches(self, emit: Callable[[Labels, Batch], None], *, gpu: bool) -> Iterator[Batches]:
        labels = Labels(
            self._ingest, self._preamble.strings, self._preamble.locations, self._preamble.restorer, gpu=gpu
        )
        budget = self._ingest.budget
        rows = min(budget.group_rows, budget.group_bytes // _GPU_ZONE_BYTES) if gpu else budget.group_rows
        walker = Walker(self._body, rows, gpu=gpu, has_query_ids=self._layout.has_query_ids)
        with closing(Spill()) as spill:
            batches = Batches(walker, spill, partial(emit, labels))
            try:
                yield batches
            except EOFError:
                batches.flush()
                raise
            batches.flush()
        if labels.has_calls:
            self._ingest.declare_shared(API, "cpu")

    def _read_threads(self, batches: Batches) -> None:
        body, threads = self._body, self._threads
        if not self._restored:
            threads.process()
        body.skip(_TOTALS)
        for _ in range(self._count("threads", _MOST_THREADS)):
            thread = body.uint()
            body.skip(self._layout.before_cpu_timeline)
            if roots := body.uint(4):
                threads.with_zones[thread] = self._restored.get(thread) or threads.zones_lane(thread)
                batches.walk(threads.with_zones[thread].id, roots)
            self._messages.claim(threads, thread)
            self._samples.read(thread)

    def _lane_id(self, thread: int) -> int:
        return lane.id if (lane := self._threads.with_zones.get(thread)) else _NO_LANE

    def _read_gpu_context(self, number: int, batches: Batches) -> None:
        body, ingest = self._body, self._ingest
        owner = body.uint()
        # Whether it is calibrated, its number of zones, and its period, which the times already include.
        body.skip((1, 8, 4))
        api = wire.GPU_APIS.get(body.uint(1))
        name = self._preamble.string(body.uint(3)) or f"{api or 'GPU'} context {number}"
        queues = Queues(ingest, number, name, api=api, **self._preamble.facts)
        body.skip(self._layout.before_gpu_timelines)
        for _ in range(self._count("threads", _MOST_THREADS)):
            thread = body.uint()
            if roots := body.uint():
                is_stream = api == "CUDA" and thread not in self._restored
                lane = self._restored.get(thread) or ingest.lane(
                    queues.cuda_stream(thread, self._preamble.thread_name(thread)) if is_stream else queues.whole(),
                    Nesting.STATED,
                )
                self._launch_lanes[lane.id] = ANY_LANE if is_stream else self._lane_id(owner or thread)
                batches.walk(lane.id, roots)
        if not (self._restored or queues.is_declared):
            queues.whole()
        body.skip(self._layout.after_gpu_timelines)

    def _emit_cpu(self, labels: Labels, zones: Batch) -> None:
        extras = zones.pop("extra")
        if not extras.any():
            self._stream(labels, zones)
            return
        fields = self._extras.of(extras)
        # One long text can be shared by every zone, so a batch is cut where its texts outgrow a row group.
        parts = np.cumsum(self._preamble.strings.sizes(fields[0])) // self._ingest.budget.group_bytes
        for first, end in pairwise([*run_starts(parts), len(parts)]):
            self._stream(labels, {name: column[first:end] for name, column in zones.items()}, *fields[:, first:end])

    def _emit_gpu(self, labels: Labels, zones: Batch) -> None:
        lanes = zones["lane"]
        firsts = run_starts(lanes)
        usual = np.repeat([self._launch_lanes[lane] for lane in lanes[firsts]], np.diff(firsts, append=len(lanes)))
        threads = zones.pop("thread")
        named = np.array([*map(self._lane_id, self._preamble.threads.tolist()), _NO_LANE])
        launch_lanes = np.where((threads == 0) | (usual == ANY_LANE), usual, named.take(threads, mode="clip"))
        known = {name: to_arrow(zones[name], zones[name] >= 0) for name in ("cpu_start_ns", "cpu_end_ns", "query_id")}
        launch = {"launch_lane": launch_lanes, "launch_ns": known["cpu_start_ns"]}
        self._stream(labels, zones | known | launch)

    def _stream(
        self,
        labels: Labels,
        zones: dict[str, Any],
        texts: NDArray[np.uint32] | None = None,
        names: NDArray[np.uint32] | None = None,
        own_colours: NDArray[np.uint32] | None = None,
    ) -> None:
        slots = zones.pop("location")
        zones["label"] = labels.of(slots, names)
        if texts is not None or labels.any_coloured:
            colours = self._preamble.locations.colours.take(slots)
            zones["args"] = self._preamble.strings.args(
                np.zeros_like(colours) if texts is None else texts,
                colours if own_colours is None else np.where(own_colours, own_colours, colours),
                values_have_hex=self._layout.values_have_hex,
            )
        (self._ingest.stream_zones if self._in_order else self._ingest.add_zones)(**zones)
