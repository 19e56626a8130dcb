"""Builds small XSpace files, with an encoder of its own."""

import gzip
import struct
from dataclasses import dataclass, field


class Text(str):
    """Written in place. A plain string is written as a reference."""


class Gzipped(str):
    pass


@dataclass
class Event:
    name: str
    # None for a sum.
    offset_ps: int | None
    duration_ps: int
    stats: dict = field(default_factory=dict)
    long_name: str = ""
    # The stats of its metadata.
    shared: dict = field(default_factory=dict)


@dataclass
class Line:
    id: int
    name: str
    events: list
    timestamp_ns: int = 0


def varint(value):
    value %= 2**64
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def number(field, value):
    return varint(field << 3) + varint(value)


def sized(field, *parts):
    content = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    return varint(field << 3 | 2) + varint(len(content)) + content


def plane(name, lines=(), /, **own_stats):
    """`lines` are `Line`s, or lists of events by the name of their line."""
    strings, metadata = {}, {}

    def string(text):
        return strings.setdefault(text, len(strings) + 1)

    def value(given):
        match given:
            case Text():
                return sized(5, given)
            case Gzipped():
                return sized(8, gzip.compress(given.encode(), mtime=0))
            case str():
                return number(7, string(given))
            case bytes():
                return sized(6, given)
            case float():
                return b"\x11" + struct.pack("<d", given)
        return number(4 if given < 2**63 else 3, given)

    def stats(field, values):
        return b"".join(sized(field, number(1, string(name)), value(given)) for name, given in values.items())

    def event(one):
        names = sized(2, one.long_name) + sized(4, one.name) if one.long_name else sized(2, one.name)
        id = metadata.setdefault(names + stats(5, one.shared), len(metadata) + 1)
        start = number(5, 2) if one.offset_ps is None else number(2, one.offset_ps)
        return sized(4, number(1, id), start, number(3, one.duration_ps) * bool(one.duration_ps), stats(4, one.stats))

    if isinstance(lines, dict):
        lines = [Line(id, *line) for id, line in enumerate(lines.items(), 1)]
    written = [
        sized(3, number(1, line.id), sized(2, line.name), number(3, line.timestamp_ns), *map(event, line.events))
        for line in lines
    ]
    last = stats(6, own_stats)
    written += [sized(4, number(1, id), sized(2, number(1, id), entry)) for entry, id in metadata.items()]
    written += [sized(5, number(1, id), sized(2, number(1, id), sized(2, text))) for text, id in strings.items()]
    return sized(1, sized(2, name), *written, last)


def xspace(*planes, errors=(), host="node"):
    return b"".join([*planes, *(sized(2, error) for error in errors), sized(4, host)])
