"""A Perfetto trace of a training run, as rocprofiler-systems writes one: four threads and three HIP streams.

Each step has a thousand zones. A tenth are kernels, each tied to its launch by a flow.
"""

import struct
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

# Each thread's zones in one step, and how many of them launch a kernel.
THREADS = {"python3": (400, 45), "autograd": (300, 55), "loader 0": (100, 0), "loader 1": (100, 0)}
STEP_ZONES = sum(zones + launches for zones, launches in THREADS.values())
STREAMS = 3
PID = 4100
# The steps follow one of this many sets of call trees.
VARIANTS = 8
DEEPEST = 14

MODULES = ["attention", "mlp", "embedding", "norm", "dropout", "loss", "optimizer", "allreduce", "decode", "collate"]
STAGES = ["forward", "backward", "matmul", "add", "view", "copy", "softmax", "reduce", "cast", "index", "fill", "scale"]
FUNCTIONS = [f"{module}::{stage}" for module in MODULES for stage in STAGES]
KERNELS = [
    f"void at::native::vectorized_{stage}_kernel<{width}, at::native::(anonymous namespace)::{stage.title()}Functor<"
    f"{type}>, at::detail::Array<char*, 3> >(int, at::native::(anonymous namespace)::{stage.title()}Functor<{type}>, "
    "at::detail::Array<char*, 3>) [clone .kd]"
    for stage in STAGES
    for width in (2, 4)
    for type in ("float", "c10::BFloat16")
]
NAMES = [*FUNCTIONS, "hipLaunchKernel", *KERNELS]
LAUNCH = len(FUNCTIONS)
CATEGORIES = ["host", "rocm_hip_api", "rocm_kernel_dispatch"]
ANNOTATIONS = ["corr_id", "stream_id", "node_id", "grid_size", "workgroup_size", "bytes"]

# From these on, times take seven bytes and correlation ids four, so that a step is a template with holes.
FIRST_NS, TIME_BYTES = 1 << 43, 7
FIRST_CORRELATION, CORRELATION_BYTES = 1 << 21, 4
PROCESS_UUID, FIRST_THREAD_UUID, FIRST_STREAM_UUID = (0x5DEECE66D1234567 + 100 * number for number in range(3))
# The id itself, a category, and the packet's flags and sequence.
_BYTES_AFTER_NAME = 7
GPU_SEQUENCE = len(THREADS) + 1


def generate(path: Path, zones: int, seed: int = 0, *, callees: int = 1) -> int:
    """Writes about this many zones, and returns their number.

    Each call goes to one of this many `callees`. With more than one, the deep call paths seldom repeat.
    """
    rng = np.random.default_rng(seed)
    steps = max(round(zones / STEP_ZONES), 1)
    typical_ns = np.minimum(rng.lognormal(np.log(2500), 1.2, len(NAMES)), 40_000)
    typical_ns[LAUNCH + 1 :] *= 8
    variants = [_Step(rng, typical_ns) for _ in range(VARIANTS)]
    now_ns, correlation = FIRST_NS, FIRST_CORRELATION
    with Path(path).open("wb") as file:
        file.write(_preamble())
        for variant in rng.integers(VARIANTS, size=steps):
            packets, now_ns = variants[variant].encode(rng, now_ns, correlation, callees)
            correlation += STEP_ZONES // 10
            file.write(packets)
    return steps * STEP_ZONES


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _number(field: int, value: int) -> bytes:
    return _varint(field << 3) + _varint(value)


def _text(field: int, text: str) -> bytes:
    return _varint(field << 3 | 2) + _varint(len(text)) + text.encode()


def _message(field: int, *parts: bytes) -> bytes:
    """The SDK reserves four bytes for each length."""
    body = b"".join(parts)
    return _varint(field << 3 | 2) + _padded(np.array([len(body)]), 4).tobytes() + body


def _padded(values: np.ndarray, size: int) -> np.ndarray:
    """A row of varint bytes for each value."""
    digits = (values[:, None] >> 7 * np.arange(size) & 127).astype(np.uint8)
    digits[:, :-1] |= 128
    return digits


def _preamble() -> bytes:
    def track(uuid: int, *fields: bytes) -> bytes:
        return _message(1, _message(60, _number(1, uuid), *fields), _number(10, 1))

    def table(field: int, texts: list[str]) -> bytes:
        return b"".join(_message(field, _number(1, iid), _text(2, text)) for iid, text in enumerate(texts, 1))

    packets = [track(PROCESS_UUID, _message(3, _number(1, PID), _text(6, "train")))]
    for number, name in enumerate(THREADS):
        thread = _message(4, _number(1, PID), _number(2, PID + number), _text(5, name))
        packets.append(track(FIRST_THREAD_UUID + number, _number(5, PROCESS_UUID), thread))
    for number in range(STREAMS):
        name = _text(2, f"HIP Activity Stream {number}")
        packets.append(track(FIRST_STREAM_UUID + number, _number(5, PROCESS_UUID), name))
    interned = _message(12, table(1, CATEGORIES), table(2, NAMES), table(3, ANNOTATIONS))
    for sequence in range(1, GPU_SEQUENCE + 1):
        own_track = _message(59, _message(11, _number(11, FIRST_THREAD_UUID + sequence - 1)))
        packets.append(
            _message(1, own_track * (sequence < GPU_SEQUENCE), interned, _number(13, 1), _number(10, sequence))
        )
    return b"".join(packets)


def _annotation(name: str, value: int) -> bytes:
    return _message(4, _number(1, ANNOTATIONS.index(name) + 1), _number(3, value))


