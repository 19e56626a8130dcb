"""A PyTorch profiler trace of a transformer in training, laid out as Kineto writes it.

As in real traces, operators come first, a thread after another, then API calls with their kernels, then metadata.
"""

import gzip
import json
import random
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

PID, MAIN, AUTOGRAD = 4120, 4120, 4188
DEVICE, COMPUTE, COMMUNICATION = 0, 7, 20
LAYERS = 6
FIRST_NS = 7_367_949_427_845_024

# An operator is a name followed by what it calls. A name that starts with `!` launches that work.
VIEW = ("aten::view",)
EMPTY = ("aten::empty",)
EXPAND = ("aten::expand", ("aten::as_strided",))
TRANSPOSE = ("aten::t", ("aten::transpose", ("aten::as_strided",)))
RESHAPE = ("aten::reshape", VIEW)
CAST = ("aten::to", ("aten::_to_copy", ("aten::empty_strided",), ("aten::copy_", "!cast")))
MM = ("aten::mm", EMPTY, "!gemm")
LINEAR = ("aten::linear", CAST, ("aten::linear", RESHAPE, TRANSPOSE, ("aten::addmm", EXPAND, EMPTY, "!gemm"), VIEW))
NORM = ("aten::layer_norm", ("aten::native_layer_norm", EMPTY, EMPTY, EMPTY, "!layer_norm", VIEW, VIEW))
FLASH = ("aten::_flash_attention_forward", ("aten::empty_like", ("aten::empty_strided",)), EMPTY, "!attention")
ATTENTION = (
    "aten::scaled_dot_product_attention",
    ("aten::_scaled_dot_product_flash_attention", *[TRANSPOSE] * 3, FLASH),
)
ADD = ("aten::add", "!add")
LAYER = (NORM, LINEAR, RESHAPE, ATTENTION, RESHAPE, LINEAR, ADD, NORM, LINEAR, ("aten::gelu", "!gelu"), LINEAR, ADD)
SUM = ("aten::sum", ("aten::as_strided",), "!memset", "!reduce")
BACKWARD = {
    "aten::linear": ("AddmmBackward0", TRANSPOSE, MM, TRANSPOSE, MM, TRANSPOSE, SUM, RESHAPE, CAST),
    "aten::layer_norm": ("NativeLayerNormBackward0", ("aten::native_layer_norm_backward", *[EMPTY] * 3, "!norm_grad")),
    "aten::scaled_dot_product_attention": ("FlashAttentionBackward0", *[TRANSPOSE] * 5, EMPTY, "!attention_grad"),
    "aten::gelu": ("GeluBackward0", ("aten::gelu_backward", "!gelu_grad")),
    "aten::add": ("AddBackward0",),
    "aten::reshape": ("ViewBackward0", RESHAPE),
}
LOAD = ("aten::to", ("aten::_to_copy", ("aten::empty_strided",), ("aten::copy_", "!memcpy")))
REDUCE = ("c10d::allreduce_", ("record_param_comms", EMPTY, "!nccl"))
UPDATE = ("aten::_foreach_addcdiv_", *[("aten::result_type",)] * 24, "!adam")
SHAPES = ([32, 256, 512], [8192, 512], [512, 2048], [2048], [32, 8, 256, 64], [1536, 512], [512], [8192, 2048])

_PROPERTIES = {"id": 0, "name": "NVIDIA H100 80GB HBM3", "computeMajor": 9, "computeMinor": 0, "numSms": 132}
_HEAD = f"""{{
  "schemaVersion": 1,
  "deviceProperties": [{json.dumps(_PROPERTIES)}],
  "distributedInfo": {{"backend": "nccl", "rank": %d, "world_size": %d}},
  "record_shapes": 1,
  "displayTimeUnit": "ms",
  "baseTimeNanoseconds": 1790857026000000000,
  "traceEvents": ["""


