"""PyTorch traces of operators with given arguments and kernels."""

import json
from dataclasses import dataclass, field
from itertools import count

from chrome_events import zone

import zonestore

H200 = {"id": 0, "name": "NVIDIA H200", "numSms": 132}


@dataclass
class Tensor:
    sizes: list
    type: str = "c10::BFloat16"
    strides: list | None = None

    @property
    def recorded(self):
        strides = [1] * len(self.sizes)
        for at in range(len(self.sizes) - 1, 0, -1):
            strides[at - 1] = strides[at] * self.sizes[at]
        return self.sizes, self.type, strides if self.strides is None else self.strides, ""


def t(*sizes, **more):
    return Tensor(list(sizes), **more)


@dataclass
class Kernel:
    # None if the profiler lost it.
    us: float | None = 100
    name: str = "gemm"
    category: str = "kernel"
    launch: str = "cudaLaunchKernel"
    # On any other stream than 7, it runs beside the kernel that follows.
    stream: int = 7
    gpu: int = 0


@dataclass
class Op:
    name: str
    # Tensors, lists of them as tuples, values, or None.
    arguments: list = field(default_factory=list)
    # Kernels and further operators, in order.
    body: list = field(default_factory=lambda: [Kernel()])
    more: dict = field(default_factory=dict)


def _recorded(argument):
    match argument:
        case Tensor():
            return argument.recorded
        case tuple():
            return [one.sizes for one in argument], "TensorList", [one.recorded[2] for one in argument], ""
    return [], "" if argument is None else "Scalar", [], "" if argument is None else str(argument)


def events_of(ops):
    """The host takes a microsecond for each step. The GPU runs the kernels one after another, from 1 s on."""
    events, clock, correlations, gpu_us = [], count(), count(1), 10**6

    def add(item):
        nonlocal gpu_us
        start = next(clock)
        if isinstance(item, Op):
            keys = "Input Dims", "Input type", "Input Strides", "Concrete Inputs"
            args = dict(zip(keys, zip(*map(_recorded, item.arguments), strict=True), strict=False)) | item.more
            for inner in item.body:
                add(inner)
            args = {key: value for key, value in args.items() if value is not None}
            events.append(zone(item.name, start, next(clock) - start, "cpu_op", **args))
            return
        correlation = next(correlations)
        events.append(zone(item.launch, start, next(clock) - start, "cuda_runtime", correlation=correlation))
        if item.us is not None:
            events.append(
                zone(item.name, gpu_us, item.us, item.category, pid=item.gpu, tid=item.stream, correlation=correlation)
            )
            gpu_us += item.us * (item.stream == Kernel.stream)

    for op in ops:
        add(op)
    return events


def write_ops(path, *ops, device=H200, **facts):
    path.write_text(
        json.dumps({"schemaVersion": 1, "deviceProperties": [device], "traceEvents": events_of(ops)} | facts)
    )
    return path


def rows_of(path, *ops, device=H200, **options):
    with zonestore.open(write_ops(path / "ops.json", *ops, device=device)) as trace:
        return trace.ops(**options).to_dicts()


def mm(m, k, n, *body, **more):
    return Op("aten::mm", [t(m, k, **more), t(k, n, **more)], list(body) or [Kernel()])
