"""Gradient descent on the device: one step is recorded, and then replayed."""

from types import ModuleType

import numpy as np
import taichi as ti

from course.logreg import fused_cpu, fused_gpu, two_passes
from course.logreg.forward import dot_pieces, row_sum
from course.logreg.partials import BIAS_FROM_END, LOSS_FROM_END, column_sum, fold
from course.runtime.annotations import Array, IntVector, Matrix, Vector
from course.runtime.arguments import FLOAT32
from course.runtime.backend import current
from course.runtime.binding import Kernel
from course.runtime.dtypes import fill, zeros
from course.runtime.launch import launch
from course.runtime.recording import record
from course.runtime.swapping import swapped
from course.runtime.tensor import MOST_BYTES, Tensor, empty

FIRST_WEIGHT = 0.001
BURST = 128  # steps between visits to the host, which is when their losses are collected


@ti.kernel
def _update(
    partials: Matrix,
    squares: Matrix,
    weights: Vector,
    bias: Vector,
    losses: Vector,
    steps: IntVector,
    rate: ti.f32,
    l2: ti.f32,
):
    """One thread to a column. The loss's thread also counts the step, as a replay cannot."""
    for column in range(partials.shape[1]):
        total = column_sum(partials, 0, column)
        if column < weights.shape[0]:
            weights[column] = weights[column] - rate * (total + l2 * weights[column])
        elif column == partials.shape[1] - BIAS_FROM_END:
            bias[0] = bias[0] - rate * total
        elif column == partials.shape[1] - LOSS_FROM_END:
            losses[steps[0] % BURST] = total + l2 / 2 * row_sum(squares, 0)
            steps[0] = steps[0] + 1


@ti.kernel
def _replace_gradient(grad_weights: Vector, grad_bias: Vector, partials: Matrix):
    for row, column in partials:
        if column < grad_weights.shape[0]:
            partials[row, column] = grad_weights[column] if row == 0 else 0.0
        elif column == partials.shape[1] - BIAS_FROM_END:
            partials[row, column] = grad_bias[0] if row == 0 else 0.0


def _fastest_version(samples: int, features: int) -> ModuleType:
    backend = current()
    if backend.is_gpu:  # a software driver takes far longer over a barrier than over a second pass
        fuse = features <= fused_gpu.MOST_FEATURES and not backend.software
        return fused_gpu if fuse else two_passes
    padded_bytes = samples * fused_cpu.padded_width(features) * FLOAT32.itemsize
    return fused_cpu if padded_bytes <= MOST_BYTES else two_passes


class Descent:
    """A training run on float32 Tensors: x is samples × features, and y holds zeros and ones."""

    def __init__(self, x: Tensor, y: Tensor, rate: float, l2: float) -> None:
        samples, features = x.shape
        padded_weights = zeros((fused_cpu.padded_width(features),))
        self.weights = fill(padded_weights.view((features,)), FIRST_WEIGHT)
        self.bias = zeros((1,))
        self._losses, self._steps = empty((BURST,)), zeros((1,), np.int32)
        self._bursts: dict[int, Array] = {}  # the losses so far, by the step that starts the burst

        version = _fastest_version(samples, features)
        inputs = x, y, self.weights
        if version is fused_cpu:
            inputs = fused_cpu.pad(x), y, padded_weights
        squares = zeros((1, 1))
        with record() as self._step:
            partials = fold(version.gradient(*inputs, self.bias))
            if kernel := swapped("logreg_gradient"):
                self._swap_in(kernel, x, y, partials)
            if l2:
                squares = dot_pieces(self.weights.reshape(1, -1), self.weights)
            state = self.weights, self.bias, self._losses, self._steps
            launch(_update, partials, squares, *state, rate, l2)

    def _swap_in(self, kernel: Kernel, x: Tensor, y: Tensor, partials: Tensor) -> None:
        """Take the gradient from the student. The loss that judges it is still the library's."""
        grad_weights, grad_bias = zeros(self.weights.shape), zeros((1,))
        launch(kernel, x, y, self.weights, self.bias, grad_weights, grad_bias)
        launch(_replace_gradient, grad_weights, grad_bias, partials)

    def run(self, steps: int) -> None:
        """Take more steps, but stop soon after the loss overflows."""
        done = self._steps_collected()
        goal = done + steps
        while done < goal:
            count = min(goal - done, BURST - done % BURST)
            self._step.run(times=count)
            done += count
            if not np.isfinite(self._collect(done)).all():
                return

    def recover(self) -> None:
        """After an interrupt, catch up with the steps that the device did finish."""
        if done := int(self._steps):
            self._collect(done)

    def losses(self) -> Array:
        """The loss before each step so far."""
        return np.concatenate([np.empty(0, np.float32), *self._bursts.values()])

    def _steps_collected(self) -> int:
        return sum(map(len, self._bursts.values()))

    def _collect(self, done: int) -> Array:
        start = (done - 1) // BURST * BURST
        self._bursts[start] = self._losses.numpy()[: done - start]
        return self._bursts[start]
