# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, operator"
"""Notes each flow that passes through a track event."""

import cython
from cython.cimports.libc.stdint import int32_t, uint64_t
from cython.cimports.zonestore.formats.ftrace.records import Subject
from cython.cimports.zonestore.formats.perfetto import wire
from cython.cimports.zonestore.formats.perfetto._sequences import Sequences
from cython.cimports.zonestore.formats.perfetto.records import ARRIVES, ENDS, LEAVES, FlowEvent
from cython.cimports.zonestore.formats.perfetto.repeated import Repeated, next_value, repeated
from cython.cimports.zonestore.native._buffers import Buffer, Interner
from cython.cimports.zonestore.native._protobuf import Fields, find, next_field

TAGS = cython.declare(
    uint64_t[4], [wire.EVENT_FLOW, wire.EVENT_OLD_FLOW, wire.EVENT_LAST_FLOW, wire.EVENT_OLD_LAST_FLOW]
)


class FlowReader:
    def __cinit__(self, sequences: Sequences) -> None:
        self.sequences, self.rows, self.tracks = sequences, Buffer(), Interner()

    def track(self, track: Subject) -> int32_t:
        """The `to` of an event that is no slice. A place for it would change the order of the zones' lanes."""
        return ~self.tracks.intern(cython.address(track), cython.sizeof(Subject))

    def read(self, event: Fields, legacy: Fields, binding: int32_t, to: int32_t) -> cython.int:
        bound: Fields = find(legacy, wire.LEGACY_BIND_ID)
        direction: uint64_t = find(legacy, wire.LEGACY_FLOW_DIRECTION).value
        if bound.tag and direction:
            role: int32_t = (ARRIVES if direction & wire.FLOW_IN else 0) | (LEAVES if direction & wire.FLOW_OUT else 0)
            self.add(bound.value, role, binding, to)
        # Few events have more than one of these fields, whose numbers are all below 64.
        present: uint64_t = 0
        rest: Fields = event
        while next_field(cython.address(rest)):
            present |= cython.cast(uint64_t, 1) << (rest.tag >> 3 & 63)
        field: cython.int
        for field in range(4):
            ids: Repeated = repeated(event, TAGS[field])
            while present >> (TAGS[field] >> 3) & 1 and next_value(cython.address(ids)):
                self.add(ids.value, ARRIVES | (LEAVES if field < 2 else ENDS), binding, to)
        return 0

    def add(self, id: uint64_t, role: int32_t, binding: int32_t, to: int32_t) -> cython.int:
        row = cython.cast(cython.pointer[FlowEvent], self.rows.extend(cython.sizeof(FlowEvent)))
        row[0] = FlowEvent(
            time=self.sequences.time, id=id, to=to, clock=self.sequences.clock, role=role, binding=binding
        )
        return 0
