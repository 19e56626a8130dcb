"""A short, seeded pass over the fuzzer's targets, on the ordinary build and without coverage to guide it."""

import random
import re

import pytest

from fuzz.edits import EDIT
from fuzz.targets import TARGETS

RUNS = 60
TOKENS = [
    *(str(number).encode() for number in (-1, 0, 2**31, 2**62, 2**63 - 1, -(2**63), 2**64, 10**30)),
    *(b"", b"1e999", b"NaN", b"null", b"[]", b"{}", b'"', b"\\", b"\\ud800", b",", b"\n", b"\0", b"\xff" * 9),
]


def mutated(data, rng):
    for _ in range(rng.choice((1, 1, 2, 8))):
        at, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        word = re.compile(rb'[\w.]+|"[^"]*"|$').search(data, at)
        new, first, end = rng.choice(
            [
                (rng.randbytes(1), at, at + 1),
                (rng.choice((b"\0", b"\x7f", b"\x80", b"\xff")) * (size := rng.choice((1, 2, 4, 8))), at, at + size),
                (rng.choice(TOKENS), *word.span()),
                (rng.choice(TOKENS), *word.span()),
                (data[other : other + rng.randrange(200)], at, at),
                (b"", at, at + rng.choice((1, 20, len(data)))),
            ]
        )
        data = data[:first] + new + data[end:]
    return data


@pytest.mark.parametrize("name", TARGETS)
def test_a_mutated_sample_gives_a_result_or_a_refusal(tmp_path, name):
    target, rng = TARGETS[name], random.Random(name)
    seeds = target.seeds()
    for _ in range(RUNS // 3 if name == "zones" else RUNS):
        target.run(rng.randbytes(1 + EDIT.size) if name == "zones" else mutated(rng.choice(seeds), rng), tmp_path)
