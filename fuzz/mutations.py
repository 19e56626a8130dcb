"""Changes that blind mutation of bytes takes long to find: a whole number or word becomes an extreme one."""

import random
import re

_TOKENS = [
    *(str(number).encode() for number in (-1, 0, 2**31, 2**62, 2**63 - 1, -(2**63), 2**64, 10**30)),
    *(b"", b"1e999", b"NaN", b"null", b"[]", b"{}", b'"', b"\\", b"\\ud800", b",", b"\n", b"\0", b"\xff" * 9),
]


def mutated(data: bytes, rng: random.Random) -> bytes:
    for _ in range(rng.choice((1, 1, 2, 8))):
        at, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        word = re.compile(rb'[\w.]+|"[^"]*"|$').search(data, at)
        new, first, end = rng.choice(
            [
                (rng.randbytes(1), at, at + 1),
                (rng.choice((b"\0", b"\x7f", b"\x80", b"\xff")) * (size := rng.choice((1, 2, 4, 8))), at, at + size),
                (rng.choice(_TOKENS), *word.span()),
                (rng.choice(_TOKENS), *word.span()),
                (data[other : other + rng.randrange(200)], at, at),
                (b"", at, at + rng.choice((1, 20, len(data)))),
            ]
        )
        data = data[:first] + new + data[end:]
    return data
