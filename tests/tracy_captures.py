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


def stepped(records, times=1):
    """Each record's first values are times, which become steps from the one before."""
    now = 0
    for record in records:
        steps = []
        for time in record[:times]:
            steps, now = [*steps, time - now], time
        yield *steps, *record[times:]


def u24(number):
    return number.to_bytes(3, "little")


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
    locks=(),
    samples=None,
    plots=(),
    pools=None,
    stacks=(),
    symbols=None,
    switches=None,
    cpus=(),
):
    """The layout of 0.14. `threads` maps ids to roots, and a queue is an API, an owner and such a map.

    A frame set is a name and its starts, or its pairs of start and end. `names` has threads' own and external names.
    A message is a thread, a time, a text and a severity. A lock is its name, its declaration, its threads, and events
    of a time, a place among those threads and a type. `samples` has two lists for a thread, of a time and a stack's
    number. A plot is a type, a format, a name and points. `pools` has blocks of a start, an end, a thread, an address,
    a size and a stack. A stack is addresses, and `symbols` has their frames, each a function, a file and a line.
    `switches` has turns of three times, a CPU, a reason, a state, a host and a waking CPU. Each of the `cpus` has runs
    of a start, an end and a thread.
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

    def own_samples(thread):
        lists = (samples or {}).get(thread, ([], []))
        return b"".join(counted(struct.pack("<q", step) + u24(stack) for step, stack in stepped(own)) for own in lists)

    def lock(id, name, declaration, users, events):
        location = -1 - locations.setdefault(index(declaration), len(locations))
        return (
            struct.pack("<I3sh18x", id, u24(index(name)), location)
            + counted(struct.pack("<Q", user) for user in users)
            + counted(struct.pack("<q2xBB", *event) for event in stepped(events))
        )

    def pool(name, blocks):
        records = [
            struct.pack(
                "<QQ3s3xqqH2x", address, size, u24(stack), step, -1 if end is None else end - start, ids.index(id)
            )
            for (step, end, id, address, size, stack), (start, *_) in zip(stepped(blocks), blocks, strict=True)
        ]
        return struct.pack("<QQ16x", index(name), len(blocks)) + b"".join(records) + bytes(32)

    ids = [0, *dict.fromkeys([*(threads or {}), *(names or {})])]
    all_locks = counted(lock(id, *one) for id, one in enumerate(locks))
    all_plots = counted(
        struct.pack("<BB6xQ24x", type, format, index(name)) + counted(struct.pack("<qd", *p) for p in stepped(points))
        for type, format, name, points in plots
    )
    memory = struct.pack("<Q8x", len(pools or {})) + b"".join(pool(*one) for one in (pools or {}).items())
    call_stacks = counted(struct.pack(f"<H{len(stack)}Q", len(stack), *stack) for stack in stacks) + counted(
        struct.pack("<QB3s", address, len(own), u24(index("game.so")))
        + b"".join(u24(index(function)) + u24(index(file)) + struct.pack("<I8x", line) for function, file, line in own)
        for address, own in (symbols or {}).items()
    )
    turns = counted(
        struct.pack("<Q", id) + counted(struct.pack("<3qBbbQB", *turn) for turn in stepped(own, 3))
        for id, own in (switches or {}).items()
    )
    runs = b"".join(
        counted(struct.pack("<qqH", start, end, ids.index(id)) for start, end, id in stepped(own, 2))
        for own in [*cpus, *[[]] * (256 - len(cpus))]
    )
    steps = [now[1] - before[1] for before, now in zip([(0, 0), *messages], messages, strict=False)]
    texts = counted(
        struct.pack("<QqQBI4xB", 900 - at, step, index(text) - 1, 3, 0xFFFFFFFF, severity)
        for at, (step, (_, _, text, severity)) in enumerate(zip(steps, messages, strict=True))
    )
    cpu = counted(
        struct.pack("<Q21x", id) + timeline(roots, False) + own_messages(id) + own_samples(id)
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
    external = counted(struct.pack("<QQQ", id, index(name), index(name)) for id, (_, name) in (names or {}).items())
    return b"".join(
        [
            b"tracy" + bytes(version) + struct.pack("<16xqQ33x?", last, offset, offset > 0),
            sized(b"") + sized(b"game") + bytes(16) + sized(b"User: someone@somewhere"),
            bytes(8 + 28) + frame_sets + bytes(16),
            counted(struct.pack("<Q", address) + sized(text) for text, address in strings.items()),
            counted(struct.pack("<QQ", address, address) for address in strings.values()),
            own + external + counted(struct.pack("<Q", id) for id in ids) * 2 + bytes(8) + counted([bytes(8)]),
            counted(struct.pack("<9xQB17x", name - 1, 3) for name in locations),
            bytes(16) + all_locks + texts + counted(extras) + bytes(16) + cpu + bytes(16) + gpu,
            all_plots + memory + call_stacks + bytes(8 + 12) + turns + bytes(8) + runs + bytes(16 + 32 + 16 + 8),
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
