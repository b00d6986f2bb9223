"""Gradient descent on the device: one step is recorded, and then replayed."""

import array
from types import ModuleType

import numpy as np
import taichi as ti

from course.logreg import fused_cpu, fused_gpu, two_passes
from course.logreg.forward import dot_pieces
from course.logreg.partials import BIAS_FROM_END, fold
from course.logreg.update import BIAS, BURST, COUNT, LAP, LEDGER_SIZE, LOSSES, update, whole_step
from course.runtime.annotations import Array, Matrix, Vector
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
def _start(padded_weights: Vector, features: ti.i32, ledger: Vector):
    for i in padded_weights:
        padded_weights[i] = FIRST_WEIGHT if i < features else 0.0
        if i == 0:
            ledger[BIAS], ledger[COUNT] = 0.0, 0.0


@ti.kernel
def _report(ledger: Vector, weights: Vector, report: Vector):
    """Side by side, as on Vulkan each read by the host takes as long as ten steps."""
    for i in report:
        if i < LEDGER_SIZE:
            report[i] = ledger[i]
        else:
            report[i] = weights[i - LEDGER_SIZE]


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
        self._ledger = empty((LEDGER_SIZE,))
        self.weights, self.bias = padded_weights.view((features,)), self._ledger.view((1,))
        launch(_start, padded_weights, features, self._ledger)
        self._losses = array.array("f")
        self._parameters = np.full(features, FIRST_WEIGHT, np.float32), np.zeros(1, np.float32)

        version = _fastest_version(samples, features)
        inputs = x, y, self.weights
        if version is fused_cpu:
            inputs = fused_cpu.pad(x), y, padded_weights
        state, student = (self.weights, self._ledger, rate, l2), swapped("logreg_gradient")
        with record() as self._step:
            if version is fused_gpu and not student:
                partials, team_size = fused_gpu.prepare(x)
                launch(whole_step, x, y, partials, team_size, *state)
            else:
                partials = fold(version.gradient(*inputs, self.bias))
                if student:
                    self._swap_in(student, x, y, partials)
                row = self.weights.reshape(1, -1)
                squares = dot_pieces(row, self.weights) if l2 else empty((1, 0))
                launch(update, partials, squares, *state)

    def _swap_in(self, kernel: Kernel, x: Tensor, y: Tensor, partials: Tensor) -> None:
        """Take the gradient from the student. The loss that judges it is still the library's."""
        grad_weights, grad_bias = zeros(self.weights.shape), zeros((1,))
        launch(kernel, x, y, self.weights, self.bias, grad_weights, grad_bias)
        launch(_replace_gradient, grad_weights, grad_bias, partials)

    def run(self, steps: int) -> None:
        """Take more steps, but stop soon after the loss overflows."""
        goal = len(self._losses) + steps
        while (done := len(self._losses)) < goal:
            self._step.run(times=min(goal - done, BURST - done % BURST))
            if not np.isfinite(self.collect()).all():
                return

    def collect(self) -> Array:
        """Catch up with the steps that the device has finished. Return the new losses."""
        report = empty((LEDGER_SIZE + len(self.weights),))
        launch(_report, self._ledger, self.weights, report)
        ledger, weights = np.split(report.numpy(), [LEDGER_SIZE])
        self._parameters = weights, ledger[[BIAS]]
        done = len(self._losses)
        first, count = LOSSES + done % BURST, (int(ledger[COUNT]) - done) % LAP
        self._losses.frombytes(ledger[first : first + count].tobytes())
        return ledger[first : first + count]

    def parameters(self) -> tuple[Array, Array]:
        """The weights and the bias, on the host, after the last `run` or `collect`."""
        return self._parameters

    def losses(self) -> Array:
        """The loss before each step so far."""
        return np.array(self._losses, np.float32)
