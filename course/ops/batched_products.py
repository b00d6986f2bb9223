"""Many small matrix products at once, as attention needs: out[n] = a[n] @ b[n]."""

import math
from typing import Any

import numpy as np
import taichi as ti

from course.ops.layout import broadcast_into
from course.ops.strides import Shape, broadcast_shape
from course.runtime.annotations import Array, Floats3
from course.runtime.arguments import Input, deliver, floats, output
from course.runtime.launch import launch, shares, stretches
from course.runtime.tensor import Tensor, empty

BLOCK = 4  # a thread keeps BLOCK × BLOCK sums in registers, so it uses each value BLOCK times
LONGEST_STRETCH = 4096  # of the inner dimension, in one launch


def reference(a: Any, b: Any) -> Array:
    return np.asarray(np.asarray(a, np.float64) @ np.asarray(b, np.float64))


@ti.kernel
def _multiply_blocks(
    a: Floats3, b: Floats3, out: Floats3, start: ti.i32, stop: ti.i32, first: ti.i32, last: ti.i32
):
    """Add the terms from `start` to `stop`. A stack of one matrix is shared by every product."""
    for thread in range(first, last):
        rows, columns = out.shape[1], out.shape[2]
        down, across = (rows + BLOCK - 1) // BLOCK, (columns + BLOCK - 1) // BLOCK
        n = thread // (down * across)
        top, left = thread // across % down * BLOCK, thread % across * BLOCK
        in_a, in_b = ti.min(n, a.shape[0] - 1), ti.min(n, b.shape[0] - 1)
        sums = ti.Matrix.zero(ti.f32, BLOCK, BLOCK)
        for k in range(start, stop):
            us = [a[in_a, ti.min(top + i, rows - 1), k] for i in ti.static(range(BLOCK))]
            vs = [b[in_b, k, ti.min(left + j, columns - 1)] for j in ti.static(range(BLOCK))]
            for i, j in ti.static(ti.ndrange(BLOCK, BLOCK)):
                sums[i, j] = sums[i, j] + us[i] * vs[j]
        for i, j in ti.static(ti.ndrange(BLOCK, BLOCK)):
            if top + i < rows and left + j < columns:
                earlier = ti.select(start > 0, out[n, top + i, left + j], 0.0)
                out[n, top + i, left + j] = earlier + sums[i, j]


def batched_matmul(a: Input, b: Input, out: Tensor | Array | None = None) -> Any:
    """a[..., M, K] @ b[..., K, N], where the leading axes broadcast as in NumPy."""
    left, right = floats(a, "a"), floats(b, "b")
    shape = product_shape(left.shape, right.shape)
    result = output(out, shape, apart_from=(left, right))
    stacks = [_stack(matrices, shape[:-2]) for matrices in (left, right, result)]
    threads = len(stacks[2]) * -(-shape[-2] // BLOCK) * -(-shape[-1] // BLOCK)
    for start, stop in stretches(left.shape[-1], LONGEST_STRETCH):
        for first, last in shares(threads, stop - start + 1):
            launch(_multiply_blocks, *stacks, start, stop, first, last)
    return deliver(result, a, b, out=out)


def product_shape(a: Shape, b: Shape) -> Shape:
    if min(len(a), len(b)) < 2 or a[-1] != b[-2]:
        raise ValueError(f"a has shape {a} and b {b}, but they must be (..., M, K) and (..., K, N)")
    return (*broadcast_shape(a[:-2], b[:-2]), a[-2], b[-1])


def _stack(matrices: Tensor, leading: Shape) -> Tensor:
    """Three axes: either one matrix, or one for each product."""
    if math.prod(matrices.shape[:-2]) not in (1, math.prod(leading)):
        repeated = empty(leading + matrices.shape[-2:])
        broadcast_into(matrices, repeated)
        matrices = repeated
    return matrices.reshape(math.prod(matrices.shape[:-2]), *matrices.shape[-2:])
