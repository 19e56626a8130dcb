"""Measures how often `compare` raises a false alarm, and how often it finds a real change.

    python benchmarks/compare_noise.py simulate RERUN RERUN...   on pairs drawn from reruns of one program
    python benchmarks/compare_noise.py recorded FOLDER           on what compare_programs.py recorded

docs/compare.md describes both and gives their figures.
"""

import argparse
from dataclasses import dataclass
from itertools import permutations, product
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

import zonestore
from zonestore.analysis.compare.figures import WORK, Figures
from zonestore.analysis.compare.verdicts import Thresholds, judge
from zonestore.query.naming import stems

PLANT_SHARE, PLANT_RATIO = 0.05, 1.2
NOTICEABLE_SHARE = 0.001
# `resampled` takes each call from some rerun, and a name's drift from another. `shuffled` takes the drift of any name
# of the kind. `scaled` keeps the calls of the first rerun, and scales each name's by all the noise that it showed.
MODELS = ("resampled", "shuffled", "scaled")
# What each plant of compare_programs.py must be blamed on.
CULPRITS = {"kernel": "scan_innermost_dim", "host": "prepare", "calls": "erfinv"}


@dataclass
class Reruns:
    """The work of some reruns. Each call's self time is split into its run's level, its name's drift and the rest."""

    names: pa.Array
    on_gpu: np.ndarray
    transfers: np.ndarray
    shares: np.ndarray
    levels: np.ndarray  # logarithms, by run and name; one value for each kind
    residuals: np.ndarray  # logarithms, by run and name: all that the level does not explain
    drifts: np.ndarray  # the part of that which resampling the calls does not bring
    calls: list[np.ndarray]  # for each name, by run and call

    @classmethod
    def read(cls, paths):
        runs = [_calls_by_name(path) for path in paths]
        keys = sorted(key for key in runs[0] if all(len(run.get(key, ())) == len(runs[0][key]) for run in runs))
        calls = [np.array([run[key] for run in runs], float).clip(1) for key in keys]
        on_gpu = np.array([kind == "gpu" for kind, *_ in keys])
        sums = np.array([times.sum(axis=1) for times in calls]).T
        logs = np.log(sums) - np.log(sums).mean(axis=0)
        shares, levels = np.zeros(len(keys)), np.zeros_like(logs)
        for kind in filter(np.any, (on_gpu, ~on_gpu)):
            shares[kind] = sums[:, kind].sum(axis=0) / sums[:, kind].sum()
            levels[:, kind] = np.median(logs[:, kind & (shares >= NOTICEABLE_SHARE)], axis=1, keepdims=True)
        # Distances from the mean of a few runs understate the spread of the runs.
        widening = np.sqrt(len(runs) / (len(runs) - 1))
        calls = [times / np.exp(log)[:, None] for times, log in zip(calls, logs.T, strict=True)]
        residuals = logs - levels
        sampling = np.array([times.var(axis=0).sum() / times.mean(axis=0).sum() ** 2 for times in calls])
        drifts = residuals * np.sqrt((widening**2 - sampling / (residuals**2).mean(axis=0).clip(1e-12)).clip(0))
        names, transfers = pa.array([key[1] for key in keys]), np.array([key[2] for key in keys])
        return cls(names, on_gpu, transfers, shares, levels * widening, residuals, drifts, calls)

    def draw(self, rng, model):
        """A new run, with noise of one of the `MODELS`."""
        runs, size = self.drifts.shape
        donors = np.arange(size)
        if model == "scaled":
            factors = np.exp(self.levels[rng.integers(runs)] + self.residuals[rng.integers(runs, size=size), donors])
            return [times[0] * factor for times, factor in zip(self.calls, factors, strict=True)]
        if model == "shuffled":
            for kind in (self.on_gpu & ~self.transfers, self.on_gpu & self.transfers, ~self.on_gpu):
                donors[kind] = rng.choice(np.flatnonzero(kind & (self.shares >= NOTICEABLE_SHARE)), kind.sum())
        factors = np.exp(self.levels[rng.integers(runs)] + self.drifts[rng.integers(runs, size=size), donors])
        return [
            times[rng.integers(runs, size=times.shape[1]), np.arange(times.shape[1])] * factor
            for times, factor in zip(self.calls, factors, strict=True)
        ]

    def judged(self, runs):
        """Whether the gate fails for the later half of the runs against the earlier, and for which names."""
        counts = np.array([[len(times) for times in run] for run in runs])
        sums = np.array([[times.sum() for times in run] for run in runs]).round().astype(np.int64)
        squares = np.array([[times @ times for times in run] for run in runs])
        half, roles = len(runs) // 2, np.full(len(self.names), WORK)
        figures = Figures(
            half,
            self.names,
            self.on_gpu,
            roles,
            self.transfers,
            np.zeros_like(self.transfers),
            counts,
            counts,
            sums,
            sums,
            squares,
            np.ones(len(runs)),
        )
        judgement = judge(figures, Thresholds(), lambda columns: [(runs[0][c], runs[half][c]) for c in columns])
        return judgement.regressed.any() or any(shift.regressed for shift in judgement.shifts), judgement.regressed


