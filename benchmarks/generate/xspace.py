"""An XSpace of a JAX training loop, on a GPU or on a TPU.

The mix of events and the sizes of their stats follow real recordings. On the host, each launch has some Python frames,
some of XLA's own ranges and now and then an allocation. A TPU runs a whole program for one launch, and keeps most of
an operation's stats in its metadata.
"""

import random
import struct
from collections import defaultdict
from pathlib import Path

from zonestore.native._protobuf import encoded

_OPERATIONS_A_STEP = 200


class _Plane:
    def __init__(self, name: str) -> None:
        self._name = name
        self._lines: defaultdict[str, bytearray] = defaultdict(bytearray)
        self._metadata: dict[str, tuple[int, bytes]] = {}
        self._strings: dict[str, int] = {}

    @property
    def size(self) -> int:
        return sum(map(len, self._lines.values()))

    def stats(self, field: int = 4, /, **values: float | str) -> bytes:
        return b"".join(
            encoded(field, encoded(1, self._string(name)) + self._value(value)) for name, value in values.items()
        )

    def describe(self, name: str, long_name: str, stats: bytes = b"") -> None:
        self._metadata[name] = len(self._metadata) + 1, encoded(2, long_name) + encoded(4, name) + stats

    def add(self, line: str, name: str, start_ns: int, duration_ns: int, stats: bytes = b"") -> None:
        if name not in self._metadata:
            self._metadata[name] = len(self._metadata) + 1, encoded(2, name)
        times = encoded(2, 1000 * start_ns) + (encoded(3, 1000 * duration_ns) if duration_ns else b"")
        self._lines[line] += encoded(4, encoded(1, self._metadata[name][0]) + times + stats)

    def encode(self) -> bytes:
        lines = (encoded(1, id) + encoded(2, name) + events for id, (name, events) in enumerate(self._lines.items(), 1))
        tables = {4: self._metadata.values(), 5: [(id, encoded(2, text)) for text, id in self._strings.items()]}
        entries = (
            encoded(field, encoded(1, id) + encoded(2, encoded(1, id) + value))
            for field, table in tables.items()
            for id, value in table
        )
        return encoded(1, b"".join([encoded(2, self._name), *(encoded(3, line) for line in lines), *entries]))

    def _string(self, text: str) -> int:
        return self._strings.setdefault(text, len(self._strings) + 1)

    def _value(self, value: float | str) -> bytes:
        if isinstance(value, str):
            return encoded(7, self._string(value))
        return encoded(4, value) if isinstance(value, int) else b"\x11" + struct.pack("<d", value)


def generate(path: Path, megabytes: int, tpu: bool = False, seed: int = 0) -> None:
    host, device = _Plane("/host:CPU"), _Plane(f"/device:{'TPU' if tpu else 'GPU'}:0")
    noise, time, step = random.Random(seed), 1000, 0
    operations = [_tpu_operation(device, n) if tpu else _kernel(device, n) for n in range(_OPERATIONS_A_STEP)]
    while host.size + device.size < megabytes * 1e6:
        times = [time := time + noise.randrange(20_000, 30_000) for _ in range(_OPERATIONS_A_STEP + 1)]
        host.add("python", "train", times[0] - 10, time - times[0] + 20, host.stats(_r=1, step_num=step))
        if tpu:
            _python(host, times[0], step, noise)
            host.add("python", "DoEnqueueProgram", times[0] + 4000, 900, host.stats(run_id=step, _pt=12, _p=step))
            device.add("XLA Modules", "jit_step(1)", times[0] + 9000, time - times[0], device.stats(_ct=12, _c=step))
        for number, (start, (name, stats)) in enumerate(zip(times, operations, strict=False), step * len(operations)):
            length = noise.randrange(900, 19_000)
            if tpu:
                own = device.stats(device_offset_ps=1000 * start, device_duration_ps=1000 * length)
                device.add("XLA Ops", name, start + 9000, length, own)
            else:
                ids = {"correlation_id": number + 1, "scope_range_id": 2**48 + number, "context_id": "$$1"}
                _python(host, start, number, noise)
                host.add("python", name, start + 4000, 900 + length // 8, host.stats(device_id=0, **ids))
                device.add("Stream #14(Compute)", name, start + 9000, length, device.stats(**ids) + stats)
        step += 1
    with path.open("wb") as file:
        for plane in (device, host):
            file.write(plane.encode())
        file.write(encoded(4, "node-0"))


def _python(host: _Plane, start: int, number: int, noise: random.Random) -> None:
    """What the host does around a launch."""
    for depth in range(6):
        name = f"$model.py:{10 * depth} layer_{number % 20}"
        host.add(
            "python", name, start + 400 * depth + noise.randrange(200), 18_000 - 900 * depth + noise.randrange(200)
        )
    source = "external/xla/xla/pjrt/common_pjrt_client.cc"
    host.add("python", "ExecuteThunks", start + 3000, 8000, host.stats(module_name="jit_step", _src=source))
    if number % 3 == 0:
        host.add("python", "Await", start + 8000, 400, host.stats(_pt=5, _p=2**32 + number, _src=source))
        host.add("worker", "Dispatch", start + 9000, 4000, host.stats(_ct=5, _c=2**32 + number, _src=source))
    elif number % 3 == 1:
        sizes = {"bytes_allocated": noise.randrange(2**30), "allocation_bytes": 256 << number % 12}
        stats = host.stats(allocator_name="GPU_0_bfc", fragmentation=noise.random(), addr=2**47 + 256 * number, **sizes)
        host.add("python", "MemoryAllocation", start + 3500, 0, stats)


def _kernel(device: _Plane, number: int) -> tuple[str, bytes]:
    return f"loop_fusion_{number}", device.stats(
        theoretical_occupancy_pct=12.5 * (1 + number % 8),
        occupancy_min_grid_size=264,
        occupancy_suggested_block_size=1024,
        kernel_details=f"regs:{16 + number % 48} static_shared:0 dynamic_shared:0 grid:{number},1,1 block:128,1,1",
        tf_op="XlaModule:",
        name=f"jit(step)/encoder/layer_{number % 20}/dot_general",
        hlo_op=f"loop_fusion.{number}",
        hlo_module="jit_step",
        program_id=1988,
    )


def _tpu_operation(device: _Plane, number: int) -> tuple[str, bytes]:
    name, shape = f"fusion.{number}", f"bf16[8,{128 * number},1024]{{2,1,0:T(8,128)(2,1)}}"
    stats = device.stats(
        5,
        hlo_category="loop fusion",
        program_id=2**63 // 3,
        flops=number << 20,
        bytes_accessed=number << 22,
        source=f"/home/user/project/model.py:{number}",
        source_stack="\n".join(f"/home/user/project/model.py:{number + depth}:4" for depth in range(6)),
        shape_with_layout=shape,
        tf_op=f"jit(step)/encoder/layer_{number % 20}/dot_general:",
    )
    device.describe(name, f"%{name} = {shape} fusion({shape} %a, {shape} %b), kind=kLoop", stats)
    return name, b""
