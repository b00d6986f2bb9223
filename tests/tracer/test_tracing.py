"""What `trace` takes and what it returns."""

import pickle

import numpy as np
import pytest
import taichi as ti

import course
from tests.compare import normal
from tests.tracer.kernels import Vector, kernel_from, tree_sum, zeros


@ti.kernel
def scale(x: Vector, out: Vector, by: ti.i32):
    out[0] = 0
    for i in x:
        out[i] += x[i] * by


def test_inputs_are_left_alone_and_may_be_strided_or_read_only():
    x, out = np.arange(8, dtype=np.float32)[::2], zeros(4)
    out.flags.writeable = False
    assert course.trace(scale, x, out, 3).arrays["out"].tolist() == [0, 6, 12, 18]
    assert not out.any()


def test_tensors_and_taichi_arrays(cpu):
    out = ti.ndarray(ti.f32, 2)
    traced = course.trace(scale, course.tensor(np.float32([1, 2])), out, 2)
    assert traced.arrays["out"].tolist() == [2, 4]


def test_an_empty_array_starts_no_thread():
    traced = course.trace(scale, zeros(0), zeros(1), 3)
    assert traced.findings == [] and traced.counts.threads == 0


def test_the_log_says_who_touched_what():
    traced = course.trace(scale, np.float32([1, 2]), zeros(2), 3)
    assert [(a.loop, a.thread, a.kind, a.array, a.index, a.value) for a in traced.accesses] == [
        (0, 0, "write", "out", (0,), 0),
        (1, 0, "read", "x", (0,), 1),
        (1, 0, "atomic", "out", (0,), 3),
        (1, 1, "read", "x", (1,), 2),
        (1, 1, "atomic", "out", (1,), 6),
    ]
    assert [(loop.parallel, loop.threads) for loop in traced.loops] == [(False, 1), (True, 2)]
    assert traced.accesses[-1].line.text.strip() == "out[i] += x[i] * by"
    assert traced.accesses[-1].line in traced.source


def test_a_trace_survives_pickling():
    traced = course.trace(tree_sum, normal(20), zeros(1))
    copy = pickle.loads(pickle.dumps(traced))
    assert (copy.accesses, copy.counts) == (traced.accesses, traced.counts)


def test_a_changed_global_is_seen():
    kernel = kernel_from("out[0] = SIZE", SIZE=1)
    assert course.trace(kernel, zeros(1), zeros(1)).arrays["out"][0] == 1
    kernel.__wrapped__.__globals__["SIZE"] = 2
    assert course.trace(kernel, zeros(1), zeros(1)).arrays["out"][0] == 2


def test_a_kernel_without_source_is_unsupported():
    names = {}
    exec("def lost(): pass", names)
    (finding,) = course.trace(ti.kernel(names["lost"])).findings
    assert (finding.kind, finding.line) == ("unsupported", None)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((zeros(2), zeros(2)), r"takes 3 arguments \(x, out, by\), not 2"),
        ((np.zeros(2), zeros(2), 1), "x holds float64, but must hold float32"),
        ((zeros(2), zeros(2, 2), 1), "out has 2 dimensions, but must have 1"),
        (([1.0], zeros(2), 1), "x is a list, but must be an array"),
        ((np.array(["a"]), zeros(2), 1), "which Taichi does not have"),
        ((zeros(2), zeros(2), 0.5), "by is 0.5, but must be of type i32"),
        ((zeros(2), zeros(2), 2**40), "does not fit in i32"),
    ],
)
def test_arguments_that_do_not_fit(args, message):
    with pytest.raises(TypeError, match=message):
        course.trace(scale, *args)


def test_only_a_kernel_is_traced():
    with pytest.raises(TypeError, match=r"decorated with @ti\.kernel"):
        course.trace(lambda x: x, zeros(1))
