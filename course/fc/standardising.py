"""Bring every feature to a like size, so that one learning rate suits data in any units."""

import numpy as np
import taichi as ti

from course.runtime.annotations import Array, Matrix, Vector
from course.runtime.launch import launch
from course.runtime.tensor import Tensor, empty, tensor

FARTHEST = 4  # from 0, that a training value may end up
SMALLEST_SPREAD = 1e-30  # a feature that varies by less is constant


def measure(x: Array) -> tuple[Array, Array]:
    """Each feature's (offset, scale), for (x − offset) · scale.

    The scale is 1 / standard deviation, except that a rare value, such as ink in a digit's corner,
    is not blown up beyond FARTHEST. A constant feature teaches nothing, and gets 0.
    """
    mean = x.mean(axis=0, dtype=np.float64)
    low, high = x.min(axis=0), x.max(axis=0)
    farthest = np.maximum(high - mean, mean - low)
    spread = np.maximum(x.std(axis=0, dtype=np.float64), farthest / FARTHEST)
    varies = (low < high) & (spread > SMALLEST_SPREAD)
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=varies)
    return mean.astype(np.float32), scale.astype(np.float32)


@ti.kernel
def _standardise(x: Matrix, offset: Vector, scale: Vector, out: Matrix):
    for row, column in x:
        out[row, column] = (x[row, column] - offset[column]) * scale[column]


def standardise(x: Array, offset: Array, scale: Array) -> Tensor:
    out = empty(x.shape)
    launch(_standardise, tensor(x), tensor(offset), tensor(scale), out)
    return out
