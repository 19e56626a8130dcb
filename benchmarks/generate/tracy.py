"""A Tracy capture of a game: six threads and a Vulkan queue, a thousand zones a frame, a tenth of them on the GPU."""

import struct
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Literal

import lz4.block
import numpy as np
import zstandard

# Each thread's zones in one frame.
THREADS = {"Main thread": 300, "Render": 200} | {f"worker {number}": 100 for number in range(4)}
GPU_ZONES = 100
FRAME_ZONES = sum(THREADS.values()) + GPU_ZONES
FRAME_NS = 16_666_667
FIRST_THREAD_ID = 4100
RENDER_THREAD = 1
# The frames of a thread follow one of this many call trees.
VARIANTS = 8
DEEPEST = 12
SYSTEMS = ["physics", "animation", "audio", "ai", "scene", "shadow", "lighting", "particles", "ui", "network"]
STEPS = ["update", "prepare", "cull", "sort", "solve", "upload", "submit", "blur", "gather", "resolve", "flush", "tick"]
NAMES = [f"{system} {step}" for system in SYSTEMS for step in STEPS]
# The last name is in no tree. It takes the place of the main thread's root in one frame of this many.
COMMON_NAMES = len(NAMES) - 1
RARE_FRAMES = 1000

BLOCK_BYTES = 1 << 16
CHUNK_FRAMES = 256
CHUNK_RECORDS = 1 << 18
PLOTS = 8
STACKS = 2000


def generate(
    path: Path,
    zones: int,
    seed: int = 0,
    *,
    version: Literal["0.14", "0.10"] = "0.14",
    outer_zone: bool = False,
    **rows: int,
) -> int:
    """Writes about this many zones, and returns their number.

    The file is compressed as that version's `tracy-capture` does it: 0.14 with zstd 3 in four streams, 0.10 with
    LZ4. The zones are the same. With `outer_zone`, one more zone spans the whole of the main thread.

    `counters`, `allocations`, `locks`, `samples` and `states` each ask for about that many rows of their layer.
    """
    frames = max(round(zones / FRAME_ZONES), 1)
    new = version == "0.14"
    streams = cycle([_zstd_stream() for _ in range(4)] if new else [_lz4_stream()])
    with Path(path).open("wb") as file:
        file.write(b"tr\xfdP\x01\x04" if new else b"tlZ\x04")
        for block in _blocks(_body(frames, seed, new, outer_zone, Counter(rows))):
            packed = next(streams)(block)
            file.write(struct.pack("<I", len(packed)) + packed)
    return frames * FRAME_ZONES + outer_zone


def _zstd_stream() -> Callable[[bytes], bytes]:
    encoder = zstandard.ZstdCompressor(3).compressobj()
    return lambda block: encoder.compress(block) + encoder.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)


def _lz4_stream() -> Callable[[bytes], bytes]:
    previous = b""

    def compress(block: bytes) -> bytes:
        nonlocal previous
        packed, previous = lz4.block.compress(block, store_size=False, dict=previous), block
        return packed

    return compress


def _blocks(pieces: Iterator[bytes]) -> Iterator[bytes]:
    rest = b""
    for piece in pieces:
        data = rest + piece
        whole = len(data) - len(data) % BLOCK_BYTES
        yield from (data[at : at + BLOCK_BYTES] for at in range(0, whole, BLOCK_BYTES))
        rest = data[whole:]
    if rest:
        yield rest


@dataclass
class _Tree:
    """The records of one frame with all times 0, where each time goes, and its usual step from the one before."""

    records: bytes
    time_offsets: list[int]
    steps_ns: list[float]
    parents: int


