"""A short, seeded pass over the fuzzer's targets, on the ordinary build and without coverage to guide it."""

import random

import pytest

from fuzz.edits import EDIT
from fuzz.mutations import mutated
from fuzz.targets import TARGETS

RUNS = 60


@pytest.mark.parametrize("name", TARGETS)
def test_a_mutated_sample_gives_a_result_or_a_refusal(tmp_path, name):
    target, rng = TARGETS[name], random.Random(name)
    seeds = target.seeds()
    for _ in range(RUNS // 4 if name in ("zones", "packed-args") else RUNS):
        target.run(rng.randbytes(1 + EDIT.size) if name == "zones" else mutated(rng.choice(seeds), rng), tmp_path)
