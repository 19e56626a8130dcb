"""A verbose `sycl-trace` log: UR calls from four threads, with the Level Zero calls that they make."""

import random
from pathlib import Path

THREADS = [139903795994959 + 8392704 * thread for thread in range(4)]
PLACES = ["<unknown>:0", "src/main.cpp:41", "src/solver.cpp:208", "src/halo.cpp:77"]
CALLS = {
    "urUSMDeviceAlloc": ["zeMemAllocDevice"],
    "urKernelSetArgValue": ["zeKernelSetArgumentValue"],
    "urEnqueueKernelLaunch": ["zeKernelSetGroupSize", "zeEventCreate", "zeCommandListAppendLaunchKernel"],
    "urEnqueueUSMMemcpy": ["zeEventCreate", "zeCommandListAppendMemoryCopy"],
    "urKernelRetain": [],
    "urQueueFinish": ["zeCommandQueueSynchronize"],
    "urEventRelease": ["zeEventDestroy"],
}


def generate(path: Path, megabytes: float, seed: int = 0) -> int:
    """Writes a log of about this size, and returns its number of calls."""
    rng = random.Random(seed)
    names = list(CALLS)
    size = calls = 0
    with Path(path).open("w", encoding="ascii", newline="\n") as log:
        while size < megabytes * 1e6:
            name = rng.choice(names)
            size += log.write(_call(name, rng))
            calls += 1 + len(CALLS[name])
            if rng.random() < 0.01:
                size += log.write(f"step {calls} ---> residual {rng.random():.4f}\n")
    return calls


def _call(name: str, rng: random.Random) -> str:
    def handle() -> str:
        return hex(0x2000000 + 16 * rng.getrandbits(16))

    origin = f"TID {rng.choice(THREADS)}:{rng.choice(PLACES)}"
    nested = "".join(
        f"*  [L0:{origin}]\n*  {child}(\n*     hHandle: {handle()}\n*     count: {rng.getrandbits(8)}\n"
        "*  ) ---> ZE_RESULT_SUCCESS (success)\n*  \n"
        for child in CALLS[name]
    )
    status = "UR_RESULT_SUCCESS" if rng.random() > 0.001 else "UR_RESULT_ERROR_OUT_OF_RESOURCES"
    return (
        f"[UR:{origin}]\n{name}(\n {{\n{nested}}} .hQueue = {handle()}, .size = {rng.getrandbits(20)}, "
        f".pProperties = nullptr, .phEvent = 0x7fff93ed6db0 ({handle()}))\n---> {status}\n\n"
    )
