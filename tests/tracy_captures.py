"""Tracy captures, built field by field without the code under test."""

import struct
from dataclasses import dataclass, field

import lz4.block
import zstandard

BLOCK = 65536


@dataclass
class Node:
    name: str
    start: int
    end: int
    children: list = field(default_factory=list)
    text: bytes | None = None
    renamed: str | None = None
    colour: int = 0
    # Of a GPU zone.
    recorded: tuple = (0, 0)
    query: int = 0


def counted(items):
    items = list(items)
    return struct.pack("<Q", len(items)) + b"".join(items)


def sized(text):
    return struct.pack("<Q", len(text)) + text


def body(
    threads=None,
    queues=(),
    *,
    version=(0, 14, 0),
    frames=((None, [0, 0]),),
    offset=0,
    last=1000,
    names=None,
    messages=(),
):
    """The layout of 0.14. `threads` maps ids to roots, and a queue is an API, an owner and such a map.

    A frame set is a name and its starts, or its pairs of start and end. `names` has threads' own and external names.
    A message is a thread, a time, a text and a severity.
    """
    strings, locations, extras = {}, {}, [bytes(12)]

    def index(text):
        raw = text.encode() if isinstance(text, str) else text
        return 0 if text is None else strings.setdefault(raw, len(strings) + 1)

    def timeline(roots, gpu):
        out, now, cpu_now = [struct.pack("<Q" if gpu else "<I", len(roots))], 0, 0
        pending = [(root, True) for root in reversed(roots)]
        while pending:
            node, opens = pending.pop()
            time, cpu_time = (node.start, node.recorded[0]) if opens else (node.end, node.recorded[1])
            step, cpu_step, now, cpu_now = time - now, cpu_time - cpu_now, time, cpu_time
            if not opens:
                out.append(struct.pack("<qqH", cpu_step, step, node.query) if gpu else struct.pack("<q", step))
                continue
            location = -1 - locations.setdefault(index(node.name), len(locations))
            extra = 0
            if node.text is not None or node.renamed or node.colour:
                extra = len(extras)
                fields = 0, index(node.text), index(node.renamed), node.colour
                extras.append(b"".join(value.to_bytes(3, "little") for value in fields))
            if gpu:
                out.append(struct.pack("<qqh5xQ", cpu_step, step, location, len(node.children)))
            else:
                out.append(struct.pack("<hqII", location, step, extra, len(node.children)))
            pending += [(node, False), *((child, True) for child in reversed(node.children))]
        return b"".join(out)

    def frame_set(name, times):
        continuous = isinstance(times[0], int)
        now, records = 0, []
        for frame in times:
            record = b""
            for time in [frame] if continuous else frame:
                record, now = record + struct.pack("<q", time - now), time
            records.append(record + b"\xff" * 4)
        return struct.pack("<Q?", name if isinstance(name, int) else index(name), continuous) + counted(records)

    def own_messages(thread):
        return counted(struct.pack("<Q", 900 - at) for at, message in enumerate(messages) if message[0] == thread)

    steps = [now[1] - before[1] for before, now in zip([(0, 0), *messages], messages, strict=False)]
    texts = counted(
        struct.pack("<QqQBI4xB", 900 - at, step, index(text) - 1, 3, 0xFFFFFFFF, severity)
        for at, (step, (_, _, text, severity)) in enumerate(zip(steps, messages, strict=True))
    )
    cpu = counted(
        struct.pack("<Q21x", id) + timeline(roots, False) + own_messages(id) + bytes(16)
        for id, roots in (threads or {}).items()
    )
    gpu = counted(
        struct.pack("<Q13xB19x", owner, api)
        + counted(struct.pack("<Q", id) + timeline(roots, True) for id, roots in timelines.items())
        + bytes(8)
        for api, owner, timelines in queues
    )
    frame_sets = counted(frame_set(*frames) for frames in frames)
    own = counted(struct.pack("<QQ", id, index(name)) for id, (name, _) in (names or {}).items() if name)
    external = counted(struct.pack("<QQQ", id, 0, index(name)) for id, (_, name) in (names or {}).items())
    return b"".join(
        [
            b"tracy" + bytes(version) + struct.pack("<16xqQ33x?", last, offset, offset > 0),
            sized(b"") + sized(b"game") + bytes(16) + sized(b"User: someone@somewhere"),
            bytes(8 + 28) + frame_sets + bytes(16),
            counted(struct.pack("<Q", address) + sized(text) for text, address in strings.items()),
            counted(struct.pack("<QQ", address, address) for address in strings.values()),
            own + external + counted([bytes(8)]) + bytes(16) + counted([bytes(8)]),
            counted(struct.pack("<9xQB17x", name - 1, 3) for name in locations),
            bytes(24) + texts + counted(extras) + bytes(16) + cpu + bytes(16) + gpu,
            bytes(8 + 16 + 16 + 8 + 12 + 8 + 8 + 256 * 8 + 16 + 32 + 16 + 8),
        ]
    )


def packed(data, codec="zstd", streams=1):
    out = [b"tr\xfdP" + bytes([codec == "zstd", streams])]
    encoders, previous = [zstandard.ZstdCompressor(1).compressobj() for _ in range(streams)], [b""] * streams
    for number, at in enumerate(range(0, len(data), BLOCK)):
        block, stream = data[at : at + BLOCK], number % streams
        if codec == "zstd":
            small = encoders[stream].compress(block) + encoders[stream].flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
        else:
            small, previous[stream] = lz4.block.compress(block, store_size=False, dict=previous[stream]), block
        out.append(struct.pack("<I", len(small)) + small)
    return b"".join(out)
