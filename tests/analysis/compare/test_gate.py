"""What real CI brings: runs of other lengths, hangs, stalls, ranks, waits and hitches."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from runs import STAGES, Recording, changed, loop

import zonestore

PASSES, FAILS, CANNOT_TELL = range(3)


@pytest.fixture
def gate(tmp_path):
    """Takes recordings, or lists of them, and gives the exit status and the comparison."""

    def judge(base, candidate, **options):
        base, candidate = (
            [
                run.save(tmp_path) if isinstance(run, Recording) else run
                for run in (side if type(side) is list else [side])
            ]
            for side in (base, candidate)
        )
        result = zonestore.compare(base[0], candidate[0], also_base=base[1:], also_candidate=candidate[1:], **options)
        return CANNOT_TELL if result.inconclusive else int(result.regressed), result

    return judge


def failing(result):
    return result.rows.filter("regressed").select("name", "verdict").rows()


def load_assets(recording):
    for _ in range(200):
        recording.cpu("load", 50)
        recording.cpu("draw", 20)


@given(st.integers(2, 60), st.integers(2, 60), st.booleans())
def test_the_number_of_steps_does_not_matter(tmp_path_factory, steps, other_steps, doubled):
    folder = tmp_path_factory.mktemp("steps")
    again = (lambda recording, _: recording.cpu("cull", 200)) if doubled else None
    base, candidate = loop(steps, before=load_assets), loop(other_steps, before=load_assets, each=again, seed=1)
    result = zonestore.compare(base.save(folder), candidate.save(folder))
    assert changed(result) == ({"cull": "more_calls"} if doubled else {})
    assert (result.regressed, result.inconclusive) == (doubled, None)
    assert result.per == (None if steps == other_steps else "step")
    physics = result.rows.filter(name="physics").row(0, named=True)
    assert physics["candidate_count"] == (steps if steps == other_steps else 1)
    assert physics["candidate_self_ns"] == pytest.approx(400_000 * physics["candidate_count"], rel=0.011)


def test_a_zone_around_all_steps_grows_with_them(gate):
    def program(steps):
        recording = Recording()
        with recording.around("main"):
            for number in range(steps):
                recording.now += 300
                with recording.step(number):
                    recording.cpu("draw", 500)
        return recording

    assert [gate(program(20), program(steps))[0] for steps in (10, 60)] == [PASSES, PASSES]


@pytest.mark.parametrize(("steps", "other_steps"), [(100, 120), (100, 200), (20, 40), (10, 5), (5, 3)])
def test_rare_work_does_not_make_another_length_fail(gate, steps, other_steps):
    def program(steps):
        stages = {"compile": lambda step: 9000 * (step == 0), "save": lambda step: 3000 * (step % 10 == 9)}
        recording = loop(steps, stages | {"evaluate": lambda step: 3000 * (step % 50 == 1)})
        for _ in range(steps):
            recording.cpu("write row", 100)
        return recording

    assert gate(program(steps), program(other_steps))[0] == PASSES


@pytest.mark.parametrize(("calls", "status"), [(7, PASSES), (14, CANNOT_TELL), (40, FAILS)])
def test_rare_work_may_be_more_frequent_by_chance(gate, calls, status):
    base, candidate = (loop(100, {"gc": lambda step, n=n: 2000 * (5 < step <= 5 + n)}) for n in (3, calls))
    assert gate(base, candidate)[0] == status


def test_windows_of_different_lengths_are_compared_by_the_frame(gate):
    with zonestore.open(Path(__file__).parents[3] / "examples" / "cuda-base.tracy") as trace:
        status, result = gate(trace.filter(frame="10..59"), trace.filter(frame="100..299"), kind="gpu")
    assert (status, result.per, changed(result)) == (PASSES, "frame", {})


@pytest.mark.parametrize(("steps", "watchdog"), [(10, True), (10, False), (40, True)])
def test_a_hang_never_passes(gate, steps, watchdog):
    base, hung = loop(), loop(steps)
    for recording in (base, hung):
        recording.events.append({"ph": "B", "cat": "cpu_op", "name": "main", "pid": 1, "tid": 1, "ts": -1})
    hung.events.append({"ph": "B", "cat": "cpu_op", "name": "physics", "pid": 1, "tid": 1, "ts": hung.now + 1})
    if watchdog:
        hung.events.append({"ph": "X", "name": "watchdog", "pid": 1, "tid": 2, "ts": hung.now + 60e6, "dur": 1})
    status, result = gate(base, hung, gate_on="waits")
    assert status == CANNOT_TELL and result.inconclusive.endswith("physics never returns")


def test_a_hang_outside_any_zone_never_passes(gate):
    hung = loop(10)
    hung.now += 60e6
    hung.cpu("watchdog", 1)
    status, result = gate(loop(), hung)
    assert status == CANNOT_TELL and "may hang" in result.inconclusive


def test_a_capture_that_is_stopped_is_no_hang(gate):
    def stopped(steps, within):
        recording = loop(steps)
        for name, tid, start in (("worker", 2, 0), (within, 1, recording.now + 1)):
            recording.events.append({"ph": "B", "cat": "cpu_op", "name": name, "pid": 1, "tid": tid, "ts": start})
        return recording

    assert [gate(stopped(40, "draw"), stopped(steps, "physics"))[0] for steps in (20, 120)] == [PASSES, PASSES]


@pytest.mark.parametrize(("kept", "cause"), [(0, "has no GPU work"), (10, "has 10 kernels for 40 launches")])
def test_a_gpu_that_was_not_recorded_never_passes(gate, kept, cause):
    blind = loop()
    lost = [event for event in blind.events if event["cat"] == "kernel"][kept:]
    blind.events = [event for event in blind.events if event not in lost]
    status, result = gate(loop(), blind)
    assert status == CANNOT_TELL and cause in result.inconclusive


def test_a_slower_machine_asks_for_another_run_which_settles_it(gate):
    assert gate(loop(), loop(level=1.26))[0] == PASSES
    status, result = gate(loop(), loop(level=1.4))
    assert status == CANNOT_TELL and "another run" in result.inconclusive
    assert changed(result) == dict.fromkeys(STAGES, "shifted")
    assert gate([loop(), loop(seed=1)], [loop(level=1.4), loop(level=1.38)])[0] == FAILS
    assert gate([loop(), loop(seed=1)], [loop(level=1.4), loop()])[0] == PASSES


def test_a_machine_that_is_busy_for_most_of_a_run_passes(gate):
    busy = {name: lambda step, time=time: time * (1 if step > 32 else 1.9) for name, time in STAGES.items()}
    status, result = gate(loop(), loop(stages=busy))
    assert status == PASSES and result.shifts["interference"][0] == pytest.approx(1.74, abs=0.02)


def test_a_few_very_long_calls_ask_for_another_run_which_settles_it(gate):
    def stalling(seed):
        return loop(
            200, {"input": lambda step: 20_000 if step in (3, 30, 55, 61, 90, 120, 133, 150) else 100}, seed=seed
        )

    status, result = gate(loop(200), stalling(1))
    assert (status, changed(result)) == (CANNOT_TELL, {"input": "unsure"})
    assert failing(gate([loop(200), loop(200, seed=1)], [stalling(2), stalling(3)])[1]) == [("input", "slower")]
    assert gate([loop(200), loop(200, seed=1)], [stalling(2), loop(200, seed=3)])[0] == PASSES


@pytest.mark.parametrize(("name", "category"), [("draw", "cpu_op"), ("cudaStreamSynchronize", "cuda_runtime")])
def test_one_call_that_takes_longer_than_all_the_rest_never_passes(gate, name, category):
    def run(time):
        return loop(each=lambda recording, step: recording.cpu(name, time if step == 0 else 5, category))

    assert gate(run(5), run(60e6))[0] == CANNOT_TELL


def job(folder, ranks, slow=()):
    for rank in ranks:
        loop(10, {"physics": 880} if rank in slow else {}, seed=rank + len(folder.name)).save(folder, rank)
    return folder


def test_a_slower_rank_is_named(gate, tmp_path):
    base = job(tmp_path / "base", range(16))
    status, result = gate(base, job(tmp_path / "slower", range(16), [11]))
    assert (status, result.rows.filter("regressed").select("name", "ranks").rows()) == (FAILS, [("physics", [11])])
    assert "Regression in 1 name on rank 11" in result.markdown()
    assert result.rows["rank_ratio"][0] == pytest.approx(2.2, rel=0.02)
    everywhere = gate(base, job(tmp_path / "all", range(16), range(16)))[1]
    assert everywhere.rows.filter("regressed").select("name", "ranks").rows() == [("physics", None)]
    assert gate(base, job(tmp_path / "rerun", range(16)))[0] == PASSES


def test_a_job_with_more_ranks_is_compared_by_the_rank(gate, tmp_path):
    assert gate(job(tmp_path / "base", range(2)), job(tmp_path / "larger", range(4)))[0] == PASSES


def test_a_job_that_lost_a_rank_never_passes(gate, tmp_path):
    status, result = gate(job(tmp_path / "base", range(4)), job(tmp_path / "less", [0, 1, 3]))
    assert status == CANNOT_TELL and "has no rank 2" in result.inconclusive
    loop(4).save(tmp_path / "less", 2)
    assert "one process has 4 steps, and another 10" in gate(tmp_path / "base", tmp_path / "less")[1].inconclusive


def synchronising(times, name="cudaDeviceSynchronize"):
    def each(recording, step):
        for _ in range(times(step)):
            recording.cpu(name, 0.5, "cuda_runtime")

    return loop(each=each)


def test_more_synchronisations_fail_however_short_they_are(gate):
    once = synchronising(lambda step: step == 0)
    assert failing(gate(once, synchronising(lambda _: 8))[1]) == [("cudaDeviceSynchronize", "more_calls")]
    assert failing(gate(loop(), synchronising(lambda _: 1))[1]) == [("cudaDeviceSynchronize", "new")]
    assert gate(once, synchronising(lambda step: step < 3))[0] == PASSES
    assert gate(synchronising(lambda _: 1), synchronising(lambda _: 1, "cudaStreamSynchronize"))[0] == PASSES


def hitching(steps, slow):
    """The mean frame takes as long as ever."""
    return loop(steps, {"draw": lambda step: 500 + 1500 * ((step in slow) - len(slow) / steps)})


@pytest.mark.parametrize(
    ("steps", "slow", "status"),
    [
        (300, [7, 31, 60, 95, 101, 170, 222, 260, 281], FAILS),
        (100, range(10, 100, 20), FAILS),
        (100, [7, 31, 40, 66, 80, 93], FAILS),
        (300, [7, 31, 170], PASSES),
        (300, range(100, 120), PASSES),
    ],
)
def test_hitches_fail_unless_a_busy_machine_explains_them(gate, steps, slow, status):
    found, result = gate(loop(steps, seed=1), hitching(steps, slow))
    assert (found, changed(result)) == (status, {})
    assert result.frames["candidate_slow"].to_list() == [len(slow) if status else None]


def test_hitches_that_the_base_has_too_pass(gate):
    assert gate(hitching(300, range(5, 300, 20)), hitching(300, range(9, 300, 18)))[0] == PASSES


def test_time_that_is_no_work_shows_in_the_frames(gate):
    def sleeping(time):
        return loop(each=lambda recording, _: recording.cpu("cudaDeviceSynchronize", time, "cuda_runtime"))

    assert [gate(sleeping(10), sleeping(time))[0] for time in (100, 650, 1200)] == [PASSES, CANNOT_TELL, FAILS]


def test_a_gate_can_be_narrowed(gate):
    runs = {"time": loop(300, {"cull": 300}), "frames": hitching(300, range(5, 300, 20))}
    runs["waits"] = loop(300, each=lambda recording, _: recording.cpu("cudaDeviceSynchronize", 1, "cuda_runtime"))
    for cause, run in runs.items():
        assert [gate(loop(300), run, gate_on=on)[0] for on in runs] == [int(on == cause) for on in runs]
    with pytest.raises(zonestore.QueryError, match="choose from time, waits, frames"):
        gate(loop(), loop(), gate_on="time,power")
