"""Partial sums: how threads add up one gradient without atomics, and so repeatably.

Each row of a matrix of partials holds the share of some of the samples. The first columns are the
gradient of the weights. The last two are the gradient of the bias, and the loss. Every entry is
already divided by the number of samples, so the columns add up to means.
"""

import taichi as ti

from course.runtime.annotations import Matrix, Template
from course.runtime.launch import launch
from course.runtime.tensor import Tensor, empty

BIAS_FROM_END, LOSS_FROM_END = 2, 1
EXTRA_COLUMNS = 2
FAN_IN = 32  # the most rows that one thread adds up
MOST_ROWS = FAN_IN * FAN_IN


def rows_for(samples: int, samples_per_row: int) -> int:
    return min(MOST_ROWS, -(-samples // samples_per_row))


@ti.func
def column_sum(partials: Template, first: ti.i32, column: ti.i32) -> ti.f32:
    """Add up FAN_IN rows from `first`, or as many as there are."""
    total = 0.0
    for row in range(first, ti.min(first + FAN_IN, partials.shape[0])):
        total += partials[row, column]
    return total


@ti.kernel
def _fold(partials: Matrix, folded: Matrix):
    for row, column in folded:
        folded[row, column] = column_sum(partials, row * FAN_IN, column)


def fold(partials: Tensor) -> Tensor:
    """Return partials with the same column sums in at most FAN_IN rows."""
    rows, columns = partials.shape
    if rows <= FAN_IN:
        return partials
    folded = empty((-(-rows // FAN_IN), columns))
    launch(_fold, partials, folded)
    return folded
