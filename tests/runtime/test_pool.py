import threading
import time
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from zonestore.runtime.pool import Strand, ordered_map, prefetched, submit, threads


@given(st.lists(st.lists(st.integers(), max_size=5), max_size=4 * threads()))
def test_a_map_within_a_map_keeps_its_order_and_does_not_deadlock(lists):
    def doubled(numbers):
        return list(ordered_map(lambda number: 2 * number, prefetched(iter(numbers), 2)))

    assert list(ordered_map(doubled, lists)) == [[2 * number for number in numbers] for numbers in lists]


def test_items_are_worked_on_at_the_same_time():
    both = threading.Barrier(2, timeout=60)
    assert sorted(ordered_map(lambda _: both.wait(), range(2))) == [0, 1]


def test_a_closed_map_leaves_nothing_running_and_starts_nothing_more():
    began, ended = [], []

    def work(item):
        began.append(item)
        time.sleep(0.01)
        ended.append(item)

    with closing(ordered_map(work, range(1000))) as results:
        next(results)
    assert sorted(began) == sorted(ended)
    assert len(began) < 20


def test_a_failure_comes_in_its_turn():
    results = ordered_map(lambda divisor: 6 // divisor, [1, 2, 0, 3])
    assert (next(results), next(results)) == (6, 3)
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_a_strand_runs_in_order_and_nothing_after_a_failure():
    strand, done = Strand(), []
    tasks = [strand.submit(lambda n: done.append(n + 0 // (n - 500)), n) for n in range(1000)]
    with pytest.raises(ZeroDivisionError):
        tasks[-1].result()
    assert done == list(range(500))


@given(st.lists(st.integers(0, 3), max_size=20))
def test_a_strand_takes_the_results_of_other_tasks_in_its_own_order(delays_ms):
    strand, done = Strand(backlog=5), []
    for number, delay_ms in enumerate(delays_ms):
        slow = submit(lambda number, delay_ms: time.sleep(delay_ms / 1000) or number, number, delay_ms)
        strand.submit(done.append, submit(lambda number: 2 * number, slow))
    strand.wait()
    assert done == list(range(0, 2 * len(delays_ms), 2))


def test_a_failure_reaches_the_tasks_that_need_the_result():
    with pytest.raises(ZeroDivisionError):
        Strand().submit(str, submit(abs, submit(divmod, 1, 0))).result()


def test_cancelling_a_task_also_ends_the_one_that_it_needs():
    began, ended = threading.Event(), []
    first = submit(lambda: (began.set(), time.sleep(0.05), ended.append("first")))
    second = submit(ended.append, first)
    began.wait()
    second.cancel()
    assert ended[0] == "first"
