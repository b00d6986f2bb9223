"""Surround matrices with zeros, so that a fast kernel needs no test at their edges."""

import taichi as ti

from course.ops.neighbours import neighbours
from course.runtime.annotations import Floats3, QuadMatrix, Vector
from course.runtime.binding import long_tasks, simd
from course.runtime.launch import launch
from course.runtime.tensor import Tensor, empty
from course.runtime.workspace import workspace

QUAD = 4


@ti.kernel
def _pad_elements(x: Floats3, out: Floats3, top: ti.i32, left: ti.i32):
    for plane, row, column in out:
        value = 0.0
        if 0 <= row - top < x.shape[1] and 0 <= column - left < x.shape[2]:
            value = x[plane, row - top, column - left]
        out[plane, row, column] = value


def pad_zeros(x: Tensor, top: int = 0, left: int = 0, bottom: int = 0, right: int = 0) -> Tensor:
    """Pad the last two axes. With nothing to add, x itself comes back."""
    if not (top or left or bottom or right):
        return x
    *others, height, width = x.shape
    out = empty((*others, top + height + bottom, left + width + right))
    if out.size:
        planes = out.reshape(-1, *out.shape[-2:])
        launch(_pad_elements, x.reshape(len(planes), height, width), planes, top, left)
    return out


@long_tasks
@simd
@ti.kernel
def _pad_quads(
    x: Vector, out: QuadMatrix, height: ti.i32, width: ti.i32, first: ti.i32, pitch: ti.i32
):
    """A row of `out` is a whole plane, in which x's rows start `pitch` apart from `first` on."""
    ti.loop_config(block_dim=16)
    for plane in range(out.shape[0]):
        for quad in range(out.shape[1]):
            out[plane, quad] = ti.math.vec4(0)
        for row in range(height):
            source, target = (plane * height + row) * width, first + row * pitch
            for quad in range((width + QUAD - 1) // QUAD):
                column = quad * QUAD
                out[plane, target + quad] = neighbours(x, source + column, width - column, QUAD)


def pad_to_quads(x: Tensor, top: int, left: int, bottom: int, right: int) -> tuple[Tensor, int]:
    """`pad_zeros` for the CPU, several times faster as it writes four floats at a time.

    For that it may add spare columns on both sides. It also returns how many are on the left.
    The copy is the caller's `workspace`.
    """
    if not (top or left or bottom or right):
        return x, 0
    *others, height, width = x.shape
    margin, rows = -(-left // QUAD), top + height + bottom
    pitch = margin + -(-(width + right) // QUAD)
    out = workspace((*others, rows, pitch * QUAD))
    planes = out.reshape(-1, rows * pitch, QUAD)
    launch(_pad_quads, x.reshape(-1), planes, height, width, top * pitch + margin, pitch)
    return out, margin * QUAD - left
