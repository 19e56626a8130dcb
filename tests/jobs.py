"""Small jobs for tests: a Kineto trace for each rank, in which all that a query must find is planted."""

import json
import random
import socket

STEP_NS = 1_000_000
COLLECTIVE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"
EPOCH_NS = 1_790_000_000 * 10**9


def write_job(folder, ranks=3, steps=4, *, slow=None, ahead_ns=None, jitter_ns=0, kernel_ns=50_000):
    """`slow` has, by rank and step, how much longer the loader takes. `ahead_ns` has the error of each rank's clock.

    The ends of a collective lie up to `jitter_ns` apart. All ranks have the same pids and correlation ids.
    """
    folder.mkdir(parents=True, exist_ok=True)
    slow = slow or {}
    for rank in range(ranks):
        rng = random.Random(rank)
        events, now = [], 10**12 + (ahead_ns[rank] if ahead_ns else 0)
        for step in range(steps):
            load = 200_000 + slow.get((rank, step), 0) + rng.randrange(1000)
            length = STEP_NS + max(slow.get((other, step), 0) for other in range(ranks))
            launch, reduced = now + load, now + length - 100_000 - rng.randint(0, jitter_ns)
            events += [
                event(f"ProfilerStep#{step}", now, length, "user_annotation"),
                event("load", now, load, "user_annotation"),
                event("aten::mm", launch, 20_000),
                event("cudaLaunchKernel", launch + 1000, 5000, "cuda_runtime", 2 * step + 1),
                event("gemm", launch + 9000, kernel_ns + rng.randrange(5000), "kernel", 2 * step + 1),
                event("cudaLaunchKernel", launch + 30_000, 5000, "cuda_runtime", 2 * step + 2),
                event(COLLECTIVE, launch + 300_000, reduced - launch - 300_000, "kernel", 2 * step + 2),
            ]
            now += length
        facts = {"distributedInfo": {"rank": rank}, "host_name": f"node{rank // 2}", "baseTimeNanoseconds": EPOCH_NS}
        write_trace(folder / f"trace-{rank}.json", events, schemaVersion=1, **facts)
    return folder


def event(name, start_ns, duration_ns, category="cpu_op", correlation=None):
    """The times are few enough digits to survive a float."""
    pid, tid = (0, 7) if category == "kernel" else (100, 100)
    times = {"ts": start_ns / 1000, "dur": duration_ns / 1000}
    args = {"correlation": correlation} if correlation else {}
    return {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid, **times, "args": args}


def write_trace(path, events, **facts):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(facts | {"traceEvents": events}), encoding="utf-8")
    return path


def answers(trace):
    """The result of each kind of query."""
    gpu = trace.gpu()
    tables = {
        "stats": trace.stats(percentiles=[1, 50, 99.9]),
        "by rank": trace.stats(by="rank", kind="gpu", since="100us", until="2.5ms"),
        "histogram": trace.histogram(name="gemm", bins=7),
        "search": trace.search(sort="duration", limit=9, stack=True, frame=1),
        "flame": trace.flame(under_launch=True),
        "stragglers": trace.stragglers(),
        "collectives": trace.collectives(),
        "ops": trace.ops(),
        "clocks": trace.clocks,
        **{f"gpu {name}": table for name, table in vars(gpu).items()},
    }
    return {name: table.to_dicts() for name, table in tables.items()}


def closed_port():
    """A port of this machine on which nothing listens."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        return unused.getsockname()[1]


def write_mpi(folder, rank, work_ns, ends_ns, ahead_ns=0):
    """Work, and then a barrier, before each of these ends. There are no steps, no epoch and no stated rank."""
    events = []
    for start, work, end in zip([ends_ns[0] - 10**6, *ends_ns], work_ns, ends_ns, strict=False):
        events += [
            event("solve", start + ahead_ns, work),
            event("MPI_Barrier", start + work + ahead_ns, end - start - work),
        ]
    write_trace(folder / f"rank{rank}.json", events)


def write_pairs(folder, transfers_ns, slow, *, states_groups=False, kernel=COLLECTIVE, ahead_ns=None, **args):
    """Pairs of ranks that reduce among themselves and then pause. One rank computes 1 ms longer in each of 10 steps."""
    for rank in range(2 * len(transfers_ns)):
        events, pair = [], [rank & ~1, rank | 1]
        group = {"Process Group Name": str(rank // 2), "Process Group Ranks": str(pair), "Group size": 2}
        for step in range(10):
            start = 10**9 + step * 30 * STEP_NS + (ahead_ns[rank] if ahead_ns else 0)
            arrival, last = (start + (5 + is_slow) * STEP_NS for is_slow in (rank == slow, slow in pair))
            events += [
                event(f"ProfilerStep#{step}", start, 30 * STEP_NS, "user_annotation"),
                event("gemm", start, arrival - start, "kernel"),
                event(kernel, arrival, last + transfers_ns[rank // 2] - arrival, "kernel"),
            ]
            events[-1]["args"] = args | (group if states_groups else {})
        facts = {"distributedInfo": {"rank": rank}, "baseTimeNanoseconds": EPOCH_NS}
        write_trace(folder / f"trace-{rank}.json", events, schemaVersion=1, **facts)
    return folder