def _calls_by_name(path):
    with zonestore.open(path) as trace:
        zones = trace.scan(role="work").filter("complete").collect()
    transfer = zones["activity"].cast(pl.String).is_in(["memory", "communication"]).fill_null(False)
    names = zones["name"].cast(pl.String)
    zones = zones.with_columns(
        transfer=transfer, name=pl.when(kind="gpu").then(names).otherwise(pl.Series(stems(names.to_arrow())))
    )
    return {key: group["self_ns"].to_numpy() for key, group in zones.group_by("kind", "name", "transfer")}


def rates(reruns, pairs, *, runs_a_side=1, model="resampled", seed=0):
    """The share of unchanged pairs that fail the gate, and of pairs in which the planted kernel fails it."""
    rng = np.random.default_rng(seed)
    kernels = np.flatnonzero(
        reruns.on_gpu & ~reruns.transfers & (reruns.shares >= NOTICEABLE_SHARE) & (reruns.shares < 1)
    )
    alarms = found = 0
    for _ in range(pairs):
        runs = [reruns.draw(rng, model) for _ in range(2 * runs_a_side)]
        alarms += reruns.judged(runs)[0]
        # Any kernel, scaled to hold the share, so that the noisy ones are tried too.
        kernel = rng.choice(kernels)
        scale = PLANT_SHARE / (1 - PLANT_SHARE) * (1 - reruns.shares[kernel]) / reruns.shares[kernel]
        for number, run in enumerate(runs):
            run[kernel] *= scale * (PLANT_RATIO if number >= runs_a_side else 1)
        found += reruns.judged(runs)[1][kernel]
    return alarms / pairs, found / pairs


def simulate(arguments):
    reruns = Reruns.read(arguments.reruns)
    print("model       false alarms   found")
    for model in MODELS:
        alarms, found = rates(reruns, arguments.pairs, runs_a_side=arguments.runs, model=model, seed=arguments.seed)
        print(f"{model:<10}  {alarms:>12.2%}  {found:>6.1%}", flush=True)


def recorded(arguments):
    traces = {}
    for path in sorted(arguments.folder.glob("*-*-*.*")):
        program, plant, _ = path.name.split("-", 2)
        traces.setdefault(program, {}).setdefault(plant, []).append(zonestore.open(path))
    rng = np.random.default_rng(0)
    for program, runs in traces.items():
        same = runs.pop("same")
        pairs = [zonestore.compare(*pair).regressed for pair in permutations(same, 2)]
        print(f"{program}, {len(same)} reruns: false alarms in {sum(pairs)} of {len(pairs)} pairs")
        side = min(len(same) // 2, 3)
        draws = [[same[n] for n in rng.permutation(len(same))] for _ in range(100)]
        alarms = sum(_of_sides(draw[:side], draw[side : 2 * side]).regressed for draw in draws)
        print(f"  with {side} runs a side: false alarms in {alarms} of {len(draws)} draws")
        for plant, slow in runs.items():
            first = [_blames(zonestore.compare(*pair), plant) for pair in product(same, slow)]
            several = sum(_blames(_of_sides(draw[:3], slow), plant) for draw in draws)
            print(
                f"  {plant}: fails as the first row in {sum(first)} of {len(first)} pairs;"
                f" with 3 runs against {len(slow)} in {several} of {len(draws)} draws"
            )


def _of_sides(base, candidate):
    return zonestore.compare(base[0], candidate[0], also_base=base[1:], also_candidate=candidate[1:])


def _blames(comparison, plant):
    first = comparison.rows.row(0, named=True)
    return first["regressed"] and CULPRITS[plant] in first["name"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    simulating = commands.add_parser("simulate")
    simulating.add_argument("reruns", nargs="+", type=Path)
    simulating.add_argument("--pairs", type=int, default=1000)
    simulating.add_argument("--runs", type=int, default=1, help="runs a side")
    simulating.add_argument("--seed", type=int, default=0)
    simulating.set_defaults(run=simulate)
    reading = commands.add_parser("recorded")
    reading.add_argument("folder", type=Path)
    reading.set_defaults(run=recorded)
    arguments = parser.parse_args()
    if len(getattr(arguments, "reruns", "..")) < 2:
        parser.error("noise shows only between two or more reruns")
    arguments.run(arguments)


if __name__ == "__main__":
    main()
