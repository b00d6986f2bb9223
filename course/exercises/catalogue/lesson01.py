"""Lesson 1, Your first kernel: one thread for each element, and an honest timer."""

import math
import numbers
from collections.abc import Callable, Iterator

import numpy as np

from course.exercises.arguments import Array, Cases, Rng, floats, zeros
from course.exercises.definition import exercise, host_exercise


def lengths(rng: Rng) -> list[int]:
    """One to read, the smallest there is, and a ragged one of more than one block."""
    return [8, 1, int(rng.integers(257, 300))]


def scale_add_cases(rng: Rng) -> Cases:
    for n in lengths(rng):
        yield round(rng.uniform(1.5, 4), 1), floats(rng, n), floats(rng, n), zeros(n)


@exercise(
    scale_add_cases,
    hints=[
        "Describe the work of one thread: it knows its index `i`, and makes one element of `out`.",
        "`for i in x:` starts a thread for each element of `x`. `i` is the index, not the value.",
        "Inside the loop, assign `a * x[i] + y[i]` to `out[i]`.",
    ],
)
def scale_add(a: float, x: Array, y: Array, out: Array) -> None:
    out[:] = a * x + y


def relu_cases(rng: Rng) -> Cases:
    for n in lengths(rng):
        x = floats(rng, n, scale=3)
        x[[0, -1]] = abs(x[[0, -1]]) + 0.5  # or a loop that skips an end could still be right
        yield x, zeros(n)


@exercise(
    relu_cases,
    large=lambda rng: [(floats(rng, 10_007, scale=100), zeros(10_007))],
    hints=[
        "Each element of `out` depends only on the element of `x` with the same index.",
        "A kernel may use `if` and `else`, or `ti.max(a, b)`. NumPy's functions do not work in it.",
        "`out[i]` is the larger of `x[i]` and `0.0`.",
    ],
)
def relu(x: Array, out: Array) -> None:
    out[:] = np.maximum(x, 0)


def add_bias_cases(rng: Rng) -> Cases:
    for rows, columns in [(3, 4), (5, 2), (1, 1), (int(rng.integers(17, 22)), 16)]:
        yield floats(rng, rows, columns), floats(rng, columns)


@exercise(
    add_bias_cases,
    at_least=lambda x, bias: {"threads": x.size},
    hints=[
        "`x` has two dimensions, so an element has two indices: `x[row, column]`.",
        "`for row, column in x:` starts a thread for each element. Nested loops would not.",
        "Every row gets the same bias, so `bias` is indexed by the column alone.",
    ],
)
def add_bias(x: Array, bias: Array) -> None:
    x += bias


def differences_cases(rng: Rng) -> Cases:
    for n in lengths(rng):
        yield floats(rng, n + 1), zeros(n)


@exercise(
    differences_cases,
    hints=[
        "Five posts have four gaps. Which array has one element for each thread that you need?",
        "Loop over `out`, not over `x`: the last element of `x` has no right-hand neighbour.",
        "Thread `i` reads `x[i + 1]` and `x[i]`, and writes `out[i]`.",
    ],
)
def differences(x: Array, out: Array) -> None:
    out[:] = np.diff(x)


class PretendGpu:
    """A device with a clock of its own, so that a timer is judged without timing anything.

    As on a real one, a launch only joins a queue, and the first launch compiles.
    """

    def __init__(self, kernel_seconds: float, compile_seconds: float) -> None:
        self.kernel_seconds, self.compile_seconds = kernel_seconds, compile_seconds
        self.now = 1000.0
        self.queued = self.launches = self.readings = 0

    def run(self) -> None:
        if self.launches == 0:
            self.now += self.compile_seconds
        self.launches += 1
        self.queued += 1

    def sync(self) -> None:
        self.now += self.queued * self.kernel_seconds
        self.queued = 0

    def clock(self) -> float:
        self.readings += 1
        return self.now


@host_exercise(
    ["run", "sync", "clock"],
    hints=[
        "Two things spoil the naive timer: the first `run()` compiles, and no `run()` waits.",
        "Call `run()` once before you start the clock, and `sync()` before every `clock()`.",
        "In order: run, sync, read the clock, run, sync, read the clock, subtract.",
    ],
)
def timer(answer: Callable[..., object], rng: Rng) -> Iterator[str]:
    for _ in range(3):
        gpu = PretendGpu(int(rng.integers(2, 90)) / 1000, int(rng.integers(3, 9)))
        seconds = answer(gpu.run, gpu.sync, gpu.clock)
        if not isinstance(seconds, numbers.Real):
            yield f"It returned {seconds!r}; it must return the seconds that one launch takes."
        elif gpu.launches == 0 or gpu.readings < 2:
            yield "It must call the `run()` that it is given, between two calls of `clock()`."
        elif not math.isclose(seconds, gpu.kernel_seconds, rel_tol=1e-6):
            yield (
                f"On a pretend GPU whose kernel takes {gpu.kernel_seconds:g} s, it returned "
                f"{float(seconds):.6g} s. {_diagnosis(float(seconds), gpu)}"
            )


def _diagnosis(seconds: float, gpu: PretendGpu) -> str:
    if seconds < 0:
        return "Subtract the earlier reading from the later one."
    if seconds >= gpu.compile_seconds / gpu.launches:
        return "That includes compiling, which the first launch does."
    if seconds < gpu.kernel_seconds:
        return "The clock was read while the kernel was still in the queue."
    return "That is more than one launch. Was the warm-up still queued when the clock started?"
