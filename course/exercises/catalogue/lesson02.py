"""Lesson 2, Threads and memory: which thread touches which address."""

import math

from course.exercises.arguments import Array, Cases, Rng, floats, zeros
from course.exercises.definition import exercise

PER_THREAD = 4  # elements, in "ragged_edge"
THREADS = 64  # in "coalesced_copy"
LINE = 32  # floats in one transaction


def crop_cases(rng: Rng) -> Cases:
    yield floats(rng, 4 * 5), 5, 1, 2, zeros(2, 3)
    yield floats(rng, 3 * 2), 2, 2, 1, zeros(1, 1)
    width = int(rng.integers(23, 30))
    yield floats(rng, 15 * width), width, 3, width - 17, zeros(12, 17)


@exercise(
    crop_cases,
    at_least=lambda image, width, top, left, out: {"threads": out.size},
    hints=[
        "Give each element of `out` a thread. Which row and column of the image does it copy?",
        "Each row of the image that you skip is `width` elements, whatever the width of `out`.",
        "`out[row, column]` comes from `image[(top + row) * width + left + column]`.",
    ],
)
def crop(image: Array, width: int, top: int, left: int, out: Array) -> None:
    rows, columns = out.shape
    out[:] = image.reshape(-1, width)[top : top + rows, left : left + columns]


def ragged_edge_cases(rng: Rng) -> Cases:
    for n in (10, 1, 8, PER_THREAD * int(rng.integers(130, 140)) + 3):
        yield abs(floats(rng, n)) + 0.5, zeros(n)


@exercise(
    ragged_edge_cases,
    at_least=lambda x, out: {"threads": x.size // PER_THREAD},
    at_most=lambda x, out: {"threads": x.size // PER_THREAD + 1},
    hints=[
        "Ten elements need three threads, and the third has only two to do.",
        "`(n + PER_THREAD - 1) // PER_THREAD` rounds the number of threads up.",
        "Work out `i = thread * PER_THREAD + k`, and touch `x[i]` and `out[i]` only `if i < n`.",
    ],
)
def ragged_edge(x: Array, out: Array) -> None:
    out[:] = 2 * x


def transpose_cases(rng: Rng) -> Cases:
    for rows, columns in [(2, 3), (1, 1), (4, 4), (int(rng.integers(17, 22)), 9)]:
        yield floats(rng, rows, columns), zeros(columns, rows)


@exercise(
    transpose_cases,
    at_least=lambda x, out: {"threads": x.size},
    hints=[
        "If `x` is 2×3, `out` is 3×2. Loop over one of them, and index the other to match.",
        "The same two indices serve both arrays, in opposite orders.",
        "`for row, column in out:`, and then read `x[column, row]`.",
    ],
)
def transpose(x: Array, out: Array) -> None:
    out[:] = x.T


def nhwc_to_nchw_cases(rng: Rng) -> Cases:
    for shape in [(1, 2, 4, 3), (1, 1, 1, 1), (2, 4, 2, 1), (3, int(rng.integers(5, 8)), 4, 2)]:
        yield floats(rng, math.prod(shape)), *shape[1:], zeros(math.prod(shape))


@exercise(
    nhwc_to_nchw_cases,
    at_least=lambda x, height, width, channels, out: {"threads": x.size},
    hints=[
        "Thread `i` writes `out[i]`. First find which image, channel, row and column that is.",
        "In NCHW the column changes fastest: it is `i % width`. The row is `i // width % height`.",
        "The channel is `i // (width * height) % channels`, and the image is what is left. In "
        "`x`, that pixel is at `((image * height + row) * width + column) * channels + channel`.",
    ],
)
def nhwc_to_nchw(x: Array, height: int, width: int, channels: int, out: Array) -> None:
    out[:] = x.reshape(-1, height, width, channels).transpose(0, 3, 1, 2).ravel()


def coalesced_copy_cases(rng: Rng) -> Cases:
    for n in (5, 10 * THREADS + int(rng.integers(1, THREADS)), 2 * THREADS):
        yield abs(floats(rng, n)) + 0.5, zeros(n)


@exercise(
    coalesced_copy_cases,
    at_most=lambda x, out: {"threads": THREADS, "transactions": 3 * math.ceil(x.size / LINE)},
    hints=[
        "What counts is where the threads are at the same moment, not where one thread goes next.",
        "On their first turn, threads 0 to 63 should copy elements 0 to 63. And on their second?",
        "Start at `i = thread`, and while `i < n`, copy and then step on by `THREADS`.",
    ],
)
def coalesced_copy(x: Array, out: Array) -> None:
    out[:] = x
