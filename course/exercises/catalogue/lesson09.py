"""Lesson 9, Convolution."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from course.exercises.arguments import Array, Case, Cases, Rng, floats, zeros
from course.exercises.definition import exercise


def convolution(
    rng: Rng, image: tuple[int, ...], filters: tuple[int, ...], stride: int, padding: int
) -> Case:
    """Arguments for images of N×C×H×W, and filters of count×height×width."""
    batch, channels, *sides = image
    count, *window = filters
    out = [(side + 2 * padding - k) // stride + 1 for side, k in zip(sides, window, strict=True)]
    x, weight = floats(rng, *image), floats(rng, count, channels, *window)
    return x, weight, floats(rng, count), zeros(batch, count, *out), stride, padding


def conv2d_cases(rng: Rng) -> Cases:
    yield convolution(rng, (1, 1, 3, 4), (1, 2, 2), stride=1, padding=0)
    yield convolution(rng, (1, 2, 4, 3), (2, 3, 3), stride=1, padding=1)
    yield convolution(rng, (2, 2, 5, 6), (3, 3, 2), stride=2, padding=1)
    yield convolution(rng, (2, 1, int(rng.integers(7, 9)), 7), (3, 1, 1), stride=1, padding=0)


def conv2d_large_cases(rng: Rng) -> Cases:
    yield convolution(rng, (3, 5, 13, 11), (7, 3, 3), stride=2, padding=1)
    yield convolution(rng, (2, 3, 12, 17), (4, 5, 5), stride=3, padding=2)


@exercise(
    conv2d_cases,
    large=conv2d_large_cases,
    atol=1e-4,
    hints=[
        "Give each element of `out` a thread. It loops over channels, filter rows and columns.",
        "Output row `i` and filter row `p` meet input row `i * stride + p - padding`.",
        "Skip a position outside the image, on all four sides, and start the total at the bias.",
    ],
)
def conv2d(x: Array, weight: Array, bias: Array, out: Array, stride: int, padding: int) -> None:
    padded = np.pad(x, [(0, 0), (0, 0), (padding, padding), (padding, padding)])
    windows = sliding_window_view(padded, weight.shape[2:], axis=(2, 3))  # type: ignore[call-overload]
    out[:] = np.einsum("ncijpq,fcpq->nfij", windows[:, :, ::stride, ::stride], weight)
    out += bias[:, None, None]
