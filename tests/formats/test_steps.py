from unittest import mock

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from zonestore.formats.steps import add_steps


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 30), st.integers(0, 20)), min_size=1, max_size=8))
@example([(0, 0, 100), (0, 5, 10), (0, 20, 70)])
def test_steps_of_one_number_that_meet_are_one_frame(steps):
    expected = []
    for number, start, duration in sorted(steps):
        if expected and expected[-1][0] == number and start <= expected[-1][2]:
            expected[-1][2] = max(expected[-1][2], start + duration)
        else:
            expected.append([number, start, start + duration])
    numbers, starts, durations = np.array(steps).T
    add_steps(ingest := mock.Mock(), "steps", numbers, starts, starts + durations)
    _, *frames = ingest.add_frames.call_args.args
    assert np.column_stack(frames).tolist() == sorted(expected, key=lambda frame: frame[1])
