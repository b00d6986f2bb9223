"""The counts, against figures worked out by hand."""

import numpy as np
import pytest

import course
from course.tracer import Counts
from tests.compare import normal
from tests.tracer.kernels import kernel_from, tiled_matmul, tree_sum, zeros


def counts(body, x, out):
    traced = course.trace(kernel_from(body), x, out)
    assert traced.findings == []
    return traced.counts


@pytest.mark.parametrize(
    ("index", "dtype", "lines"),
    [
        ("i", np.float32, 2),
        ("i + 1", np.float32, 4),
        ("i * 2", np.float32, 4),
        ("i * 32", np.float32, 64),
        ("63 - i", np.float32, 2),
        ("0", np.float32, 2),
        ("i", np.float64, 4),
        ("i * 4", np.int8, 2),
    ],
)
def test_transactions_of_two_warps(index, dtype, lines):
    body = f"for i in range(64):\n    value = x[{index}]"
    assert counts(body, zeros(2048, dtype=dtype), zeros(1)).transactions == lines


def test_each_pass_of_a_loop_is_its_own_request():
    body = "for i in range(32):\n    for k in range(32):\n        value = x[{}]"
    assert counts(body.format("i, k"), zeros(32, 32), zeros(1)).transactions == 32 * 32
    assert counts(body.format("k, i"), zeros(32, 32), zeros(1)).transactions == 32


def test_a_vector_element_is_one_wide_access():
    kernel = kernel_from("for i in x:\n    v = x[i]", "x: ti.types.ndarray(ti.math.vec4, 1)")
    assert course.trace(kernel, zeros(32, 4)).counts == Counts(32, global_reads=32, transactions=4)


@pytest.mark.parametrize(
    ("width", "index", "extra_turns"),
    [(32, "0, i", 0), (32, "i, 0", 31), (33, "i, 0", 0), (64, "0, 2 * i", 1)],
)
def test_bank_conflicts(width, index, extra_turns):
    body = f"for i in range(32):\n    s = SharedArray((32, {width}), ti.f32)\n    s[{index}] = 1"
    assert counts(body, zeros(1), zeros(1)).bank_conflicts == extra_turns


@pytest.mark.parametrize(("index", "collisions"), [("0", 39), ("i % 4", 36), ("i", 0)])
def test_atomic_collisions(index, collisions):
    body = f"for i in x:\n    out[{index}] += x[i]"
    assert counts(body, zeros(40), zeros(40)).atomic_collisions == collisions


def test_a_tree_sum():
    assert course.trace(tree_sum, normal(32), zeros(1)).counts == Counts(
        threads=32,
        global_reads=32,
        global_atomics=2,
        shared_reads=2 * (2 * 15 + 1),
        shared_writes=2 * (16 + 15),
        barriers=2 * (1 + 4),
        atomic_collisions=1,
        transactions=4,
    )


def test_tiles_divide_the_global_reads_by_their_width():
    tiled = course.trace(tiled_matmul, normal(8, 8), normal(8, 8), zeros(8, 8)).counts
    assert (tiled.global_reads, tiled.shared_reads) == (2 * 8**3 // 4, 2 * 8**3)
    assert tiled.bank_conflicts == 0  # threads that read the same word share a turn
