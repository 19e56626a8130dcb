"""Puts what `record.py` wrote through the gate, and prints the table of docs/gate.md.

Usage: python -m benchmarks.gate.score FOLDER
"""

import random
import sys
from collections import defaultdict
from itertools import permutations, product
from pathlib import Path

import zonestore

# What each plant must be blamed on.
CULPRITS = {
    "kernel": "planted_kernel",
    "inputs_kernel": "planted_kernel",
    "host": "planted_host",
    "calls": "planted_kernel",
    "sync": "cudaStreamSynchronize",
}
DRAWS = 100


def alarms(pairs, **filters):
    """Exit 2 counts too."""
    results = [_compared(*pair, **filters) for pair in pairs]
    return sum(bool(result.regressed or result.inconclusive) for result in results), len(results)


def found(pairs, plant):
    """The culprit must fail the gate, which must exit 1."""
    results = [_compared(*pair) for pair in pairs]
    failing = (result.rows.filter("regressed")["name"] for result in results if not result.inconclusive)
    return sum(CULPRITS[plant] in names for names in failing), len(results)


def scores(runs):
    """For one program, from its runs by plant."""
    same, rng = runs["same"], random.Random(0)
    draws = [rng.sample(same, len(same)) for _ in range(DRAWS if len(same) >= 6 else 0)]
    both_ways = {plant: [*product(same, runs[plant]), *product(runs[plant], same)] for plant in ("longer", "inputs")}
    return {
        "Reruns": alarms(permutations(same, 2)),
        "Reruns, with `--kind gpu`": alarms(permutations(same, 2), kind="gpu"),
        "Reruns, two a side": alarms((draw[:2], draw[2:4]) for draw in draws),
        "Reruns, three a side": alarms((draw[:3], draw[3:6]) for draw in draws),
        "A quarter more steps, or fewer": alarms(both_ways["longer"]),
        "Other inputs": alarms(both_ways["inputs"]),
        "A kernel takes 1.2 times as long": found(product(same, runs["kernel"]), "kernel"),
        "The same on other inputs": found(product(same, runs["inputs_kernel"]), "inputs_kernel"),
        "That kernel is called twice": found(product(same, runs["calls"]), "calls"),
        "Two more synchronisations a step": found(product(same, runs["sync"]), "sync"),
        "Python work takes 1.2 times as long": found(product(same, runs["host"]), "host"),
        "The same, three runs a side": found(((draw[:3], runs["host"][:3]) for draw in draws), "host"),
    }


def _compared(base, candidate, **filters):
    base, candidate = (side if isinstance(side, list) else [side] for side in (base, candidate))
    return zonestore.compare(base[0], candidate[0], also_base=base[1:], also_candidate=candidate[1:], **filters)


def main(folder):
    programs = defaultdict(lambda: defaultdict(list))
    for path in sorted(Path(folder).glob("*-*-*.*")):
        program, plant, _ = path.name.split("-", 2)
        programs[program][plant].append(zonestore.open(path))
    columns = {program: scores(runs) for program, runs in programs.items()}
    print(f"| Case | {' | '.join(columns)} | All |\n|---{'|--:' * (len(columns) + 1)}|")
    for case in next(iter(columns.values())):
        counts = [column[case] for column in columns.values()]
        hits, pairs = map(sum, zip(*counts, strict=True))
        cells = [f"{hit} of {tried}" if tried else "" for hit, tried in counts]
        print(f"| {case} | {' | '.join(cells)} | {hits / max(pairs, 1):.1%} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
