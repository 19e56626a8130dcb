# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, operator"
"""The rows of slice events, with their places and labels.

Ends are paired with begins as they arrive. That is final for kernels. For other zones it holds only if their track
turns out to be in time order, as most are, and then spares sorting the begins and ends.
"""

import cython
from cython.cimports.libc.stdint import INT64_MIN, int32_t, int64_t, uint32_t, uint64_t
from cython.cimports.libc.string import memset
from cython.cimports.zonestore.formats.perfetto._sequences import Sequences
from cython.cimports.zonestore.formats.perfetto.records import Label, Place, Row
from cython.cimports.zonestore.native._buffers import Buffer, Texts, reserve
from cython.cimports.zonestore.native._hashing import mixed
from cython.cimports.zonestore.native._maps import PairMap

from zonestore.formats.perfetto.records import RowKind, Work

BEGIN = cython.declare(int32_t, RowKind.BEGIN)
END = cython.declare(int32_t, RowKind.END)
KERNEL_BEGIN = cython.declare(int32_t, RowKind.KERNEL_BEGIN)
KERNEL_END = cython.declare(int32_t, RowKind.KERNEL_END)
COMPLETE = cython.declare(int32_t, RowKind.COMPLETE)
CPU = cython.declare(int32_t, Work.CPU)

# An open begin, in a chain from its track's `top`, or an unused node in the chain from `free`.
Opened = cython.struct(row=int64_t, below=int32_t, name=int32_t)
# The kernel that a sequence has just begun on a track; its row is -1 if there is none.
Kernel = cython.struct(row=int64_t, time=int64_t, clock=int32_t, track=int32_t)


