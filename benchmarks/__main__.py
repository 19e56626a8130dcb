"""Runs groups of benchmarks and prints a Markdown table for each."""

import argparse
from importlib import import_module

from benchmarks import rows

GROUPS = ("imports", "stages", "queries", "exports", "analyses", "layers", "view", "cluster", "shapes", "billion")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)}; all by default")
    parser.add_argument("--only", metavar="WORD", default="", help="the benchmarks with this in their name")
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(GROUPS):
        parser.error(f"there is no group {unknown.pop()!r}")
    for group in arguments.groups or GROUPS:
        module = import_module(f"benchmarks.{group}")
        print(f"\n### {group.capitalize()}\n\n{getattr(module, 'HEADER', rows.HEADER)}")
        for benchmark in module.BENCHMARKS:
            if arguments.only in benchmark.__name__:
                for row in benchmark():
                    print(row, flush=True)


main()
