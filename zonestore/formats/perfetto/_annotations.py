# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, operator"
"""Writes an event's debug annotations as one JSON object."""

import cython
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint64_t
from cython.cimports.libc.stdio import snprintf
from cython.cimports.libc.string import memcmp, memset
from cython.cimports.zonestore.formats.perfetto import wire
from cython.cimports.zonestore.formats.perfetto._sequences import Sequences, meaning_of
from cython.cimports.zonestore.native._buffers import Buffer
from cython.cimports.zonestore.native._json import append_double, append_string
from cython.cimports.zonestore.native._protobuf import Fields, fields_of, find, inside, next_field
from cython.cimports.zonestore.native.spans import hex_digit

from zonestore.formats.perfetto.records import Meaning

LOCATOR = cython.declare(uint8_t, Meaning.LOCATOR)
CORRELATION = cython.declare(uint8_t, Meaning.CORRELATION)
# An interned string can be repeated at little cost to the file, so an event's text needs a limit of its own.
MOST_BYTES = cython.declare(int64_t, 16 << 20)
MOST_LEVELS = cython.declare(cython.int, 128)

# For a string: the last event that had it as a name, and how often.
Use = cython.struct(event=int64_t, count=int64_t)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def is_empty_json(text: cython.p_const_uchar, size: int64_t) -> cython.bint:
    """Whether the text is one of the values that annotations have no other form for."""
    if size == 2:
        return not memcmp(text, b"[]", 2) or not memcmp(text, b"{}", 2)
    return size == 4 and not memcmp(text, b"null", 4)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1)
def append_hex(out: Buffer, data: cython.p_const_uchar, size: int64_t) -> cython.int:
    digits: cython.p_uchar = out.extend(2 * size)
    at: int64_t
    for at in range(size):
        digits[2 * at], digits[2 * at + 1] = hex_digit(data[at] >> 4), hex_digit(data[at])
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def tag_as_annotation(tag: uint64_t) -> uint64_t:
    """The field of an annotation that holds what this field of a `NestedValue` does, or 0."""
    if tag == wire.NESTED_INT:
        return wire.ANNOTATION_INT
    if tag == wire.NESTED_DOUBLE:
        return wire.ANNOTATION_DOUBLE
    if tag == wire.NESTED_BOOL:
        return wire.ANNOTATION_BOOL
    return wire.ANNOTATION_STRING if tag == wire.NESTED_STRING else 0


def members_of(annotations: list[bytes]) -> tuple[list[str], int]:
    """Some annotations that stand outside any sequence, each as a member of a JSON object; and how much was cut."""
    faults: int64_t = 0
    out: Buffer = Buffer()
    writer: Annotations = Annotations(Sequences(), out)  # type: ignore[call-arg]
    writer.start()
    members = []
    annotation: bytes
    for annotation in annotations:
        first: int64_t = out.size
        writer.add(fields_of(annotation, len(annotation), cython.address(faults)), False)
        if out.size > first:
            members.append(out.data[first + 1 : out.size].decode(errors="replace"))
    return members, writer.cut


