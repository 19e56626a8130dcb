"""Chrome traces of the shapes that break stores. Unless it says otherwise, each has `size` zones."""

import random
from collections.abc import Iterator
from pathlib import Path

# name, thread, start and duration in microseconds, further members
Event = tuple[str, int, int, int, str]


def names(size: int) -> Iterator[Event]:
    return ((f"request {n * 7919 % size}", n % 4, 10 * n, 3 + n % 5, "") for n in range(size))


def paths(size: int) -> Iterator[Event]:
    """A tree with ten children a node, of only ten names."""
    levels = len(str(size - 1))
    for leaf in range(size):
        for level in range(levels, -1, -1):
            if leaf % 10**level == 0:
                yield f"step {leaf // 10**level % 10}", 0, 20 * leaf - level, 20 * 10**level - 20 + 2 * level + 1, ""


def nesting(size: int) -> Iterator[Event]:
    return ((f"recurse {n % 3}", 0, n, 2 * (size - n), "") for n in range(size))


def overlapping(size: int) -> Iterator[Event]:
    return ((f"wait {n % 7}", 0, n, 2 * size, "") for n in range(size))


def reverse(size: int) -> Iterator[Event]:
    return ((f"job {n % 7}", n % 4, 10 * n, 3 + n % 5, "") for n in reversed(range(size)))


def long_arguments(size: int) -> Iterator[Event]:
    chance = random.Random(0)
    for n in range(size):
        yield (
            f"query {n % 50}",
            0,
            10 * n,
            chance.randrange(1, 10),
            f',"args":{{"text":"{chance.randbytes(10_000).hex()}"}}',
        )


def long_names(size: int) -> Iterator[Event]:
    """Of 5 kB each."""
    return ((f"gemm_{n}<{'cute::Layout<int, 128>, ' * 208}>", 0, 10 * n, 5, "") for n in range(size))


def threads(size: int) -> Iterator[Event]:
    """`size` threads with four zones each."""
    return ((f"stage {n % 4}", n // 4, 3 * n, 1 + n % 2, "") for n in range(4 * size))


def instantaneous(size: int) -> Iterator[Event]:
    return ((f"tick {n % 7}", 0, 5, 0, "") for n in range(size))


def walk(size: int) -> Iterator[Event]:
    """What a call tracer sees: stacks of 40 to 80 of 300 functions, hardly any of them twice."""
    chance, starts, time = random.Random(0), list[int](), 0
    while size or starts:
        time += 1
        if size and len(starts) < chance.choice((40, 80)):
            starts.append(time)
            size -= 1
        else:
            start = starts.pop()
            yield f"function_{chance.randrange(300)}_", 0, start, time - start, ""


def launches(size: int) -> Iterator[Event]:
    """`size` operators, each with a call and a kernel."""
    for n in range(size):
        yield f"aten::op_{n % 50}", 0, 10 * n, 5, ',"cat":"cpu_op"'
        link = f'"args":{{"stream":{7 + n % 4},"correlation":{n + 1}}}'
        yield "cudaLaunchKernel", 0, 10 * n + 1, 3, f',"cat":"cuda_runtime",{link}'
        yield f"kernel_{n % 40}", 7 + n % 4, 10 * n + 6, 2 + n % 5, f',"cat":"kernel",{link}'


def generate(path: Path, shape: str, size: int) -> None:
    with path.open("w") as file:
        file.write('[{"ph":"M","name":"process_name","pid":1,"args":{"name":"shape"}}')
        file.writelines(
            f',\n{{"ph":"X","name":"{name}","pid":1,"tid":{thread},"ts":{start},"dur":{duration}{more}}}'
            for name, thread, start, duration, more in globals()[shape](size)
        )
        file.write("]")
