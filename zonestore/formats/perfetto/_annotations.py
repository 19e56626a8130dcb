# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, operator"
"""Writes an event's debug annotations as one JSON object."""

import cython
from cython.cimports.libc.math import isfinite
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint64_t
from cython.cimports.libc.stdio import snprintf
from cython.cimports.libc.stdlib import strtod
from cython.cimports.libc.string import memcmp, memcpy, memset, strpbrk
from cython.cimports.zonestore.formats.perfetto import wire
from cython.cimports.zonestore.formats.perfetto._sequences import Sequences
from cython.cimports.zonestore.native._buffers import Buffer
from cython.cimports.zonestore.native._json import append_string
from cython.cimports.zonestore.native._protobuf import Fields, inside, next_field

from zonestore.formats.perfetto.records import KNOWN_STRINGS, STREAM_ANNOTATIONS

DEVICE = cython.declare(int32_t, KNOWN_STRINGS.index("device"))
CORRELATION = cython.declare(int32_t, KNOWN_STRINGS.index("corr_id"))
FIRST_STREAM = cython.declare(int32_t, KNOWN_STRINGS.index(STREAM_ANNOTATIONS[0]))
LAST_STREAM = cython.declare(int32_t, FIRST_STREAM + len(STREAM_ANNOTATIONS) - 1)
# An interned string can be repeated at little cost to the file, so an event's text needs a limit of its own.
MOST_BYTES = cython.declare(int64_t, 16 << 20)
MOST_LEVELS = cython.declare(cython.int, 128)

Level = cython.struct(children=Fields, tag=uint64_t)
# For a string: the last event that had it as a name, and how often.
Use = cython.struct(event=int64_t, count=int64_t)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1)
def append_double(out: Buffer, bits: uint64_t) -> cython.int:
    """The fewest digits that give the same number. JSON has no infinity or NaN, so those become strings."""
    number: cython.double = 0
    text = cython.declare(cython.char[40])
    size: cython.int = 0
    digits: cython.int
    memcpy(cython.address(number), cython.address(bits), 8)
    if not isfinite(number):
        return out.append(text, snprintf(text, 40, b'"%f"', number))
    for digits in range(15, 18):
        size = snprintf(text, 40, b"%.*g", digits, number)
        if strtod(text, cython.NULL) == number:
            break
    comma: cython.p_char = strpbrk(text, b",")  # the locale's decimal point
    if comma:
        comma[0] = ord(".")
    out.append(text, size)
    return 0 if strpbrk(text, b".e") else out.append(b".0", 2)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def is_empty_json(text: cython.p_const_uchar, size: int64_t) -> cython.bint:
    """Whether the text is one of the values that annotations have no other form for."""
    if size == 2:
        return not memcmp(text, b"[]", 2) or not memcmp(text, b"{}", 2)
    return size == 4 and not memcmp(text, b"null", 4)