class Slices:
    """A row takes its time from `sequences`, and whatever was appended to `args` and `links` since the last row.

    Only the rows in `extra_rows` have an entry in those two.
    """

    def __cinit__(self, sequences: Sequences) -> None:
        self.sequences, self.args, self.links = sequences, Texts(), Texts()
        self.rows, self.places, self.labels, self.unpaired = Buffer(), Buffer(), Buffer(), Buffer()
        self.track_ids, self.part_ids, self.label_ids, self.kernel_ids = PairMap(), PairMap(), PairMap(), PairMap()
        self.extra_rows, self.opened, self.kernels, self.free = Buffer(), Buffer(), Buffer(), -1

    def place(self, place: int32_t) -> cython.pointer[Place]:
        return cython.cast(cython.pointer[Place], self.places.data) + place

    def new_place(self, owner_type: int32_t, owner: uint64_t, pid: int32_t) -> int32_t:
        id: int32_t = self.places.size // cython.sizeof(Place)
        memset(self.places.extend(cython.sizeof(Place)), 0, cython.sizeof(Place))
        place: cython.pointer[Place] = self.place(id)
        place.owner_type, place.owner, place.machine, place.pid = owner_type, owner, self.sequences.current.machine, pid
        place.work, place.base = CPU, id
        place.first_label = place.top = -1
        place.latest_begin = INT64_MIN
        return id

    def track(self, owner_type: int32_t, owner: uint64_t, pid: int32_t) -> int32_t:
        machine: int32_t = self.sequences.current.machine
        if self.places.size:
            last: cython.pointer[Place] = self.place(self.last_track)
            if last.owner == owner and last.owner_type == owner_type and last.pid == pid and last.machine == machine:
                return self.last_track
        scope: uint64_t = cython.cast(uint32_t, pid)
        id: cython.pointer[int64_t] = self.track_ids.slot(scope << 32 | machine << 8 | owner_type, owner)
        if id[0] < 0:
            id[0] = self.new_place(owner_type, owner, pid)
        self.last_track = id[0]
        return id[0]

    def part(self, track: int32_t, work: int32_t, part: int32_t) -> int32_t:
        id: cython.pointer[int64_t] = self.part_ids.slot(cython.cast(uint64_t, track) << 8 | work, part)
        if id[0] < 0:
            id[0] = self.new_place(self.place(track).owner_type, self.place(track).owner, self.place(track).pid)
            place: cython.pointer[Place] = self.place(id[0])
            place.base, place.work, place.part = track, work, part
        return id[0]

    def label(self, name: int32_t, category: int32_t, location: int32_t, work: int32_t) -> int32_t:
        id: cython.pointer[int64_t] = self.label_ids.slot(
            cython.cast(uint64_t, name) << 32 | category, cython.cast(uint64_t, location) << 8 | work
        )
        if id[0] < 0:
            id[0] = self.labels.size // cython.sizeof(Label)
            label: Label = Label(name=name, category=category, location=location, work=work)
            self.labels.append(cython.address(label), cython.sizeof(Label))
        return id[0]

    def add(self, kind: int32_t, place: int32_t, label: int32_t, detail: int64_t) -> cython.int:
        row: cython.pointer[Row] = cython.cast(cython.pointer[Row], reserve(self.rows, cython.sizeof(Row)))
        self.rows.size += cython.sizeof(Row)
        row[0] = Row(
            time=self.sequences.time, detail=detail, place=place, label=label, clock=self.sequences.clock, kind=kind
        )
        own: cython.pointer[Place] = self.place(place)
        own.nests_by_time |= kind == COMPLETE
        if own.first_label < 0 and label >= 0:
            own.first_label = label
        links: int64_t = (self.links.bytes.size - last_end(self.links)) // 8
        if links or self.args.bytes.size > last_end(self.args):
            self.most_links = max(self.most_links, links)
            self.extra_rows.append_int64(self.count)
            self.args.end_row()
            self.links.end_row()
        self.count += 1
        return 0

    def begin(self, place: int32_t, label: int32_t, name: int32_t) -> cython.int:
        track: cython.pointer[Place] = self.place(self.place(place).base)
        if track.waiting:
            self.settle_kernel(track.base, False)
        if self.free < 0:
            self.free = self.opened.size // cython.sizeof(Opened)
            cython.cast(cython.pointer[Opened], self.opened.extend(cython.sizeof(Opened))).below = -1
        node: cython.pointer[Opened] = cython.cast(cython.pointer[Opened], self.opened.data) + self.free
        node.row, node.below, track.top, self.free = self.count, track.top, self.free, node.below
        node.name = name
        if track.height and track.follows_end:
            track.is_interleaved = True
        if not track.height or self.sequences.time > track.latest_begin:
            track.latest_begin = self.sequences.time
        track.height += 1
        track.has_edges, track.follows_end = True, False
        return self.add(BEGIN, place, label, track.height - 1)

    def begin_kernel(self, place: int32_t, label: int32_t, correlation: int64_t) -> cython.int:
        track: cython.pointer[Place] = self.place(self.place(place).base)
        if track.waiting:
            self.settle_kernel(track.base, False)
        offset: cython.pointer[int64_t] = self.kernel_ids.slot(self.sequences.current.number, track.base)
        if offset[0] < 0:
            offset[0] = self.kernels.size
            self.kernels.extend(cython.sizeof(Kernel))
        kernel: cython.pointer[Kernel] = cython.cast(cython.pointer[Kernel], self.kernels.data + offset[0])
        kernel[0] = Kernel(self.count, self.sequences.time, self.sequences.clock, track.base)
        track.waiting += 1
        return self.add(KERNEL_BEGIN, place, label, correlation)

    def end(self, track: int32_t, name: int32_t) -> cython.int:
        """An end that names another zone than the innermost leaves its track to sorting."""
        own: cython.pointer[Place] = self.place(track)
        begin: int64_t = self.settle_kernel(track, True) if own.waiting else -1
        if begin >= 0:
            return self.add(KERNEL_END, track, -1, begin)
        own.has_edges = own.follows_end = True
        self.has_named_ends |= name != 0
        if own.height:
            node: cython.pointer[Opened] = cython.cast(cython.pointer[Opened], self.opened.data) + own.top
            begin, node.below, self.free, own.top = node.row, self.free, own.top, node.below
            own.height -= 1
            if name and name != node.name:
                # It may close an outer zone, which the inner one then outlasts.
                own.needs_sorting = own.nests_by_time = True
            if own.height and self.sequences.time <= own.latest_begin:
                own.ends_early = True
        return self.add(END, track, ~name, begin)

    def settle_kernel(self, track: int32_t, by_end: cython.bint) -> int64_t:
        """Returns the row of the kernel that this event ends, or -1. One that it does not end is left to sorting."""
        offset: int64_t = self.kernel_ids.slot(self.sequences.current.number, track)[0]
        if offset < 0:
            return -1
        kernel: cython.pointer[Kernel] = cython.cast(cython.pointer[Kernel], self.kernels.data + offset)
        row: int64_t = kernel.row
        if row < 0:
            return -1
        kernel.row = -1
        self.place(track).waiting -= 1
        if by_end and (self.sequences.time >= kernel.time or self.sequences.clock != kernel.clock):
            return row
        self.unpaired.append_int64(row)
        self.place(track).needs_sorting = True
        return -1

    def last_row(self) -> cython.pointer[Row]:
        """Only right after it was added."""
        return cython.cast(cython.pointer[Row], self.rows.data + self.rows.size) - 1

    def link(self, sort: uint64_t, id: uint64_t) -> cython.int:
        """Unlike a flow's, these ids hold only on their machine."""
        return self.links.bytes.append_int64(mixed(mixed(sort, self.sequences.current.machine), id))

    def sizes(self) -> tuple[int, int]:
        """The bytes in `args` and in `links`."""
        return self.args.bytes.size, self.links.bytes.size

    def finish(self) -> None:
        """Leaves the kernels that still wait for their next event to sorting."""
        kernels: cython.pointer[Kernel] = cython.cast(cython.pointer[Kernel], self.kernels.data)
        count: int64_t = self.kernels.size // cython.sizeof(Kernel)
        at: int64_t
        for at in range(count):
            if kernels[at].row >= 0:
                self.unpaired.append_int64(kernels[at].row)
                self.place(kernels[at].track).needs_sorting = True


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def last_end(texts: Texts) -> int64_t:
    return cython.cast(cython.pointer[int64_t], texts.ends.data + texts.ends.size - 8)[0]
