"""Gradient descent on the device: one step is recorded, and then replayed."""

from types import ModuleType

import numpy as np
import taichi as ti

from course.logreg import fused_cpu, fused_gpu, two_passes
from course.logreg.forward import dot_pieces
from course.logreg.partials import BIAS_FROM_END, fold
from course.logreg.update import BURST, update, whole_step
from course.runtime.annotations import Array, IntVector, Matrix, Vector
from course.runtime.arguments import FLOAT32
from course.runtime.backend import current
from course.runtime.binding import Kernel
from course.runtime.dtypes import zeros
from course.runtime.launch import launch
from course.runtime.recording import record
from course.runtime.swapping import swapped
from course.runtime.tensor import MOST_BYTES, Tensor, empty

FIRST_WEIGHT = 0.001


@ti.kernel
def _start(padded_weights: Vector, features: ti.i32, bias: Vector, steps: IntVector):
    for i in padded_weights:
        padded_weights[i] = FIRST_WEIGHT if i < features else 0.0
        if i == 0:
            bias[0], steps[0] = 0.0, 0


@ti.kernel
def _report(losses: Vector, bias: Vector, weights: Vector, report: Vector):
    """Side by side, as on Vulkan each read by the host takes as long as ten steps."""
    for i in report:
        if i < BURST:
            report[i] = losses[i]
        elif i == BURST:
            report[i] = bias[0]
        else:
            report[i] = weights[i - BURST - 1]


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
        padded_weights = empty((fused_cpu.padded_width(features),))
        self.weights, self.bias = padded_weights.view((features,)), empty((1,))
        self._losses, self._steps = empty((BURST,)), empty((1,), np.int32)
        launch(_start, padded_weights, features, self.bias, self._steps)
        self._bursts: dict[int, Array] = {}  # the losses so far, by the step that starts the burst
        self._parameters = np.array([0, FIRST_WEIGHT], np.float32).repeat([1, features])

        version = _fastest_version(samples, features)
        inputs = x, y, self.weights
        if version is fused_cpu:
            inputs = fused_cpu.pad(x), y, padded_weights
        squares, student = empty((1, 0)), swapped("logreg_gradient")
        with record() as self._step:
            if l2:
                squares = dot_pieces(self.weights.reshape(1, -1), self.weights)
            state = squares, self.weights, self.bias, self._losses, self._steps, rate, l2
            if version is fused_gpu and not student:
                partials, team_size = fused_gpu.prepare(x)
                launch(whole_step, x, y, partials, team_size, *state)
            else:
                partials = fold(version.gradient(*inputs, self.bias))
                if student:
                    self._swap_in(student, x, y, partials)
                launch(update, partials, *state)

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

    def parameters(self) -> tuple[Array, Array]:
        """The weights and the bias, on the host, after the last `run` or `recover`."""
        return self._parameters[1:], self._parameters[:1]

    def losses(self) -> Array:
        """The loss before each step so far."""
        return np.concatenate([np.empty(0, np.float32), *self._bursts.values()])

    def _steps_collected(self) -> int:
        return sum(map(len, self._bursts.values()))

    def _collect(self, done: int) -> Array:
        start = (done - 1) // BURST * BURST
        report = empty((BURST + len(self._parameters),))
        launch(_report, self._losses, self.bias, self.weights, report)
        losses, self._parameters = np.split(report.numpy(), [BURST])
        self._bursts[start] = losses[: done - start].copy()
        return self._bursts[start]
