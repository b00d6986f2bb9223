"""Surround matrices with zeros, so that a fast kernel needs no test at their edges."""

import taichi as ti

from course.runtime.annotations import Floats3
from course.runtime.backend import current
from course.runtime.binding import long_tasks
from course.runtime.launch import launch
from course.runtime.tensor import Tensor, empty


@ti.kernel
def _pad_elements(x: Floats3, out: Floats3, top: ti.i32, left: ti.i32):
    for plane, row, column in out:
        value = 0.0
        if 0 <= row - top < x.shape[1] and 0 <= column - left < x.shape[2]:
            value = x[plane, row - top, column - left]
        out[plane, row, column] = value


@long_tasks
@ti.kernel
def _pad_planes(x: Floats3, out: Floats3, top: ti.i32, left: ti.i32):
    """For the CPU, where working out three indices costs more than the copy."""
    ti.loop_config(block_dim=8)
    for plane in range(x.shape[0]):
        for row in range(out.shape[1]):
            for column in range(out.shape[2]):
                out[plane, row, column] = 0.0
        for row in range(x.shape[1]):
            for column in range(x.shape[2]):
                out[plane, row + top, column + left] = x[plane, row, column]


def pad_zeros(x: Tensor, top: int = 0, left: int = 0, bottom: int = 0, right: int = 0) -> Tensor:
    """Pad the last two axes. With nothing to add, x itself comes back."""
    if not (top or left or bottom or right):
        return x
    *others, height, width = x.shape
    out = empty((*others, top + height + bottom, left + width + right))
    if out.size:
        planes = out.reshape(-1, *out.shape[-2:])
        kernel = _pad_elements if current().is_gpu else _pad_planes
        launch(kernel, x.reshape(len(planes), height, width), planes, top, left)
    return out