@dataclass
class _Template:
    """Packets, and where their times, flow ids and correlation ids go."""

    data: bytearray = field(default_factory=bytearray)
    times: list[int] = field(default_factory=list)
    flows: list[int] = field(default_factory=list)
    correlations: list[int] = field(default_factory=list)
    # Of each function's id, which takes one byte.
    names: list[int] = field(default_factory=list)

    def add(self, sequence: int, *fields: bytes, flow_field: int = 0) -> None:
        tail = _number(13, 2) + _number(10, sequence)
        flow = _varint(flow_field << 3 | 1) + struct.pack("<Q", 0)
        link = _annotation("corr_id", FIRST_CORRELATION) + flow if flow_field else b""
        self.times.append(len(self.data) + 6)
        self.data += _message(1, _number(8, FIRST_NS), _message(11, *fields, link), tail)
        if flow_field:
            self.flows.append(len(self.data) - len(tail) - 8)
            self.correlations.append(len(self.data) - len(tail) - len(flow) - CORRELATION_BYTES)


class _Step:
    def __init__(self, rng: np.random.Generator, typical_ns: np.ndarray) -> None:
        template = _Template()
        # For each CPU event: its usual step from the one before. For each thread: its first event.
        gaps_ns: list[float] = []
        self._firsts: list[int] = []
        launch_events = []
        for sequence, (zones, launches) in enumerate(THREADS.values(), 1):
            self._firsts.append(len(gaps_ns))
            for name, is_begin in _events(rng, zones - launches, launches):
                if not is_begin:
                    template.add(sequence, _number(9, 2))
                elif name == LAUNCH:
                    launch_events.append(len(gaps_ns))
                    template.add(sequence, _number(9, 1), _number(10, name + 1), _number(3, 2), flow_field=47)
                else:
                    size = _annotation("bytes", 4096 * int(rng.integers(1, 999))) * (name % 5 == 0)
                    template.add(sequence, _number(9, 1), _number(10, name + 1), _number(3, 1), size)
                    template.names.append(len(template.data) - len(size) - _BYTES_AFTER_NAME)
                gaps_ns.append(typical_ns[name] / (8 if is_begin else 2))

        self._launches = np.array(launch_events)
        kernels = rng.integers(LAUNCH + 1, len(NAMES), len(launch_events))
        streams = rng.choice(STREAMS, len(kernels), p=[0.7, 0.2, 0.1])
        for name, stream in zip(kernels.tolist(), streams.tolist(), strict=True):
            track = _number(11, FIRST_STREAM_UUID + stream)
            values = {"stream_id": stream, "node_id": 2, "grid_size": 256 * name, "workgroup_size": 256}
            begin = _number(9, 1), _number(10, name + 1), _number(3, 3), track
            template.add(GPU_SEQUENCE, *begin, *map(_annotation, values, values.values()), flow_field=48)
            template.add(GPU_SEQUENCE, _number(9, 2), track)

        self._streams = [np.flatnonzero(streams == stream) for stream in range(STREAMS)]
        self._usual_ns = np.append(gaps_ns, typical_ns[kernels])
        self._data = np.frombuffer(template.data, np.uint8)
        self._names, self._usual_names = np.array(template.names), self._data[template.names]
        self._times = np.add.outer(template.times, np.arange(TIME_BYTES))
        self._flows = np.add.outer(template.flows, np.arange(8))
        self._correlations = np.add.outer(template.correlations, np.arange(CORRELATION_BYTES))

    def encode(
        self, rng: np.random.Generator, start_ns: int, first_correlation: int, callees: int
    ) -> tuple[bytes, int]:
        """The packets, and when the next step starts."""
        noisy = (self._usual_ns * np.exp(0.25 * rng.standard_normal(len(self._usual_ns))) + 1).astype(np.int64)
        gaps, durations = np.split(noisy, [-len(self._launches)])
        cpu = start_ns + np.concatenate([own.cumsum() for own in np.split(gaps, self._firsts[1:])])
        ready, ends = cpu[self._launches] + 9000, np.empty_like(durations)
        for kernels in self._streams:
            queue = kernels[ready[kernels].argsort()]
            busy = (durations[queue] + 1200).cumsum()
            ends[queue] = busy + np.maximum.accumulate(ready[queue] + durations[queue] - busy)
        times = np.append(cpu, np.column_stack([ends - durations, ends]))
        ids = np.tile(first_correlation + np.arange(len(durations)), 2)
        self._data[self._times] = _padded(times, TIME_BYTES)
        self._data[self._correlations] = _padded(ids, CORRELATION_BYTES)
        self._data[self._flows] = ids.astype("<u8").view(np.uint8).reshape(-1, 8)
        if callees > 1:
            self._data[self._names] = (self._usual_names + rng.integers(callees, size=len(self._names))) % len(
                FUNCTIONS
            ) + 1
        return self._data.tobytes(), int(times.max() + rng.exponential(2e5)) + 1


def _events(rng: np.random.Generator, functions: int, launches: int) -> list[tuple[int, bool]]:
    """The name of each begin and end of one call tree, and whether it is a begin."""
    events: list[tuple[int, bool]] = []
    launchers = iter(rng.permutation(functions) < launches)

    def add(name: int, size: int, depth: int) -> None:
        events.append((name, True))
        if next(launchers):
            events.extend([(LAUNCH, True), (LAUNCH, False)])
        if children := size - 1 if depth == DEEPEST else min(int(rng.integers(1, 6)), size - 1):
            for share in rng.multinomial(size - 1 - children, rng.dirichlet([0.6] * children)):
                # A function calls few others.
                add((7 * name + int(rng.integers(1, 4))) % len(FUNCTIONS), share + 1, depth + 1)
        events.append((name, False))

    add(functions % len(FUNCTIONS), functions, 1)
    return events