def _tree(rng: np.random.Generator, zones: int, typical_ns: np.ndarray, *, gpu: bool, query_ids: bool) -> _Tree:
    tree = _Tree(b"", [], [], 0)

    def add_record(record: bytes, time_offset: int, step_ns: float) -> None:
        tree.time_offsets.append(len(tree.records) + time_offset)
        tree.steps_ns.append(step_ns)
        tree.records += record

    def add_zone(name: int, size: int, depth: int) -> None:
        children = size - 1 if depth == DEEPEST else min(int(rng.integers(1, 7)), size - 1)
        if gpu:
            add_record(struct.pack("<16xh3xHQ", -1 - name, RENDER_THREAD + 1, children), 0, typical_ns[name] / 8)
        else:
            add_record(struct.pack("<h12xI", -1 - name, children), 2, typical_ns[name] / 8)
        if children:
            tree.parents += 1
            for share in rng.multinomial(size - 1 - children, rng.dirichlet([0.6] * children)):
                # A function calls few others.
                add_zone((7 * name + int(rng.integers(1, 4))) % COMMON_NAMES, share + 1, depth + 1)
        closing = bytes(16) + struct.pack("<H", len(tree.steps_ns)) * query_ids if gpu else bytes(8)
        add_record(closing, 0, typical_ns[name] / (8 if children else 1))

    add_zone(zones % COMMON_NAMES, zones, 1)
    return tree


