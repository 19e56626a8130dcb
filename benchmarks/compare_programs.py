"""Records three PyTorch programs on a CUDA GPU, unchanged and with planted slowdowns, for `compare_noise.py`.

Usage: python benchmarks/compare_programs.py FOLDER [RERUNS] [RUNS_OF_EACH_PLANT]

It needs torch and torchvision. Each run is a process of its own, and gives FOLDER/PROGRAM-PLANT-N.json.
"""

import multiprocessing
import random
import sys
from pathlib import Path

import torch
import torchvision
from torch import nn
from torch.profiler import profile, record_function, schedule

# `kernel` gives one kernel a quarter more data, `host` doubles some Python work, and `calls` repeats an operator.
PLANTS = ("kernel", "host", "calls")


def vision(plant):
    """Trains ResNet-18. The GPU is the bottleneck."""
    model = torchvision.models.resnet18(num_classes=100).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    images, labels = torch.randn(64, 3, 160, 160).pin_memory(), torch.randint(100, (64,)).cuda()

    def step():
        batch = images.to("cuda", non_blocking=True)
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(batch), labels).backward()
        optimizer.step()

    return with_extras(step, plant, rows=24_000, items=12_000), 8


def decode(plant):
    """Generates tokens with a cache that grows, so that no two steps are alike. The host is the bottleneck."""
    width, heads, batch = 1024, 16, 16
    layers = [
        nn.ModuleList([nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.Linear(width, width)]).cuda().half()
        for _ in range(6)
    ]
    embedding = nn.Embedding(32_000, width).cuda().half()
    caches = [torch.randn(2, batch, heads, 64, width // heads).cuda().half() for _ in layers]
    tokens = torch.randint(32_000, (batch, 1)).cuda()

    @torch.no_grad()
    def step():
        state = embedding(tokens)
        for number, (norm, project, mix) in enumerate(layers):
            projected = project(norm(state)).view(batch, 1, 3, heads, -1).permute(2, 0, 3, 1, 4)
            caches[number] = torch.cat([caches[number], projected[1:]], dim=3)
            keys, values = caches[number]
            attended = (projected[0] @ keys.mT / 8).softmax(-1) @ values
            state = state + nn.functional.gelu(mix(attended.reshape(batch, 1, width)))
        tokens.copy_((state @ embedding.weight.T).argmax(-1))
        tokens.tolist()

    return with_extras(step, plant, rows=2_000, items=3_000), 16


def recommend(plant):
    """Trains embeddings on unseeded batches of varying length, which are copied from pageable memory."""
    tables = nn.ModuleList(nn.EmbeddingBag(200_000, 64) for _ in range(4)).cuda()
    top = nn.Sequential(nn.Linear(256, 1024), nn.ReLU(), nn.Linear(1024, 512), nn.ReLU(), nn.Linear(512, 1)).cuda()
    optimizer = torch.optim.Adam([*tables.parameters(), *top.parameters()])

    def step():
        size = random.randint(3500, 4500)
        features = torch.cat([table(torch.randint(200_000, (size, 12)).cuda()) for table in tables], dim=1)
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(top(features), torch.rand(size, 1).cuda()).backward()
        optimizer.step()

    return with_extras(step, plant, rows=8_000, items=6_000), 10


def with_extras(step, plant, rows, items):
    """Adds the three pieces of work that can be made slower, in every run."""
    scores = torch.rand(rows * 5 // 4 if plant == "kernel" else rows, 4096).cuda()
    history = torch.rand(rows, 4096).cuda()

    def extended():
        with record_function("prepare"):
            sorted(random.random() for _ in range(items * 2 if plant == "host" else items))
        step()
        with record_function("metrics"):
            scores.cumsum(1)
            for _ in range(3 if plant == "calls" else 2):
                history.erfinv()

    return extended


PROGRAMS = {program.__name__: program for program in (vision, decode, recommend)}


def record(folder, program, plant, number, gpu):
    with gpu:
        step, steps = PROGRAMS[program](plant)
        with profile(schedule=schedule(wait=2, warmup=2, active=steps, repeat=1)) as profiler:
            for _ in range(steps + 4):
                step()
                torch.cuda.synchronize()
                profiler.step()
    profiler.export_chrome_trace(str(folder / f"{program}-{plant}-{number}.json"))


def main(folder, reruns=12, planted=3):
    Path(folder).mkdir(parents=True, exist_ok=True)
    runs = [("same", number) for number in range(int(reruns))]
    runs += [(plant, number) for plant in PLANTS for number in range(int(planted))]
    spawn = multiprocessing.get_context("spawn")
    # Runs take turns on the GPU. Others start and end meanwhile, as they would on a shared CI machine.
    with spawn.Manager() as manager, spawn.Pool(3, maxtasksperchild=1) as pool:
        gpu = manager.Lock()
        jobs = [(Path(folder), program, *run, gpu) for program in PROGRAMS for run in runs]
        random.Random(0).shuffle(jobs)
        pool.starmap(record, jobs, chunksize=1)


if __name__ == "__main__":
    main(*sys.argv[1:])
