"""Runs a small CUDA program on simulated ranks, and records it as PyTorch's profiler would.

A program is a list of statements, the same on all ranks. Each zone has a name of its own, and a duration by that name.
"""

import random
from collections import defaultdict
from itertools import count

from hypothesis import strategies as st
from jobs import EPOCH_NS, write_trace

CALL_NS, LAUNCH_DELAY_NS, GAP_NS, RETURN_NS = 3001, 5003, 1009, 2003
MAIN, AUTOGRAD = 1, 2
STREAMS = (7, 8, 9)

_stream = st.sampled_from(STREAMS)
_launches = st.tuples(st.just("launch"), _stream)
programs = st.lists(
    st.one_of(
        _launches,
        _launches,
        st.tuples(st.sampled_from(["work", "sync_device", "graph", "reduce"])),
        st.tuples(st.sampled_from(["sync_stream", "copy", "record"]), _stream),
        st.tuples(st.just("hold"), _stream, _stream),
        st.tuples(st.just("sync_event")),
        st.tuples(st.just("backward"), st.lists(_stream, min_size=1, max_size=3)),
    ),
    max_size=14,
)


class Durations(dict):
    """They are far longer than any delay, and too irregular for two chains to be equally long."""

    def __init__(self, seed):
        self._seed = seed

    def __missing__(self, name):
        return random.Random(f"{self._seed} {name}").randrange(10**7, 10**9)


class Rank:
    def __init__(self, number, durations):
        self.number, self.events, self.records = number, [], []
        self.now, self.thread, self.names = 10**9, MAIN, []
        self._durations, self._numbers = durations, count(1)
        # By stream, when its next work may start as far as other work goes, and when its own work is done.
        self._ready, self._done = defaultdict(int), defaultdict(int)
        self._event = None
        # The trace has to show how long these delays are.
        for _ in range(2):
            self.launch(STREAMS[0])
        self.work()

    def work(self):
        self.now = self._zone(name := self._name("work"), self.now, self.now + self._durations[name], "cpu_op")

    def launch(self, stream):
        call = self._call("cudaLaunchKernel")
        self._kernel(self._name("kernel"), stream, self.start_on(stream), call)

    def graph(self):
        """A diamond, whose side branch runs on a stream of its own."""
        call, stream, start = self._call("cudaGraphLaunch"), STREAMS[0], self.start_on(STREAMS[0])
        fork = self._kernel(self._name("node"), stream, start, call) + GAP_NS
        join = max(self._kernel(self._name("node"), branch, fork, call) for branch in (stream, 99))
        self._kernel(self._name("node"), stream, join + GAP_NS, call)

    def copy(self, stream):
        call, start, name = next(self._numbers), self.now, self._name("Memcpy DtoH")
        done = self._kernel(name, stream, max(start + LAUNCH_DELAY_NS, self._ready[stream]), call, "gpu_memcpy")
        self.now = self._zone("cudaMemcpy", start, done + RETURN_NS, "cuda_runtime", correlation=call)

    def record(self, stream):
        self._event = stream, self._call("cudaEventRecord"), self._done[stream]

    def hold(self, stream, other):
        record, call = self._call("cudaEventRecord"), self._call("cudaStreamWaitEvent")
        self._ready[stream] = max(self._ready[stream], self._ready[other])
        self._done[stream] = max(self._done[stream], self._done[other])
        self._state("Stream Wait Event", call, stream, wait_on_stream=other, wait_on_cuda_event_record_corr_id=record)

    def sync_stream(self, stream):
        self._state("Stream Sync", self._call("cudaStreamSynchronize", self._done[stream]), stream)

    def sync_device(self):
        self._state("Context Sync", self._call("cudaDeviceSynchronize", max(self._done.values())), -1)

    def sync_event(self):
        if self._event:
            stream, record, done = self._event
            call = self._call("cudaEventSynchronize", done)
            self._state("Event Sync", call, -1, wait_on_stream=stream, wait_on_cuda_event_record_corr_id=record)

    def backward(self, streams):
        start, self.thread = self.now, AUTOGRAD
        for stream in streams:
            self.now += GAP_NS
            began = self.now
            self.work()
            self.launch(stream)
            self._zone("autograd::engine::evaluate_function: MmBackward0", began, self.now, "cpu_op")
        self.thread = MAIN
        self.now = self._zone("backward", start, self.now + GAP_NS, "user_annotation")

    def start_on(self, stream):
        return max(self.now + LAUNCH_DELAY_NS, self._ready[stream])

    def _name(self, stem):
        self.names.append(f"{stem} {len(self.names)} of {self.number}")
        return self.names[-1]

    def _call(self, name, awaited=0):
        end, call = max(self.now + CALL_NS, awaited + RETURN_NS), next(self._numbers)
        self.now = self._zone(name, self.now, end, "cuda_runtime", correlation=call)
        return call

    def _kernel(self, name, stream, start, call, category="kernel", end=None, **args):
        end = end or start + self._durations[name]
        self._ready[stream], self._done[stream] = end + GAP_NS, end
        return self._zone(name, start, end, category, stream, correlation=call, stream=stream, device=0, **args)

    def _state(self, kind, call, stream, **args):
        self._zone(kind, self.now - 1, self.now, "cuda_sync", stream, cuda_sync_kind=kind, correlation=call, **args)
        self.events[-1]["args"]["stream"] = stream % 2**32
        self.records.append(self.events.pop())

    def _zone(self, name, start, end, category, on_stream=None, **args):
        place = {"pid": 100, "tid": self.thread} if on_stream is None else {"pid": 0, "tid": on_stream}
        times = {"ts": start / 1000, "dur": (end - start) / 1000}
        self.events.append({"ph": "X", "cat": category, "name": name, **place, **times, "args": args})
        return end


def run(program, ranks, durations):
    """The ranks after one step, which ends with a wait for the GPU."""
    job = [Rank(number, durations) for number in range(ranks)]
    for at, (statement, *arguments) in enumerate([*program, ("sync_device",)]):
        if statement == "reduce":
            _reduce(job, STREAMS[-1], durations[f"transfer {at}"])
        else:
            for rank in job:
                getattr(rank, statement)(*arguments)
    for rank in job:
        rank._zone("ProfilerStep#1", 10**9, rank.now, "user_annotation")
    return job


def _reduce(job, stream, transfer_ns):
    calls = [rank._call("cudaLaunchKernel") for rank in job]
    end = max(rank.start_on(stream) for rank in job) + transfer_ns
    group = {"Process Group Name": "0", "Process Group Ranks": str([*range(len(job))]), "Group size": len(job)}
    for rank, call in zip(job, calls, strict=True):
        rank._kernel("ncclDevKernel_AllReduce_Sum_f32_RING_LL", stream, rank.start_on(stream), call, end=end, **group)


def save(job, folder, *, states_waits=True, ahead_ns=0):
    """Each rank's clock is `ahead_ns` ahead of the one before."""
    for rank in job:
        events = [event | {"ts": event["ts"] + rank.number * ahead_ns // 1000} for event in rank.events]
        facts = {"schemaVersion": 1, "distributedInfo": {"rank": rank.number}, "baseTimeNanoseconds": EPOCH_NS}
        write_trace(folder / f"rank-{rank.number}.json", events + rank.records * states_waits, **facts)
    return folder
