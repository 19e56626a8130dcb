"""A plain simulation of jobs with tensor, data and pipeline parallelism, which also keeps the truth about each call."""

import random
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from typing import NamedTuple

from jobs import EPOCH_NS, event, write_trace

START_NS = 10**9
FORWARD_NS = 2_000_000
RANKS_A_HOST = 8
ELEMENTS = {"tensor": 1 << 18, "data": 1 << 22, "pipeline": 1 << 16}
TRANSFER_NS = {"tensor": 200_000, "data": 3_000_000, "pipeline": 60_000}
KERNELS = {"allreduce": "ncclDevKernel_AllReduce_Sum_f32_RING_LL", "send": "ncclDevKernel_SendRecv"}
KERNELS["recv"] = KERNELS["send"]
ON_CPU = {"allreduce": "MPI_Allreduce", "send": "MPI_Send", "recv": "MPI_Recv"}


class Call(NamedTuple):
    collective: str
    sort: str
    ranks: tuple
    # Equal for the calls that meet.
    tag: tuple


@dataclass(frozen=True)
class ParallelJob:
    tensor: int = 1
    data: int = 1
    pipeline: int = 1
    steps: int = 4
    microbatches: int = 3
    # By rank, how many times as long its compute takes.
    slow: dict = field(default_factory=dict)
    # The share by which each piece of compute varies, and how far apart the ends of a collective lie.
    jitter: float = 0
    end_jitter_ns: int = 0
    # One forward, one backward, with sends that do not wait. Otherwise all forwards come first.
    interleaved: bool = False
    # All ranks pause after each step, and begin the next together.
    paced: bool = False
    on_gpu: bool = True
    states_groups: bool = True
    states_hosts: bool = True
    marks_steps: bool = True
    one_stream: bool = False
    # The most that a host's clock is off.
    skew_ns: int = 0
    seed: int = 0
    # The CPU launches all steps at once, and never waits for its GPU.
    runs_ahead: bool = False

    @property
    def size(self):
        return self.tensor * self.data * self.pipeline

    def ahead_ns(self, rank):
        host = rank // RANKS_A_HOST
        return random.Random(host + self.seed).randint(-self.skew_ns, self.skew_ns) if host else 0

    def write(self, folder):
        """Returns, for each collective, send and receive, the duration on each of its ranks."""
        run = _Run(self)
        for step in range(self.steps):
            run.step(step)
        for rank, events in enumerate(run.events):
            facts = {"distributedInfo": {"rank": rank, "world_size": self.size}, "baseTimeNanoseconds": EPOCH_NS}
            facts |= {"host_name": f"node{rank // RANKS_A_HOST}"} if self.states_hosts else {}
            write_trace(folder / f"trace-{rank}.json", events, schemaVersion=1, **facts)
        return run.durations_ns

    def program(self, rank, step):
        """Pieces of compute, as their name and length, and calls."""
        stride = self.tensor * self.data
        stage, count = rank // stride, self.microbatches
        shards = tuple(range(rank - rank % self.tensor, rank - rank % self.tensor + self.tensor))
        replicas = tuple(range(stage * stride + rank % self.tensor, (stage + 1) * stride, self.tensor))
        passes = [("forward", batch) for batch in range(count)]
        ahead = min(self.pipeline - stage, count) if self.interleaved else count
        for batch in range(count):
            passes.insert(ahead + 2 * batch, ("backward", batch))
        for name, batch in passes:
            source, target = (rank - stride, rank + stride)[:: 1 if name == "forward" else -1]
            if 0 <= source < self.size:
                yield Call("recv", "pipeline", tuple(sorted((source, rank))), (step, name, batch))
            for layer in range(2):
                yield name, FORWARD_NS // 2 * (1 + (name == "backward"))
                if self.tensor > 1:
                    yield Call("allreduce", "tensor", shards, (step, name, batch, layer))
            if 0 <= target < self.size:
                yield Call("send", "pipeline", tuple(sorted((target, rank))), (step, name, batch))
        if self.data > 1:
            yield "scale gradients", FORWARD_NS // 2
            yield Call("allreduce", "data", replicas, (step,))
        yield "optimizer", FORWARD_NS // 4


