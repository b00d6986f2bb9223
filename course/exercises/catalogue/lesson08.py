"""Lesson 8, FC as an FPGA runs it: packed weights, 16-bit floats and 8-bit integers."""

import numpy as np

from course.exercises.arguments import Array, Cases, Rng, floats, integers, zeros
from course.exercises.definition import exercise

LEVELS = 127
STALE = 99  # what memory holds before a kernel has written it


def pack_weights_cases(rng: Rng) -> Cases:
    for inputs, outputs, padded in [(3, 2, 4), (32, 1, 32), (int(rng.integers(33, 50)), 5, 64)]:
        yield floats(rng, inputs, outputs), np.full((outputs, padded), STALE, np.float32)


@exercise(
    pack_weights_cases,
    hints=[
        "Every element of `packed` must be written, so loop over `packed` and not over `weight`.",
        "`packed[o, i]` comes from `weight[i, o]`, if there is such an input `i`.",
        "Read `weight` when `i < weight.shape[0]`, and otherwise store 0.",
    ],
)
def pack_weights(weight: Array, packed: Array) -> None:
    packed[:] = 0
    packed[:, : len(weight)] = weight.T


def fc_f16_cases(rng: Rng) -> Cases:
    def case(x: Array, packed: Array) -> tuple[Array, ...]:
        return (
            x.astype(np.float16),
            packed.astype(np.float16),
            zeros(len(x), len(packed), dtype=np.float16),
        )

    yield case(floats(rng, 2, 4), floats(rng, 3, 4))
    yield case(np.array([[2048, 1, 1, 1, 1, -2048]]), np.ones((1, 6)))  # 2048 + 1 is 2048 in f16
    yield case(np.array([[300, 300]]), np.array([[300, -299]]))  # each product is beyond f16
    yield case(floats(rng, int(rng.integers(9, 12)), 32), floats(rng, 5, 32))


@exercise(
    fc_f16_cases,
    rtol=1e-3,
    atol=1e-4,
    hints=[
        "Both `x[n]` and `packed[o]` are rows, so the inner index `i` comes last in each.",
        "f16 times f16 is an f16. Cast each factor with `ti.cast(..., ti.f32)`, then multiply.",
        "Add into `total = 0.0`, which is an f32, and cast to `ti.f16` once, as you store.",
    ],
)
def fc_f16(x: Array, packed: Array, out: Array) -> None:
    out[:] = x @ packed.T


def scale_pair_cases(rng: Rng) -> Cases:
    yield np.array([0.5, -2.54, 1, 0], np.float32), zeros(2)
    yield zeros(3), zeros(2)
    yield np.array([0.25], np.float32), zeros(2)
    yield floats(rng, int(rng.integers(257, 300)), scale=20), zeros(2)


@exercise(
    scale_pair_cases,
    atol=1e-7,
    hints=[
        "Declare `largest = 0.0` above the loop, and all threads share it. Code after the loop "
        "runs once, when they have finished.",
        "`largest = ti.max(largest, ...)` would race. Use `ti.atomic_max(largest, ti.abs(x[i]))`.",
        "After the loop, and only `if largest > 0`, store `largest / 127` and `127 / largest`.",
    ],
)
def scale_pair(x: Array, out: Array) -> None:
    largest = np.abs(x).max()
    out[:] = (largest / LEVELS, LEVELS / largest) if largest else (0, 0)


def quantise_cases(rng: Rng) -> Cases:
    """Scales are powers of two, so that a half is exactly a half."""
    yield np.array([0.4, -0.4, 1.25, -1.25, 0.1, 0], np.float32), 2.0, zeros(6, dtype=np.int8)
    yield np.array([127, 127.5, 300, -127.5, -300], np.float32), 1.0, zeros(5, dtype=np.int8)
    n = int(rng.integers(257, 300))
    yield floats(rng, n), 64.0, zeros(n, dtype=np.int8)


@exercise(
    quantise_cases,
    hints=[
        "A cast to an integer cuts towards zero. Round first, clamp next, and cast last.",
        "To send halves away from zero, work on the size: `ti.floor(ti.abs(v) + 0.5)`.",
        "Limit that to 127 with `ti.min`, give it back the sign of `v`, and cast it to `ti.i8`.",
    ],
)
def quantise(x: Array, steps_per_unit: float, out: Array) -> None:
    out[:] = np.sign(x) * np.minimum(np.floor(np.abs(x) * steps_per_unit + 0.5), LEVELS)


def fc_int8_cases(rng: Rng) -> Cases:
    def case(x: Array, packed: Array) -> tuple[Array, ...]:
        return x.astype(np.int8), packed.astype(np.int8), zeros(len(x), len(packed), dtype=np.int32)

    yield case(integers(rng, -5, 6, 2, 4), integers(rng, -5, 6, 3, 4))
    yield case(np.full((1, 4), -LEVELS), np.full((1, 4), LEVELS))  # too much for 16 bits as well
    rows = int(rng.integers(9, 12))
    yield case(integers(rng, -LEVELS, 128, rows, 32), integers(rng, -LEVELS, 128, 5, 32))


def long_int8_case(rng: Rng) -> Cases:
    """Sums beyond 2²⁴, where a float32 no longer holds every integer."""
    x, packed = (integers(rng, 100, 128, rows, 8192, dtype=np.int8) for rows in (4, 5))
    yield x, packed, zeros(4, 5, dtype=np.int32)


@exercise(
    fc_int8_cases,
    large=long_int8_case,
    hints=[
        "It has the shape of the f16 kernel: a thread for each `(n, o)`, and a loop over `i`.",
        "i8 times i8 is an i8, and wraps round. Casting the product afterwards is too late.",
        "Cast each factor to `ti.i32`, and add into `total = 0`, an integer.",
    ],
)
def fc_int8(x: Array, packed: Array, out: Array) -> None:
    out[:] = x.astype(np.int64) @ packed.astype(np.int64).T


def dequantise_cases(rng: Rng) -> Cases:
    for rows, outputs in [(2, 3), (1, 1), (int(rng.integers(33, 40)), 5)]:
        sums = integers(rng, -200_000, 200_000, rows, outputs)
        sums[0, 0], sums[-1, -1] = -150_000, 150_000  # beyond float16, until they are scaled
        steps = integers(rng, 1, 20, outputs).astype(np.float32) / 1000
        yield sums, 0.02, steps, floats(rng, outputs) + 3, zeros(rows, outputs, dtype=np.float16)


@exercise(
    dequantise_cases,
    rtol=1e-3,
    atol=1e-4,
    hints=[
        "A sum counts products of one step of x and one step of a weight. What is one worth?",
        "`weight_steps` and `bias` have an entry for each output. The bias was never quantised.",
        "Multiply the sum by both steps, add the bias, take `ti.max(..., 0.0)`, and cast last.",
    ],
)
def dequantise(sums: Array, x_step: float, weight_steps: Array, bias: Array, out: Array) -> None:
    out[:] = np.maximum(sums * x_step * weight_steps + bias, 0)
