"""Runs a command of zonestore, and prints the CPU seconds of each stage after start-up.

A stage is a function that the pool runs. Those on a strand, and the thread that drives the pool, cannot be split.
The result is a list of a stage's name, its seconds, and the most seconds that went to work which must take turns.
"""

import contextlib
import json
import sys
import threading
import time
from collections import Counter
from functools import partial

from zonestore import cli
from zonestore.runtime import pool

DRIVER = "the driving thread"
seconds: Counter[str] = Counter()
in_turn: Counter[tuple[str, int]] = Counter()
running = threading.local()


def name_of(call, arguments) -> str:
    while isinstance(call, partial):
        call = call.func
    call = arguments[0] if call is next else call
    return getattr(call, "__qualname__", type(call).__name__).replace(".<locals>", "")


def timed(strand, call, arguments):
    """What a task submits runs within it, and counts as that task."""
    name = name_of(call, arguments)

    def run(*given):
        if getattr(running, "task", False):
            return call(*given)
        running.task, start = True, time.thread_time()
        try:
            return call(*given)
        finally:
            running.task, spent = False, time.thread_time() - start
            seconds[name] += spent
            in_turn[name, id(strand)] += spent if strand else 0

    return run


class Importing:
    """Start-up is the loading of modules, whenever it happens."""

    seconds = 0.0

    def __init__(self, load):
        self._load, self._depth = load, 0

    def __call__(self, *arguments):
        if threading.current_thread() is not threading.main_thread():
            return self._load(*arguments)
        self._depth, start = self._depth + 1, time.thread_time()
        try:
            return self._load(*arguments)
        finally:
            self._depth -= 1
            self.seconds += 0 if self._depth else time.thread_time() - start


def main() -> None:
    submit, submit_in_turn = pool.submit, pool.Strand.submit
    pool.submit = lambda call, *arguments: submit(timed(None, call, arguments), *arguments)
    pool.Strand.submit = lambda strand, call, *given: submit_in_turn(strand, timed(strand, call, given), *given)
    bootstrap = sys.modules["_frozen_importlib"]
    importing = bootstrap._find_and_load = Importing(bootstrap._find_and_load)
    start = time.thread_time()
    with contextlib.redirect_stdout(sys.stderr):
        try:
            cli.run_as_process()
        except SystemExit as ending:
            if ending.code:
                raise
    seconds[DRIVER] = in_turn[DRIVER, 0] = time.thread_time() - start - importing.seconds
    longest = {name: max(spent for (own, _), spent in in_turn.items() if own == name) for name in seconds}
    print(json.dumps([[name, spent, longest[name]] for name, spent in seconds.most_common()]))


main()