class _Run:
    def __init__(self, job):
        self.job, self.random = job, random.Random(job.seed)
        self.events, self.now_ns = [[] for _ in range(job.size)], [START_NS] * job.size
        self.ahead_ns = [job.ahead_ns(rank) for rank in range(job.size)]
        self.durations_ns, self.launches = defaultdict(dict), Counter()

    def step(self, step):
        job, starts_ns = self.job, list(map(self._cpu_ns, range(self.job.size)))
        programs = [deque(job.program(rank, step)) for rank in range(job.size)]
        arrivals_ns = defaultdict(dict)
        while any(programs):
            for rank, program in enumerate(programs):
                while program and self._advance(rank, program[0], arrivals_ns):
                    program.popleft()
        if job.paced:
            self.now_ns = [max(self.now_ns) + FORWARD_NS] * job.size
        for rank in range(job.size if job.marks_steps else 0):
            length_ns = self._cpu_ns(rank) - starts_ns[rank]
            self._add(rank, f"ProfilerStep#{step}", starts_ns[rank], length_ns, "user_annotation")

    def _advance(self, rank, piece, arrivals_ns):
        job, start_ns = self.job, self.now_ns[rank]
        if not isinstance(piece, Call):
            factor = job.slow.get(rank, 1) * (1 + job.jitter * self.random.uniform(-1, 1))
            self._work(rank, piece[0], round(piece[1] * factor), 7, {})
            return True
        came_ns = arrivals_ns[piece[1:]]
        came_ns[rank] = start_ns
        transfer_ns = TRANSFER_NS[piece.sort]
        if piece.sort == "pipeline" and job.interleaved:
            if piece.collective == "send":
                end_ns = start_ns + transfer_ns
            elif len(came_ns) == 2:
                end_ns = max(start_ns + 5000, sum(came_ns.values()) - start_ns + transfer_ns)
            else:
                return False
        elif len(came_ns) == len(piece.ranks):
            end_ns = max(came_ns.values()) + transfer_ns
        else:
            return False
        length_ns = end_ns + self.random.randint(0, job.end_jitter_ns) - start_ns
        self.durations_ns[piece[1:]][rank] = length_ns
        args = {"Collective name": piece.collective, "In msg nelems": ELEMENTS[piece.sort], "dtype": "Float"}
        args |= {"Process Group Name": f"{piece.sort} {piece.ranks[0]}", "Process Group Ranks": str(list(piece.ranks))}
        args |= {"Group size": len(piece.ranks)}
        name = (KERNELS if job.on_gpu else ON_CPU)[piece.collective]
        stream = 7 if job.one_stream else 20 + list(ELEMENTS).index(piece.sort)
        self._work(rank, name, length_ns, stream, args if job.states_groups else {})
        return True

    def _work(self, rank, name, length_ns, stream, args):
        start_ns, launch_ns = self.now_ns[rank], self._cpu_ns(rank)
        self.now_ns[rank] += length_ns
        if not self.job.on_gpu:
            self._add(rank, name, start_ns, length_ns, "cpu_op")["args"] |= args
            return
        self.launches[rank] += 1
        self._add(rank, "cudaLaunchKernel", launch_ns, 3000, "cuda_runtime", self.launches[rank])
        kernel = self._add(rank, name, start_ns, length_ns, "kernel", self.launches[rank])
        kernel["tid"] = stream
        kernel["args"] |= args

    def _cpu_ns(self, rank):
        return START_NS + 4000 * self.launches[rank] if self.job.runs_ahead and self.job.on_gpu else self.now_ns[rank]

    def _add(self, rank, name, start_ns, length_ns, *more):
        self.events[rank].append(event(name, start_ns + self.ahead_ns[rank], length_ns, *more))
        return self.events[rank][-1]
