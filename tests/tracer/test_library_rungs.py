"""Every rung of the library's ladders traces clean, and the trace alone gives the right answer.

The tracer stands in for the device, so the rungs for GPUs are covered on any machine.
"""

import sys

import numpy as np
import pytest

import course
from course.runtime.ladder import Ladder
from course.runtime.launch import launch
from course.runtime.tensor import Tensor
from tests.compare import assert_close, normal


def softmax(x):
    return np.exp(x) / np.exp(x).sum(axis=-1, keepdims=True)


def convolve(x, weight):
    windows = np.lib.stride_tricks.sliding_window_view(x, weight.shape[2:], axis=(2, 3))
    return np.einsum("ncijpq,fcpq->nfij", windows, weight)


JOBS = {
    "matmul": (np.matmul, normal(5, 7), normal(7, 18)),
    "sum": (np.sum, normal(300)),
    "softmax": (softmax, normal(1, 37)),
    "transpose": (np.transpose, normal(35, 9)),
    "conv2d": (convolve, normal(1, 2, 4, 5), normal(3, 2, 2, 2)),
}


@pytest.fixture
def traces(cpu, monkeypatch):
    """Makes every launch in `course.ops` a trace, and collects them."""
    collected = []

    def trace_instead(kernel, *arguments):
        traced = course.trace(kernel, *arguments)
        assert traced.complete, traced
        collected.append(traced)
        written = {access.array for access in traced.accesses if access.kind != "read"}
        tensors = [argument for argument in arguments if isinstance(argument, Tensor)]
        for tensor, (name, array) in zip(tensors, traced.arrays.items(), strict=True):
            if name in written:
                tensor.write(array)

    for name, module in list(sys.modules.items()):
        if name.startswith("course.ops.") and getattr(module, "launch", None) is launch:
            monkeypatch.setattr(module, "launch", trace_instead)
    monkeypatch.setattr(Ladder, "rung", lambda self, version: self.rungs[version])
    return collected


@pytest.mark.parametrize(
    ("op", "version"), [(op, version) for op in JOBS for version in getattr(course.ops, op).rungs]
)
def test_a_rung_traces_clean(traces, op, version):
    reference, *arguments = JOBS[op]
    result = getattr(course.ops, op)(*arguments, version=version)
    assert traces
    assert [str(finding) for traced in traces for finding in traced.findings] == []
    assert_close(result, reference(*arguments))
