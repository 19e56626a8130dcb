# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, operator"
"""Reads sampled stacks: those of Linux's perf events, and Chrome's own."""

import cython
from cython.cimports.libc.stdint import int32_t, int64_t, uint32_t, uint64_t
from cython.cimports.zonestore.formats.ftrace._entries import Entries
from cython.cimports.zonestore.formats.ftrace.records import Subject
from cython.cimports.zonestore.formats.perfetto import wire
from cython.cimports.zonestore.formats.perfetto._sequences import Sequences
from cython.cimports.zonestore.formats.perfetto.records import Call, Frame, Sequence
from cython.cimports.zonestore.formats.perfetto.repeated import Repeated, next_value, repeated
from cython.cimports.zonestore.native._buffers import Interner
from cython.cimports.zonestore.native._maps import PairMap
from cython.cimports.zonestore.native._protobuf import Fields, find

from zonestore.formats.perfetto.records import Owner

THREAD = cython.declare(int32_t, Owner.THREAD)


class SampleReader:
    """An entry's subject is its thread, and its detail the innermost of its `calls`.

    Stacks, frames and mappings may be interned in any order, so each is read when a sample first needs it.
    """

    def __cinit__(self, sequences: Sequences) -> None:
        self.sequences, self.entries, self.frames, self.calls = sequences, Entries(), Interner(), Interner()
        self.known = PairMap()

    def perf_sample(self, sample: Fields) -> cython.int:
        if find(sample, wire.SAMPLE_RECORDS_LOST).value:
            self.lost += 1
            return 0
        tid: uint32_t = find(sample, wire.SAMPLE_TID).value
        thread: Subject = Subject(tid, THREAD, 0, find(sample, wire.SAMPLE_PID).value, self.sequences.current.machine)
        return self.add(thread, find(sample, wire.SAMPLE_STACK_IID).value, sample.faults)

    def streaming_profile(self, profile: Fields) -> cython.int:
        """Samples of the sequence's thread, each of which moves the sequence's running time."""
        sequence: cython.pointer[Sequence] = self.sequences.current
        stacks: Repeated = repeated(profile, wire.PROFILE_STACK_IID)
        steps: Repeated = repeated(profile, wire.PROFILE_DELTA_US)
        while next_value(cython.address(steps)):
            sequence.legacy_us += steps.value
            if next_value(cython.address(stacks)):
                self.sequences.set_legacy_time(sequence.legacy_us)
                self.add(Subject(sequence.tid, THREAD, 0, sequence.pid, sequence.machine), stacks.value, profile.faults)
        return 0

    def add(self, thread: Subject, stack_iid: uint64_t, faults: cython.pointer[int64_t]) -> cython.int:
        call: int32_t = self.innermost_call(self.sequences.interned(wire.STACKS, stack_iid), faults)
        if call < 0:
            self.stackless += 1
            return 0
        return self.entries.add(self.sequences.time, self.sequences.clock, self.entries.subject(thread), call)

    def innermost_call(self, stack: int32_t, faults: cython.pointer[int64_t]) -> int32_t:
        call: Call = Call(frame=0, caller=self.cached(wire.STACKS, stack)[0])
        if call.caller < 0:
            frames: Repeated = repeated(self.sequences.message(stack, faults), wire.STACK_FRAME_IID)
            while next_value(cython.address(frames)):
                call.frame = self.frame(frames.value, faults)
                call.caller = self.calls.intern(cython.address(call), cython.sizeof(Call))
            self.cached(wire.STACKS, stack)[0] = call.caller
        return call.caller

    def frame(self, iid: uint64_t, faults: cython.pointer[int64_t]) -> int32_t:
        entry: int32_t = self.sequences.interned(wire.FRAMES, iid)
        number: cython.pointer[int64_t] = self.cached(wire.FRAMES, entry)
        if number[0] >= 0:
            return number[0]
        stated: Fields = self.sequences.message(entry, faults)
        mapping: Fields = self.sequences.message(
            self.sequences.interned(wire.MAPPINGS, find(stated, wire.FRAME_MAPPING_IID).value), faults
        )
        frame: Frame = Frame(
            address=find(stated, wire.FRAME_ADDRESS).value,
            function=self.sequences.interned(wire.FUNCTION_NAMES, find(stated, wire.FRAME_FUNCTION_IID).value),
            file=self.sequences.interned(wire.SOURCE_PATHS, find(stated, wire.FRAME_FILE_IID).value),
            line=find(stated, wire.FRAME_LINE).value,
            module=0,
            build=self.sequences.interned(wire.BUILD_IDS, find(mapping, wire.MAPPING_BUILD_IID).value),
            padding=0,
        )
        path: Repeated = repeated(mapping, wire.MAPPING_PATH_IID)
        while next_value(cython.address(path)):
            frame.module = self.sequences.interned(wire.MAPPING_PATHS, path.value)
        number[0] = self.frames.intern(cython.address(frame), cython.sizeof(Frame))
        return number[0]

    def cached(self, table: uint64_t, entry: int32_t) -> cython.pointer[int64_t]:
        """What an interned message was found to mean, which holds until its sequence is cleared."""
        generation: uint64_t = self.sequences.current.generation
        return self.known.slot(table << 32 | self.sequences.current.number, generation << 32 | entry)
