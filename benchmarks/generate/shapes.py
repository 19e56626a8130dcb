"""Chrome traces of the shapes that break stores. Each has `size` zones."""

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


def tracks(size: int) -> Iterator[Event]:
    return ((f"job {n % 7}", n % (size // 10), 10 * n, 3 + n % 5, "") for n in range(size))


def nesting(size: int) -> Iterator[Event]:
    return ((f"recurse {n % 3}", 0, n, 2 * (size - n), "") for n in range(size))


def overlapping(size: int) -> Iterator[Event]:
    return ((f"wait {n % 7}", 0, n, 2 * size, "") for n in range(size))


def reverse(size: int) -> Iterator[Event]:
    return ((f"job {n % 7}", n % 4, 10 * n, 3 + n % 5, "") for n in reversed(range(size)))


def arguments(size: int) -> Iterator[Event]:
    chance = random.Random(0)
    for n in range(size):
        yield f"job {n % 7}", n % 4, 10 * n, 3 + n % 5, f',"args":{{"body":"{chance.randbytes(2048).hex()}"}}'


def generate(path: Path, shape: str, size: int) -> None:
    with path.open("w") as file:
        file.write('[{"ph":"M","name":"process_name","pid":1,"args":{"name":"shape"}}')
        file.writelines(
            f',\n{{"ph":"X","name":"{name}","pid":1,"tid":{thread},"ts":{start},"dur":{duration}{more}}}'
            for name, thread, start, duration, more in globals()[shape](size)
        )
        file.write("]")
