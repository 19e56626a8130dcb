# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, operator"
"""Reads GPU render stages into rows."""

import cython
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint32_t, uint64_t
from cython.cimports.libc.string import strlen
from cython.cimports.zonestore.formats.perfetto import wire
from cython.cimports.zonestore.formats.perfetto._annotations import Annotations
from cython.cimports.zonestore.formats.perfetto._sequences import Sequences, meaning_of
from cython.cimports.zonestore.formats.perfetto._slices import BY_CORRELATION, BY_STAGE, Slices
from cython.cimports.zonestore.native._json import append_string
from cython.cimports.zonestore.native._maps import PairMap
from cython.cimports.zonestore.native._protobuf import Fields, fields_of, find, inside, next_field
from cython.cimports.zonestore.native.spans import Span, take_number

from zonestore.formats.perfetto.records import Meaning, Owner, RowKind, Work

CORRELATION = cython.declare(uint8_t, Meaning.CORRELATION)
QUEUE = cython.declare(int32_t, Owner.QUEUE)
STAGE = cython.declare(int32_t, Work.STAGE)
COMPLETE = cython.declare(int32_t, RowKind.COMPLETE)


class StageReader:
    def __cinit__(self, sequences: Sequences, slices: Slices, annotations: Annotations) -> None:
        self.sequences, self.slices, self.annotations, self.specified = sequences, slices, annotations, PairMap()

    def render_stage(self, stage: Fields) -> cython.int:
        faults: int64_t = stage.faults[0]
        field: Fields = find(stage, wire.STAGE_SPECIFICATIONS)
        if stage.faults[0] != faults:
            return 0
        self.specify(inside(cython.address(field)))
        field = find(stage, wire.STAGE_EVENT_ID)
        if not field.tag:
            return 0
        self.slices.link(BY_STAGE, field.value)
        category: int32_t = self.specification(stage, wire.STAGE_IID, wire.STAGE_INDEX)
        name: int32_t = category
        gpu: uint64_t = 0
        queue: uint32_t = 0
        duration: int64_t = 0
        self.annotations.start()
        field = stage
        while next_field(cython.address(field)):
            if field.tag == wire.STAGE_DURATION:
                duration = field.value
            elif field.tag == wire.STAGE_GPU:
                gpu = field.value
            elif field.tag == wire.STAGE_QUEUE_IID or field.tag == wire.STAGE_QUEUE_INDEX:
                queue = field.value
            elif field.tag == wire.STAGE_NAME:
                name = self.sequences.string(field) or name
            elif field.tag == wire.STAGE_NAME_IID:
                name = self.sequences.interned(wire.EVENT_NAMES, field.value) or name
            elif field.tag == wire.STAGE_SUBMISSION:
                self.add_number(b"submission_id", field.value)
            elif field.tag == wire.STAGE_CONTEXT:
                self.add_number(b"context", field.value)
                pid: int32_t = self.sequences.interned(wire.GRAPHICS_CONTEXTS, field.value)
                if pid:
                    self.add_number(b"pid", pid)
            elif field.tag == wire.STAGE_EXTRA:
                self.add_extra(inside(cython.address(field)))
            elif field.tag == wire.STAGE_LAUNCH:
                self.add_launch(inside(cython.address(field)))
        self.annotations.end()
        queue_name: int32_t = self.specification(stage, wire.STAGE_QUEUE_IID, wire.STAGE_QUEUE_INDEX)
        place: int32_t = self.slices.part(self.slices.track(QUEUE, gpu << 32 | queue, 0), STAGE, queue_name)
        return self.slices.add(COMPLETE, place, self.slices.label(name, category, 0, STAGE), duration)

    def specify(self, specifications: Fields) -> cython.int:
        """Notes the older form of names, which go by position: for this sequence, and for those that have none."""
        counts = cython.declare(uint64_t[2], [0, 0])
        while next_field(cython.address(specifications)):
            if specifications.tag == wire.SPECIFIED_QUEUE or specifications.tag == wire.SPECIFIED_STAGE:
                is_stage: cython.bint = specifications.tag == wire.SPECIFIED_STAGE
                table: uint64_t = wire.STAGE_INDEX if is_stage else wire.STAGE_QUEUE_INDEX
                name: int32_t = self.sequences.string(find(inside(cython.address(specifications)), wire.SPECIFIED_NAME))
                self.specified.slot(table << 32 | self.sequences.current.number, counts[is_stage])[0] = name
                self.specified.slot(table, counts[is_stage])[0] = name
                counts[is_stage] += 1
        return 0

    def specification(self, stage: Fields, iid_tag: uint64_t, index_tag: uint64_t) -> int32_t:
        iid: Fields = find(stage, iid_tag)
        if iid.tag:
            return self.sequences.interned(wire.GPU_SPECIFICATIONS, iid.value)
        index: uint64_t = find(stage, index_tag).value
        name: int64_t = self.specified.slot(index_tag << 32 | self.sequences.current.number, index)[0]
        return name if name >= 0 else max(self.specified.slot(index_tag, index)[0], 0)

    def add_extra(self, extra: Fields) -> cython.int:
        name: int32_t = self.sequences.string(find(extra, wire.EXTRA_NAME))
        value: Fields = find(extra, wire.EXTRA_VALUE)
        if self.annotations.key(name):
            append_string(self.slices.args.bytes, value.data, value.value)
        digits: Span = Span(value.data, value.data + value.value)
        correlation: int64_t = 0
        if meaning_of(self.sequences, name) == CORRELATION and take_number(
            cython.address(digits), cython.address(correlation)
        ):
            self.slices.link(BY_CORRELATION, correlation)
        return 0

    def add_launch(self, launch: Fields) -> cython.int:
        axis: uint64_t
        while next_field(cython.address(launch)):
            if launch.tag == wire.LAUNCH_ARG:
                self.add_argument(inside(cython.address(launch)))
            elif (launch.tag == wire.LAUNCH_GRID and self.key(b"grid")) or (
                launch.tag == wire.LAUNCH_BLOCK and self.key(b"block")
            ):
                for axis in range(1, 4):
                    self.slices.args.bytes.append_byte(ord("[") if axis == 1 else ord(","))
                    self.slices.args.bytes.append_decimal(find(inside(cython.address(launch)), axis << 3).value)
                self.slices.args.bytes.append_byte(ord("]"))
        return 0

    def add_argument(self, argument: Fields) -> cython.int:
        name: int32_t = 0
        value: Fields = fields_of(argument.at, 0, argument.faults)
        while next_field(cython.address(argument)):
            if argument.tag == wire.ARG_NAME_IID:
                name = self.sequences.interned(wire.LAUNCH_ARG_NAMES, argument.value)
            elif argument.tag == wire.ARG_NAME:
                name = self.sequences.string(argument)
            elif argument.tag == wire.ARG_INT or argument.tag == wire.ARG_UINT:
                value = argument
                value.tag = wire.ANNOTATION_INT if argument.tag == wire.ARG_INT else wire.ANNOTATION_UINT
            elif argument.tag == wire.ARG_STRING_IID:
                value = argument
                value.tag = wire.ANNOTATION_STRING_IID
            elif argument.tag == wire.ARG_DOUBLE or argument.tag == wire.ARG_STRING:  # numbered as in an annotation
                value = argument
        return self.annotations.scalar(cython.address(value)) if self.annotations.key(name) else 0

    def add_number(self, name: cython.p_const_char, value: int64_t) -> cython.int:
        return self.slices.args.bytes.append_decimal(value) if self.key(name) else 0

    def key(self, name: cython.p_const_char) -> cython.int:
        return self.annotations.key(self.sequences.strings.intern(name, strlen(name)))
