"""Backends as fixtures, the two tiers, and a report of what could not be tested."""

import functools
import os

import pytest
from hypothesis import HealthCheck, settings

import course
from course.runtime.devices import BACKENDS, BackendUnavailableError, find_device

settings.register_profile(
    "course",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("course")


@functools.cache
def why_absent(name):
    try:
        find_device(name)
    except BackendUnavailableError as error:
        return error.reason
    return None


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="add the slow tier")
    parser.addoption("--backends", default=",".join(BACKENDS), help="test only these, as a,b")
    parser.addoption("--require", default="", help="fail if one of these backends is absent")


def present(config):
    return [name for name in config.getoption("backends").split(",") if not why_absent(name)]


def pytest_configure(config):
    for name in filter(None, config.getoption("require").split(",")):
        if reason := why_absent(name):
            raise pytest.UsageError(f"the {name} backend is required, but absent: {reason}")
    os.environ.setdefault("COURSE_BACKEND", "cpu")  # for notebooks, commands and first use


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        metafunc.parametrize("backend", present(metafunc.config), indirect=True)


def backend_of(item):
    named = item.callspec.params.get("backend") if hasattr(item, "callspec") else None
    return named or "cpu"


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if not config.getoption("slow"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]
    items.sort(key=backend_of)  # a change of backend throws the compiled kernels away


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.section("backends")
    for name in BACKENDS:
        if name in present(config):
            terminalreporter.line(f"{name}: tested on {find_device(name).name}")
        else:
            terminalreporter.line(f"{name}: NOT TESTED ({why_absent(name) or 'not in --backends'})")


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