class Annotations:
    """Appends to `out`, between `start` and `end`. Of a kernel it also notes `device`, `stream` and `correlation`."""

    def __cinit__(self, sequences: Sequences, out: Buffer) -> None:
        self.sequences, self.out, self.uses = sequences, out, Buffer()

    def start(self) -> cython.void:
        self.first, self.device, self.stream, self.correlation = self.out.size, 0, 0, -1
        self.event += 1

    def end(self) -> cython.int:
        return self.out.append_byte(ord("}")) if self.out.size > self.first else 0

    def key(self, name: int32_t) -> cython.int:
        """Starts a member, or returns false if there is no room. A name that repeats becomes `name #2`."""
        if self.out.size - self.first > MOST_BYTES:
            self.cut += 1
            return False
        while self.uses.size <= name * cython.cast(int64_t, cython.sizeof(Use)):
            memset(self.uses.extend(cython.sizeof(Use)), 0, cython.sizeof(Use))
        use: cython.pointer[Use] = cython.cast(cython.pointer[Use], self.uses.data) + name
        use.event, use.count = self.event, use.count + 1 if use.event == self.event else 1
        self.out.append_byte(ord(",") if self.out.size > self.first else ord("{"))
        self.string(name)
        if use.count > 1:
            self.out.size -= 1
            self.out.append(b" #", 2)
            self.out.append_decimal(use.count)
            self.out.append_byte(ord('"'))
        self.out.append_byte(ord(":"))
        return True

    def add(self, annotation: Fields, of_kernel: cython.bint) -> cython.int:
        value = cython.declare(Fields)
        name: int32_t = self.parts(annotation, cython.address(value))
        if not self.key(name):
            return 0
        if value.tag == wire.ANNOTATION_MEMBER or value.tag == wire.ANNOTATION_ELEMENT:
            return self.nested(annotation, value.tag)
        first: int64_t = self.out.size
        self.scalar(cython.address(value))
        if not of_kernel or name > LAST_STREAM:
            return 0
        if name == DEVICE and not self.device:
            self.device = self.sequences.strings.intern(self.out.data + first, self.out.size - first)
        elif name >= FIRST_STREAM and not self.stream:
            self.stream = self.sequences.strings.intern(self.out.data + first, self.out.size - first)
        elif name == CORRELATION and (value.tag == wire.ANNOTATION_INT or value.tag == wire.ANNOTATION_UINT):
            self.correlation = value.value
        return 0

    def nested(self, container: Fields, child_tag: uint64_t) -> cython.int:
        levels = cython.declare(Level[128])
        value = cython.declare(Fields)
        depth: cython.int = 0
        levels[0] = Level(container, child_tag)
        self.out.append_byte(ord("{") if child_tag == wire.ANNOTATION_MEMBER else ord("["))
        while depth >= 0:
            children: cython.pointer[Fields] = cython.address(levels[depth].children)
            is_object: cython.bint = levels[depth].tag == wire.ANNOTATION_MEMBER
            if not next_field(children):
                self.out.append_byte(ord("}") if is_object else ord("]"))
                depth -= 1
                continue
            if children.tag != levels[depth].tag:
                continue
            if self.out.size - self.first > MOST_BYTES:
                self.cut += 1
                continue
            name: int32_t = self.parts(inside(children), cython.address(value))
            last: uint8_t = self.out.data[self.out.size - 1]
            if last != ord("{") and last != ord("["):
                self.out.append_byte(ord(","))
            if is_object:
                self.string(name)
                self.out.append_byte(ord(":"))
            is_container: cython.bint = value.tag == wire.ANNOTATION_MEMBER or value.tag == wire.ANNOTATION_ELEMENT
            if is_container and depth + 1 < MOST_LEVELS:
                depth += 1
                levels[depth] = Level(inside(children), value.tag)
                self.out.append_byte(ord("{") if value.tag == wire.ANNOTATION_MEMBER else ord("["))
            else:
                self.cut += is_container
                self.scalar(cython.address(value))
        return 0

    def parts(self, annotation: Fields, value: cython.pointer[Fields]) -> int32_t:
        """Returns an annotation's name, and finds the field that has its value."""
        name: int32_t = 0
        value.tag = 0
        while next_field(cython.address(annotation)):
            if annotation.tag == wire.ANNOTATION_NAME_IID:
                name = self.sequences.interned(wire.ANNOTATION_NAMES, annotation.value)
            elif annotation.tag == wire.ANNOTATION_NAME:
                name = self.sequences.string(annotation)
            elif annotation.tag <= wire.ANNOTATION_ELEMENT or annotation.tag == wire.ANNOTATION_STRING_IID:
                value[0] = annotation
            elif annotation.tag == wire.ANNOTATION_TYPE_NAME and value.tag == wire.ANNOTATION_STRING:
                value.tag = wire.ANNOTATION_JSON
        return name

    def scalar(self, value: cython.pointer[cython.const[Fields]]) -> cython.int:
        text = cython.declare(cython.char[24])
        number: cython.ulonglong = value.value
        if value.tag == wire.ANNOTATION_INT or (value.tag == wire.ANNOTATION_UINT and not number >> 63):
            return self.out.append_decimal(number)
        if value.tag == wire.ANNOTATION_UINT:
            return self.out.append(text, snprintf(text, 24, b"%llu", number))
        if value.tag == wire.ANNOTATION_JSON and is_empty_json(value.data, number):
            return self.out.append(value.data, number)
        if value.tag == wire.ANNOTATION_STRING or value.tag == wire.ANNOTATION_JSON:
            return append_string(self.out, value.data, number)
        if value.tag == wire.ANNOTATION_STRING_IID:
            return self.string(self.sequences.interned(wire.ANNOTATION_STRINGS, number))
        if value.tag == wire.ANNOTATION_POINTER:
            return self.out.append(text, snprintf(text, 24, b'"0x%llx"', number))
        if value.tag == wire.ANNOTATION_DOUBLE:
            return append_double(self.out, number)
        if value.tag == wire.ANNOTATION_BOOL:
            return self.out.append(b"true", 4) if number else self.out.append(b"false", 5)
        return self.out.append(b"null", 4)

    def string(self, string: int32_t) -> cython.int:
        size: int64_t = 0
        text: cython.p_const_uchar = self.sequences.text(string, cython.address(size))
        return append_string(self.out, text, size)
