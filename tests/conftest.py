"""Backends as fixtures, and seeded property tests. `tiers.py` says which backends there are."""

import pytest
from hypothesis import HealthCheck, settings

import course

settings.register_profile(
    "course",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("course")


@pytest.fixture
def backend(request, monkeypatch):
    """Runs the test on each backend that is present."""
    monkeypatch.setenv("COURSE_BACKEND", request.param)
    return course.init(request.param)


@pytest.fixture
def cpu(monkeypatch):
    """Runs the test once, on the CPU."""
    monkeypatch.setenv("COURSE_BACKEND", "cpu")
    return course.init("cpu")
