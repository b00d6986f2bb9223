"""The timer against a made-up clock and device, so that no test depends on the machine's speed."""

import pytest

import course
from course.runtime import timing
from course.runtime.backend import Backend, Session


@pytest.fixture
def job_taking(cpu, monkeypatch):
    """A job that only queues its work, as on a GPU. The clock moves when someone waits for it."""
    clock = {"now": 0.0, "queued": 0.0, "delay": 0.0}

    def wait(_):
        clock.update(now=clock["now"] + clock["queued"] + clock["delay"], queued=0.0)

    monkeypatch.setattr(Session, "sync", wait)
    monkeypatch.setattr(timing.time, "perf_counter", lambda: clock["now"])

    def make(*seconds, each_wait=0.0):
        durations, clock["delay"] = list(seconds), each_wait

        def job():
            clock["queued"] += durations.pop(0) if len(durations) > 1 else durations[0]

        return job

    return make


def test_it_warms_up_waits_and_takes_the_median(job_taking, cpu):
    result = course.measure(job_taking(100, 1, 3, 50, 2), repeats=3)
    assert (result.samples, result.median) == ((3, 50, 2), 3)
    assert repr(result) == f"3.00 s ± 800% on {cpu}"


def test_a_quick_job_is_repeated_but_reported_for_one_call(job_taking):
    assert course.measure(job_taking(5, 25e-6)).median == pytest.approx(25e-6)


@pytest.mark.parametrize("seconds", [20e-6, 100e-6, 1e-3, 4e-3])
def test_a_gpu_that_is_slow_to_answer_hardly_adds_to_the_time(job_taking, monkeypatch, seconds):
    monkeypatch.setattr(Backend, "real_gpu", True)
    measured = course.measure(job_taking(seconds, each_wait=2e-3)).median
    assert measured == pytest.approx(seconds, rel=0.12)


def test_repeats_must_be_positive(cpu):
    with pytest.raises(ValueError, match="repeats is 0"):
        course.measure(print, repeats=0)
