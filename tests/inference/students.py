"""Kernels as a student would write them."""

import taichi as ti

from course.runtime.annotations import Images, Matrix, Vector


def convolution(shift=0):
    """With a shift of 1, every window is one pixel too far to the right."""

    @ti.kernel
    def conv2d(
        x: Images, weight: Images, bias: Vector, out: Images, stride: ti.i32, padding: ti.i32
    ):
        for n, f, i, j in out:
            total = bias[f]
            for c in range(x.shape[1]):
                for u in range(weight.shape[2]):
                    for v in range(weight.shape[3]):
                        row, column = i * stride + u - padding, j * stride + v - padding + shift
                        if 0 <= row < x.shape[2] and 0 <= column < x.shape[3]:
                            total += x[n, c, row, column] * weight[f, c, u, v]
            out[n, f, i, j] = total

    return conv2d


naive_conv2d, shifted_conv2d = convolution(), convolution(shift=1)


@ti.kernel
def matmul(a: Matrix, b: Matrix, out: Matrix):
    for i, j in out:
        for k in range(a.shape[1]):
            out[i, j] += a[i, k] * b[k, j]


@ti.kernel
def short_matmul(a: Matrix, b: Matrix, out: Matrix):
    """Right only while the inner dimension is at most 512."""
    for i, j in out:
        for k in range(ti.min(a.shape[1], 512)):
            out[i, j] += a[i, k] * b[k, j]


@ti.kernel
def leaky_relu(x: Vector, out: Vector):
    for i in x:
        out[i] = ti.max(x[i], 0.1 * x[i])
