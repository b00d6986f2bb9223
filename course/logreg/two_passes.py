"""The gradient as the formula has it: residuals = sigmoid(X·w + b) - y, then residuals·X.

This works at any width, but reads X twice, and reading X is nearly all that a step costs.
"""

import taichi as ti

from course.logreg.definition import sample_loss, sigmoid
from course.logreg.forward import dot_pieces, row_sum
from course.logreg.partials import EXTRA_COLUMNS, rows_for
from course.runtime.annotations import Matrix, Vector
from course.runtime.launch import launch
from course.runtime.tensor import Tensor, empty

SAMPLES_PER_THREAD = 64


@ti.kernel
def _judge(pieces: Matrix, bias: Vector, y: Vector, errors: Matrix):
    """Give each sample its residual and its loss, in the order of the partials' last columns."""
    for sample in y:
        logit = row_sum(pieces, sample) + bias[0]
        errors[sample, 0] = sigmoid(logit) - y[sample]
        errors[sample, 1] = sample_loss(logit, y[sample])


@ti.kernel
def _gather(x: Matrix, errors: Matrix, partials: Matrix):
    for row, column in partials:
        samples, features = x.shape
        length = (samples + partials.shape[0] - 1) // partials.shape[0]
        total = 0.0
        for sample in range(row * length, ti.min((row + 1) * length, samples)):
            if column < features:
                total += errors[sample, 0] * x[sample, column]
            else:
                total += errors[sample, column - features]
        partials[row, column] = total / samples


def gradient(x: Tensor, y: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
    """Return the partials."""
    samples, features = x.shape
    errors = empty((samples, EXTRA_COLUMNS))
    partials = empty((rows_for(samples, SAMPLES_PER_THREAD), features + EXTRA_COLUMNS))
    launch(_judge, dot_pieces(x, weights), bias, y, errors)
    launch(_gather, x, errors, partials)
    return partials