@dataclass(frozen=True)
class _Call:
    """One place in the model. It has the same arguments, and about the same duration, in every step."""

    name: str
    typical_ns: float
    args: str
    calls: tuple["_Call", ...] = ()
    # The category of the work, if this launches any.
    work: str | None = None


def generate(path: Path, megabytes: float, seed: int = 0, *, rank: int = 0, world_size: int = 1) -> int:
    """Writes whole steps until the JSON has this size, and returns the number of zones. `.gz` compresses it."""
    opener = partial(gzip.open, compresslevel=6) if Path(path).suffix == ".gz" else open
    with opener(path, "wb") as file, ExitStack() as stack:
        parts = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(3)]
        training = _Training(random.Random(seed), *parts)
        while not training.steps or sum(part.tell() for part in parts) < megabytes * 1e6:
            training.step()
        file.write((_HEAD % (rank, world_size)).encode())
        for part in parts:
            part.seek(0)
            shutil.copyfileobj(part, file)
        file.write(_tail(training.now).encode())
    return training.zones + 1


class _Training:
    def __init__(self, rng: random.Random, backward: IO[bytes], forward: IO[bytes], cuda: IO[bytes]) -> None:
        self.now, self.steps, self.zones = FIRST_NS + 350_000, 0, 0
        self._rng = rng
        self._operators, self._cuda = {AUTOGRAD: backward, MAIN: forward}, cuda
        self._free_at = dict.fromkeys((COMPUTE, COMMUNICATION), 0)
        self._external_id = self._correlation = 0
        # The starts of the compute stream's work in this step.
        self._work_starts: list[int] = []
        model = random.Random(0)
        self._load, self._reduce, self._update = (_planned(operator, model) for operator in (LOAD, REDUCE, UPDATE))
        self._forward = [_planned(operator, model) for operator in LAYER * LAYERS]
        gradients = [BACKWARD[call.name] for call in self._forward]
        self._backward = [_planned((f"autograd::engine::evaluate_function: {g[0]}", g), model) for g in gradients]

    def step(self) -> None:
        self.steps += 1
        self._work_starts.clear()
        with self._annotated(f"ProfilerStep#{self.steps}"):
            with self._annotated("load_batch"):
                self.now += self._noisy(900_000)
                self._run(self._load, MAIN)
            first = self.steps * len(self._forward)
            with self._annotated("forward"):
                for index, call in enumerate(self._forward):
                    self._run(call, MAIN, first + index)
            with self._annotated("backward"):
                for index, call in reversed(list(enumerate(self._backward))):
                    self._run(call, AUTOGRAD, first + index)
                    if index % (2 * len(LAYER)) == 0:
                        self._run(self._reduce, AUTOGRAD)
            with self._annotated("Optimizer.step#AdamW.step"):
                for _ in range(LAYERS):
                    self._run(self._update, MAIN)
            waited = max(*self._free_at.values(), self.now) - self.now + self._noisy(4000)
            self._api_call("cudaStreamSynchronize", 131, MAIN, waited, self._external_id, "f")

    @contextmanager
    def _annotated(self, name: str) -> Iterator[None]:
        """A `record_function` range."""
        self._external_id += 1
        start, args, first = self.now, f'"External id": {self._external_id}', len(self._work_starts)
        self.now += self._noisy(9000)
        yield
        self.now += self._noisy(5000)
        self._zone(self._operators[MAIN], "user_annotation", name, PID, MAIN, start, self.now, args)
        work = self._work_starts[first], self._free_at[COMPUTE]
        self._zone(self._cuda, "gpu_user_annotation", name, DEVICE, COMPUTE, *work, args)

    def _run(self, call: _Call, tid: int, sequence: int | None = None) -> None:
        events: list[str] = []
        self.now += self._noisy(6000)
        start = self.now
        self._operator(call, tid, events, sequence)
        if sequence:
            events.insert(1, _flow("s" if tid == MAIN else "f", "fwdbwd", sequence, PID, tid, start))
        self._operators[tid].write("".join(events).encode())

    def _operator(self, call: _Call, tid: int, events: list[str], sequence: int | None = None) -> None:
        self._external_id += 1
        start, id, place, index = self.now, self._external_id, len(events), self.zones
        self.zones += 1
        events.append("")
        for inner in call.calls:
            self.now += self._noisy(call.typical_ns / 2)
            if inner.work:
                self._launch(inner, tid, id)
            else:
                self._operator(inner, tid, events)
        self.now += self._noisy(call.typical_ns)
        numbered = f'"Sequence number": {sequence}, "Fwd thread id": {int(tid != MAIN)}, ' if sequence else ""
        args = f'"External id": {id},{numbered}"Record function id": 0, {call.args}, "Ev Idx": {index}'
        events[place] = _complete("cpu_op", call.name, PID, tid, start, self.now, args)

    def _launch(self, call: _Call, tid: int, external_id: int) -> None:
        assert call.work
        if call.name.startswith("sm90"):
            self._api_call("cudaFuncSetAttribute", 147, tid, self._noisy(900), external_id, "f")
        name, number = {"gpu_memcpy": ("cudaMemcpyAsync", 41), "gpu_memset": ("cudaMemsetAsync", 51)}.get(
            call.work, ("cudaLaunchKernel", 211)
        )
        self._api_call(name, number, tid, self._noisy(6000), external_id, "s")
        stream = COMMUNICATION if call.name.startswith("nccl") else COMPUTE
        start = max(self.now, self._free_at[stream]) + self._noisy(1200)
        # The GPU's clock ticks every 32 ns.
        self._free_at[stream] = end = start + 32 * (1 + self._noisy(call.typical_ns, 0.04) // 32)
        if stream == COMPUTE:
            self._work_starts.append(start)
        args = (
            f'"External id": {external_id},      "device": {DEVICE}, "context": 1,      "stream": {stream}, '
            f'"correlation": {self._correlation},      {call.args}'
        )
        if call.work != "kernel":
            args += f', "memory bandwidth (GB/s)": {65536 / (end - start)}'
        self._zone(self._cuda, call.work, call.name, DEVICE, stream, start, end, args)
        self._cuda.write(_flow("f", "ac2g", self._correlation, DEVICE, stream, start).encode())

    def _api_call(self, name: str, number: int, tid: int, duration_ns: int, external_id: int, phase: str) -> None:
        # Calls that are not recorded use up numbers too.
        self._correlation += 1 + number % 11
        args = f'"External id": {external_id},      "cbid": {number}, "correlation": {self._correlation}'
        self._zone(self._cuda, "cuda_runtime", name, PID, tid, self.now, self.now + duration_ns, args)
        self._cuda.write(_flow(phase, "ac2g", self._correlation, PID, tid, self.now).encode())
        self.now += duration_ns + self._noisy(300)

    def _zone(self, part: IO[bytes], cat: str, name: str, pid: int, tid: int, start: int, end: int, args: str) -> None:
        part.write(_complete(cat, name, pid, tid, start, end, args).encode())
        self.zones += 1

    def _noisy(self, typical_ns: float, spread: float = 0.25) -> int:
        stall = 12 if self._rng.random() < 0.002 else 1
        return 1 + int(typical_ns * stall * self._rng.lognormvariate(0, spread))


def _planned(operator: tuple | str, rng: random.Random) -> _Call:
    if isinstance(operator, str):
        return _work(operator[1:], rng)
    name, *calls = operator
    tensors, scalars = rng.choices(SHAPES, k=rng.randint(1, 2)), rng.randint(0, 4)
    inputs = {
        "Concrete Inputs": [""] * len(tensors) + rng.choices(["False", "6", "[8192, 512]", "1", ""], k=scalars),
        "Input type": [rng.choice(["float", "c10::BFloat16"])] * len(tensors) + ["Scalar"] * scalars,
        "Input Strides": [[*shape[1:], 1] for shape in tensors] + [[]] * scalars,
        "Input Dims": tensors + [[]] * scalars,
    }
    planned = tuple(_planned(call, rng) for call in calls)
    return _Call(name, rng.lognormvariate(7.3, 0.6), json.dumps(inputs)[1:-1], planned)


def _work(kind: str, rng: random.Random) -> _Call:
    if kind in ("memcpy", "memset"):
        name = "Memcpy HtoD (Pinned -> Device)" if kind == "memcpy" else "Memset (Device)"
        return _Call(name, 2500, '"bytes": 65536', work=f"gpu_{kind}")
    width = rng.choice([2, 4, 8])
    functor = f"at::native::{kind}_kernel_cuda(at::TensorIteratorBase&)::{{lambda(c10::BFloat16)#{width // 4 + 1}}}"
    array = f"std::array<char*, {rng.randint(2, 3)}ul>"
    name, typical_ns = {
        "gemm": (f"sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_tilesize{32 * width}x128x64_warpgroupsize2x1x1", 45_000),
        "nccl": ("ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)", 600_000),
    }.get(kind) or (
        f"void at::native::vectorized_elementwise_kernel<{width}, {functor}, {array} >(int, {functor}, {array})",
        14_000,
    )
    blocks = rng.choice([1, 132, 1024, 4096, 8192])
    launch = {"queued": 0, "registers per thread": 16 * width, "shared memory": 0}
    launch |= {"blocks per SM": round(blocks / 132, 6), "warps per SM": round(blocks / 33, 6)}
    launch |= {"grid": [blocks, 1, 1], "block": [128, 1, 1], "est. achieved occupancy %": min(blocks // 20, 100)}
    args = json.dumps(launch)[1:-1].replace(', "', ',      "')
    return _Call(name, typical_ns * rng.lognormvariate(0, 0.7), args, work="kernel")


def _complete(cat: str, name: str, pid: int | str, tid: int | str, start_ns: int, end_ns: int, args: str) -> str:
    return f"""
  {{
    "ph": "X", "cat": "{cat}", "name": "{name}", "pid": {pid}, "tid": {tid},
    "ts": {_us(start_ns)}, "dur": {_us(end_ns - start_ns)},
    "args": {{
      {args}
    }}
  }},"""


def _flow(phase: str, cat: str, id: int, pid: int, tid: int, time_ns: int) -> str:
    binding = ', "bp": "e"' if phase == "f" else ""
    return f"""
  {{
    "ph": "{phase}", "id": {id}, "pid": {pid}, "tid": {tid}, "ts": {_us(time_ns)},
    "cat": "{cat}", "name": "{cat}"{binding}
  }},"""


def _tail(end_ns: int) -> str:
    facts = [
        ("process_name", PID, 0, {"name": "python3"}),
        ("process_labels", PID, 0, {"labels": "CPU"}),
        ("process_name", DEVICE, 0, {"name": "python3"}),
        ("process_labels", DEVICE, 0, {"labels": f"GPU {DEVICE}"}),
        *(("thread_name", DEVICE, tid, {"name": f"stream {tid} "}) for tid in (COMPUTE, COMMUNICATION)),
        *(("thread_name", PID, tid, {"name": f"thread {tid} (python3)"}) for tid in (MAIN, AUTOGRAD)),
    ]
    whole = _complete(
        "Trace", "PyTorch Profiler (0)", '"Spans"', '"PyTorch Profiler"', FIRST_NS, end_ns, '"Op count": 0'
    )
    metadata = ",".join(
        "\n  " + json.dumps({"name": name, "ph": "M", "ts": FIRST_NS // 1000, "pid": pid, "tid": tid, "args": args})
        for name, pid, tid, args in facts
    )
    return f'{whole}{metadata}\n  ],\n  "traceName": "trace.json"\n}}\n'


def _us(ns: int) -> str:
    return f"{ns // 1000}.{ns % 1000:03}"
