"""Records the programs on a CUDA GPU: reruns, runs on other inputs, and runs with a planted change.

Usage: python -m benchmarks.gate.record FOLDER PROCESSES PROGRAM...

It needs torch, triton and transformers. Each run is a process of its own, and gives FOLDER/PROGRAM-PLANT-N.json.gz.
Runs take turns on the GPU. With several processes, others start and end meanwhile, as they do on a shared machine.
"""

import multiprocessing
import random
import sys
from pathlib import Path

import torch
import triton
import triton.language as tl
from torch.profiler import profile, record_function, schedule

from benchmarks.gate.programs import PROGRAMS, WITH_RANDOM_INPUTS

# `kernel` and `host` make a name take 1.2 times as long, `calls` calls the kernel twice, and `sync` waits for it.
PLANTS = ("kernel", "host", "calls", "sync")
RERUNS, RUNS_OF_A_PLANT = 10, 3
SHARE = 0.05
WARM_UP = 3


@triton.jit(do_not_specialize=["rounds"])
def planted_kernel(values, rounds):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    value = tl.load(values + at)
    for _ in range(rounds):
        value = tl.sin(value) + 0.5
    tl.store(values + at, value)


def run(program, plant, seed, rounds, items):
    """Adds a kernel and some Python work to each step, and returns the profile."""
    make, has_shapes, has_steps = PROGRAMS[program]
    torch.manual_seed(seed)
    step, steps = make(inputs := random.Random(seed))
    steps += steps // 4 * (plant == "longer")
    values = torch.rand(512 * 256).cuda()

    def extended():
        with record_function("planted_host"):
            sum(number * number for number in range(round(items * (1.2 if plant == "host" else 1))))
        step()
        for _ in range(1 + (plant == "calls")):
            planted_kernel[(512,)](values, round(rounds * (1.2 if plant.endswith("kernel") else 1)))
        if plant == "sync":
            torch.cuda.current_stream().synchronize()
            torch.cuda.current_stream().synchronize()

    # Libraries load and choose their kernels at the first sight of a size. A benchmark keeps that out of its trace.
    for _ in range(steps + WARM_UP):
        extended()
    inputs.seed(seed)
    marks = {"schedule": schedule(wait=0, warmup=WARM_UP, active=steps, repeat=1)} if has_steps else {}
    with profile(record_shapes=has_shapes, **marks) as profiler:
        for _ in range(steps + WARM_UP * has_steps):
            extended()
            if has_steps:
                torch.cuda.synchronize()
                profiler.step()
        torch.cuda.synchronize()
    return profiler


def calibrated(program):
    """The sizes at which the kernel and the Python work each hold `SHARE` of their kind."""
    sizes = [500, 5000]
    for _ in range(3):
        events = [event for event in run(program, "same", 0, *sizes).key_averages() if "Synchronize" not in event.key]
        on_gpu = torch.autograd.DeviceType.CUDA
        kernels = {
            e.key: e.self_device_time_total for e in events if e.device_type == on_gpu and not e.is_user_annotation
        }
        calls = {event.key: event.self_cpu_time_total for event in events if event.device_type != on_gpu}
        for at, (times, name) in enumerate(((kernels, "planted_kernel"), (calls, "planted_host"))):
            sizes[at] *= SHARE / (1 - SHARE) * (sum(times.values()) - times[name]) / times[name]
    return sizes


def record(folder, program, plant, number, sizes, gpu):
    torch.zeros(1).cuda()
    with gpu:
        profiler = run(program, plant, 1 + number if plant.startswith("inputs") else 0, *sizes)
    profiler.export_chrome_trace(str(folder / f"{program}-{plant}-{number}.json.gz"))


def main(folder, processes, *programs):
    Path(folder).mkdir(parents=True, exist_ok=True)
    server = multiprocessing.get_context("forkserver")
    server.set_forkserver_preload(["torch", "triton", "transformers.models.bert.modeling_bert"])
    with server.Manager() as manager, server.Pool(int(processes), maxtasksperchild=1) as pool:
        jobs, gpu = [], manager.Lock()
        for program in programs:
            runs = [("same", RERUNS), *((plant, RUNS_OF_A_PLANT) for plant in PLANTS)]
            runs += [("longer", RUNS_OF_A_PLANT)] * PROGRAMS[program][2]
            runs += [("inputs", RUNS_OF_A_PLANT), ("inputs_kernel", RUNS_OF_A_PLANT)] * (program in WITH_RANDOM_INPUTS)
            sizes = pool.apply(calibrated, [program])
            jobs += [(Path(folder), program, plant, n, sizes, gpu) for plant, count in runs for n in range(count)]
        random.Random(0).shuffle(jobs)
        pool.starmap(record, jobs, chunksize=1)


if __name__ == "__main__":
    main(*sys.argv[1:])