def _timeline(
    trees: list[_Tree], starts: np.ndarray, rng: np.random.Generator, *, gpu: bool, rare: bool = False
) -> Iterator[bytes]:
    """Frames that take the trees in turn. The running times start at 0."""
    records = np.array([np.frombuffer(tree.records, np.uint8) for tree in trees])
    offsets, usual_ns = np.array([tree.time_offsets for tree in trees]), np.array([tree.steps_ns for tree in trees])
    # A GPU zone has the times of its recording, and eight bytes further on its own: later, and slower.
    clocks = [(0, 2000, 0.25), (8, FRAME_NS // 8, 4.0)] if gpu else [(0, 0, 1.0)]
    now = [0] * len(clocks)
    for first in range(0, len(starts), CHUNK_FRAMES):
        frame_starts = starts[first : first + CHUNK_FRAMES]
        variants = np.arange(first, first + len(frame_starts)) % len(trees)
        chunk = records[variants]
        if rare:
            chunk.view("<i2")[RARE_FRAMES - 1 - first % RARE_FRAMES :: RARE_FRAMES, 0] = -len(NAMES)
        at_every_byte = np.ndarray(chunk.size - 7, "<i8", chunk, strides=(1,))
        places = offsets[variants] + np.arange(len(variants))[:, None] * chunk.shape[1]
        for clock, (offset, delay_ns, scale) in enumerate(clocks):
            noise = np.exp(0.25 * rng.standard_normal(places.shape, np.float32))
            times = (frame_starts + delay_ns)[:, None] + (usual_ns[variants] * scale * noise + 1).astype(int).cumsum(1)
            at_every_byte[places.ravel() + offset] = np.diff(times.ravel(), prepend=now[clock])
            now[clock] = times[-1, -1]
        yield chunk.tobytes()


def _list(items: list[bytes]) -> bytes:
    return struct.pack("<Q", len(items)) + b"".join(items)


def _text(text: str) -> bytes:
    return struct.pack("<Q", len(text)) + text.encode()


def _preamble(starts: np.ndarray, last_ns: int, new: bool) -> bytes:
    strings = [*NAMES, *(f"src/{system}.cpp" for system in SYSTEMS), *THREADS, "Frame", "graphics queue"]
    index = {string: number + 1 for number, string in enumerate(strings)}
    ids = [FIRST_THREAD_ID + number for number in range(len(THREADS))]
    locations = [
        struct.pack("<QBQBQBII", number, 3, number, 3, len(NAMES) + number // len(STEPS), 3, 10 + 17 * number, 0)
        for number in range(len(NAMES))
    ]
    frames = [struct.pack("<qi", step, -1) for step in np.diff([0, *starts], prepend=0)]
    return b"".join(
        [
            b"tracy\0\x0e\0" if new else b"tracy\0\x0a\0" + bytes(8),
            struct.pack("<qdqQQ26x", 10, 1.0, last_ns, 0, FIRST_THREAD_ID),
            _text("game") * 2 + bytes(16) + _text(""),
            # No CPU topology and no crash; the main frame set; no program sections.
            bytes(36) + _list([struct.pack("<Q?", 0, True) + _list(frames)]) + bytes(16 * new),
            _list([struct.pack("<Q", index[string]) + _text(string) for string in strings]),
            _list([struct.pack("<QQ", 0, index["Frame"])]),
            _list([struct.pack("<QQ", id, index[name]) for id, name in zip(ids, THREADS, strict=True)]),
            _list([]) + _list([struct.pack("<Q", id) for id in (0, *ids)]) + _list([]),
            _list([]) + _list([bytes(8)]) + _list(locations),
            _list([struct.pack("<hQ", -1 - number, 0) for number in range(len(NAMES))]) * 2,
        ]
    )


class _Records:
    """The sections beside the zones. Each list is spread over the whole capture."""

    def __init__(self, rng: np.random.Generator, last_ns: int) -> None:
        self._rng = rng
        self._last_ns = last_ns

    def _chunks(self, count: int, fields: str, times: int = 1) -> Iterator[np.ndarray]:
        """Zeroed records of these fields, with random steps of time in the first that is an i8."""
        dtype = np.dtype(fields)
        field = next(name for name in dtype.names or () if dtype[name].base == np.int64)
        for first in range(0, count, CHUNK_RECORDS):
            chunk = np.zeros(min(count - first, CHUNK_RECORDS), dtype)
            chunk[field] = 1 + self._rng.exponential(self._last_ns / count / times, chunk[field].shape)
            yield chunk

    def _stacks(self, count: int) -> np.ndarray:
        return np.minimum(self._rng.zipf(1.3, count), STACKS)

    def locks(self, rows: int) -> Iterator[bytes]:
        """One lock. A thread obtains it, the next waits, and the first releases it."""
        yield struct.pack("<Q", rows > 0)
        if rows:
            events, first = rows // 2 * 3, 0
            yield struct.pack("<I3xh18x", 0, -1) + _list([struct.pack("<Q", FIRST_THREAD_ID + n) for n in range(4)])
            yield struct.pack("<Q", events)
            for chunk in self._chunks(events, "i8, i2, u1, u1"):
                turns, steps = np.divmod(first + np.arange(len(chunk)), 3)
                chunk["f2"], chunk["f3"] = (turns + (steps == 1)) % 4, np.array([1, 0, 2])[steps]
                first += len(chunk)
                yield chunk.tobytes()

    def samples(self, rows: int) -> Iterator[bytes]:
        yield struct.pack("<Q", rows)
        for chunk in self._chunks(rows, "i8, u2, u1"):
            chunk["f1"] = self._stacks(len(chunk))
            yield chunk.tobytes()

    def plots(self, rows: int) -> Iterator[bytes]:
        yield struct.pack("<Q", PLOTS if rows else 0)
        for _ in range(PLOTS if rows else 0):
            yield struct.pack("<40xQ", rows // PLOTS)
            for chunk in self._chunks(rows // PLOTS, "i8, f8"):
                chunk["f1"] = self._rng.integers(-3, 4, len(chunk)).cumsum()
                yield chunk.tobytes()

    def memory(self, rows: int) -> Iterator[bytes]:
        """One pool, in which a block in a thousand is never freed."""
        yield struct.pack("<4Q16x", 1, rows, 0, rows)
        for chunk in self._chunks(rows, "u8, u8, u2, V4, i8, i8, u2, u2"):
            stacks = self._stacks(len(chunk))
            chunk["f0"], chunk["f1"] = 0x5500_0000_0000 + 64 * self._rng.integers(0, 4096, len(chunk)), 16 * stacks
            chunk["f2"], chunk["f6"] = stacks, 1 + stacks % len(THREADS)
            chunk["f5"] = self._rng.lognormal(8, 2, len(chunk))
            chunk["f5"][999::1000] = -1
            yield chunk.tobytes()
        yield bytes(32)

    def stacks(self, count: int) -> Iterator[bytes]:
        """An address is the number of its function's name."""
        yield _list([struct.pack("<H12Q", 12, *self._rng.integers(0, len(NAMES), 12)) for _ in range(count)])
        frames = (struct.pack("<QB3xH4xI8x", name, 1, name + 1, 10) for name in range(len(NAMES)))
        yield _list(list(frames) if count else [])

    def switches(self, rows: int, new: bool) -> Iterator[bytes]:
        """A turn makes a thread runnable, running and sleeping."""
        turns = rows // 3 // len(THREADS)
        yield struct.pack("<Q", len(THREADS) if turns else 0)
        for number in range(len(THREADS) if turns else 0):
            yield struct.pack("<QQ", FIRST_THREAD_ID + number, turns)
            for chunk in self._chunks(turns, "(3,)i8, u1, u1, u1, u8" + ", u1" * new, 3):
                chunk["f1"], chunk["f2"], chunk["f3"] = self._rng.integers(0, 8, len(chunk)), 100, 104
                yield chunk.tobytes()


def _body(frames: int, seed: int, new: bool, outer_zone: bool, rows: Counter[str]) -> Iterator[bytes]:
    rng = np.random.default_rng(seed)
    starts = np.cumsum(FRAME_NS + rng.exponential(2e5, frames).astype(int))
    last_ns = int(starts[-1]) + FRAME_NS
    typical_ns = np.minimum(rng.lognormal(np.log(1500), 1.2, len(NAMES)), 20_000)
    *threads, queue = (
        [_tree(rng, zones, typical_ns, gpu=gpu, query_ids=new) for _ in range(VARIANTS)]
        for zones, gpu in [*((zones, False) for zones in THREADS.values()), (GPU_ZONES, True)]
    )

    def parents(trees: list[_Tree]) -> int:
        return sum(tree.parents * len(range(variant, frames, VARIANTS)) for variant, tree in enumerate(trees))

    records = _Records(np.random.default_rng(seed), last_ns)
    yield _preamble(starts, last_ns, new)
    yield from records.locks(rows["locks"])
    # No messages, and the empty extra.
    yield _list([]) + _list([bytes(12)])
    cpu_zones = frames * sum(THREADS.values()) + outer_zone
    yield struct.pack("<QQQ", cpu_zones, sum(map(parents, threads)) + outer_zone, len(threads))
    for number, (trees, zones) in enumerate(zip(threads, THREADS.values(), strict=True)):
        wrapped = outer_zone and number == 0
        yield struct.pack("<QQ9x", FIRST_THREAD_ID + number, frames * zones + wrapped) + bytes(4 * new)
        yield struct.pack("<Ih12x", 1, -1) * wrapped + struct.pack("<I", frames)
        yield from _timeline(trees, starts, rng, gpu=False, rare=number == 0)
        yield struct.pack("<q", 1000) * wrapped + _list([]) * 2
        yield from records.samples(rows["samples"] // len(THREADS))

    queue_name = len(NAMES) + len(SYSTEMS) + len(THREADS) + 2
    yield struct.pack("<QQQ", frames * GPU_ZONES, parents(queue), 1)
    yield struct.pack("<Q?QfB", 0, True, frames * GPU_ZONES, 1.0, 2) + queue_name.to_bytes(3, "little")
    yield bytes(8 + 8 * new) + struct.pack("<QQQ", 1, FIRST_THREAD_ID + RENDER_THREAD, frames)
    yield from _timeline(queue, starts, rng, gpu=True)
    # No notes.
    yield bytes(8 * new)
    yield from records.plots(rows["counters"])
    yield from records.memory(rows["allocations"])
    yield from records.stacks(STACKS if rows["samples"] or rows["allocations"] else 0)
    # No application info and no images; and nothing after the threads' switches.
    yield bytes(8 + 12)
    yield from records.switches(rows["states"], new)
    yield bytes(8 + 256 * 8 + 16 + 32 + 16 + 8)