class Annotations:
    """Appends to `out`, between `start` and `end`.

    It notes the event's `correlation`, and of a kernel copies the members that are `locators`, each after a comma.
    """

    def __cinit__(self, sequences: Sequences, out: Buffer) -> None:
        self.sequences, self.out, self.uses, self.locators = sequences, out, Buffer(), Buffer()

    def start(self) -> cython.void:
        self.first, self.locators.size, self.correlation = self.out.size, 0, -1
        self.event += 1

    def end(self) -> cython.int:
        return self.out.append_byte(ord("}")) if self.out.size > self.first else 0

    def is_full(self) -> cython.bint:
        """If so, what was to be added counts as cut."""
        is_full: cython.bint = self.out.size - self.first > MOST_BYTES
        self.cut += is_full
        return is_full

    def key(self, name: int32_t) -> cython.int:
        """Starts a member, or returns false if there is no room. A name that repeats becomes `name #2`."""
        if self.is_full():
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

    def separate(self) -> cython.int:
        last: uint8_t = self.out.data[self.out.size - 1]
        return self.out.append_byte(ord(",")) if last != ord("{") and last != ord("[") else 0

    def add(self, annotation: Fields, of_kernel: cython.bint) -> cython.int:
        value = cython.declare(Fields)
        name: int32_t = self.parts(annotation, cython.address(value))
        member: int64_t = self.out.size + 1
        if not self.key(name):
            return 0
        self.value(cython.address(annotation), cython.address(value), 0)
        meaning: uint8_t = meaning_of(self.sequences, name)
        if meaning == LOCATOR and of_kernel:
            self.locators.append_byte(ord(","))
            self.locators.append(self.out.data + member, self.out.size - member)
        elif meaning == CORRELATION and (value.tag == wire.ANNOTATION_INT or value.tag == wire.ANNOTATION_UINT):
            self.correlation = value.value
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
            elif annotation.tag <= wire.ANNOTATION_ELEMENT or annotation.tag in (
                wire.ANNOTATION_STRING_IID,
                wire.ANNOTATION_MESSAGE,
            ):
                value[0] = annotation
            elif annotation.tag == wire.ANNOTATION_TYPE_NAME and value.tag == wire.ANNOTATION_STRING:
                value.tag = wire.ANNOTATION_JSON
        return name

    def value(
        self,
        annotation: cython.pointer[cython.const[Fields]],
        value: cython.pointer[cython.const[Fields]],
        depth: cython.int,
    ) -> cython.int:
        if value.tag == wire.ANNOTATION_MEMBER or value.tag == wire.ANNOTATION_ELEMENT:
            return self.container(annotation[0], value.tag, depth)
        if value.tag == wire.ANNOTATION_NESTED:
            return self.nested_value(inside(value), depth)
        if value.tag == wire.ANNOTATION_MESSAGE:
            return self.message(annotation[0], value)
        return self.scalar(value)

    def container(self, children: Fields, tag: uint64_t, depth: cython.int) -> cython.int:
        if depth >= MOST_LEVELS:
            self.cut += 1
            return self.out.append(b"null", 4)
        value = cython.declare(Fields)
        is_object: cython.bint = tag == wire.ANNOTATION_MEMBER
        self.out.append_byte(ord("{") if is_object else ord("["))
        while next_field(cython.address(children)):
            if children.tag != tag or self.is_full():
                continue
            child: Fields = inside(cython.address(children))
            name: int32_t = self.parts(child, cython.address(value))
            self.separate()
            if is_object:
                self.string(name)
                self.out.append_byte(ord(":"))
            self.value(cython.address(child), cython.address(value), depth + 1)
        return self.out.append_byte(ord("}") if is_object else ord("]"))

    def nested_value(self, value: Fields, depth: cython.int) -> cython.int:
        """The older form of a value, in which an object has one list of keys and one of members."""
        type: uint64_t = find(value, wire.NESTED_TYPE).value
        if type != wire.NESTED_IS_OBJECT and type != wire.NESTED_IS_ARRAY:
            scalar: Fields = fields_of(value.at, 0, value.faults)
            while next_field(cython.address(value)):
                if tag_as_annotation(value.tag):
                    scalar = value
            scalar.tag = tag_as_annotation(scalar.tag)
            return self.scalar(cython.address(scalar))
        if depth >= MOST_LEVELS:
            self.cut += 1
            return self.out.append(b"null", 4)
        is_object: cython.bint = type == wire.NESTED_IS_OBJECT
        tag: uint64_t = wire.NESTED_MEMBER if is_object else wire.NESTED_ELEMENT
        keys: Fields = value
        self.out.append_byte(ord("{") if is_object else ord("["))
        while next_field(cython.address(value)):
            if value.tag != tag or self.is_full():
                continue
            self.separate()
            if is_object:
                keys.tag = 0
                while keys.tag != wire.NESTED_KEY and next_field(cython.address(keys)):
                    pass
                append_string(self.out, keys.data, keys.value if keys.tag == wire.NESTED_KEY else 0)
                self.out.append_byte(ord(":"))
            self.nested_value(inside(cython.address(value)), depth + 1)
        return self.out.append_byte(ord("}") if is_object else ord("]"))

    def message(self, annotation: Fields, value: cython.pointer[cython.const[Fields]]) -> cython.int:
        """Its type may be described later in the file, so this writes the placeholder that `typed_values` replaces."""
        type: Fields = find(annotation, wire.ANNOTATION_TYPE_NAME)
        size: int64_t = type.value
        if not type.tag:
            iid: uint64_t = find(annotation, wire.ANNOTATION_TYPE_NAME_IID).value
            type.data = self.sequences.text(self.sequences.interned(wire.TYPE_NAMES, iid), cython.address(size))
        self.messages += 1
        self.out.append(b'"\\/', 3)
        append_hex(self.out, type.data, size)
        self.out.append_byte(ord(":"))
        append_hex(self.out, value.data, value.value)
        return self.out.append_byte(ord('"'))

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
