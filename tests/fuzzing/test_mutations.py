"""A short, seeded pass over the fuzzer's targets, on the ordinary build and without coverage to guide it."""

import random

import pytest

from fuzz.edits import EDIT
from fuzz.imports import IMPORTS
from fuzz.mutations import mutated
from fuzz.parsers import PARSERS


@pytest.mark.parametrize("name", PARSERS)
def test_a_parser_takes_mutated_samples(name):
    parser, rng = PARSERS[name], random.Random(name)
    seeds = parser.seeds()
    for _ in range(1000):
        parser.run(mutated(rng.choice(seeds), rng))


@pytest.mark.parametrize("name", IMPORTS)
def test_a_mutated_file_gives_a_result_or_a_refusal(name):
    target, rng = IMPORTS[name], random.Random(name)
    seeds = target.seeds()
    for _ in range(15 if name in ("open-zones", "open-packed-args") else 60):
        target.run(rng.randbytes(1 + EDIT.size) if name == "open-zones" else mutated(rng.choice(seeds), rng))
