"""Lesson 9, Convolution: from one filter on one image to the layers of a real network."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from course.exercises.arguments import Array, Case, Cases, Rng, floats, zeros
from course.exercises.definition import exercise


def windows(x: Array, height: int, width: int) -> Array:
    """A view in which [..., i, j, p, q] is x[..., i + p, j + q]."""
    return sliding_window_view(sliding_window_view(x, height, axis=-2), width, axis=-2)


def filter_image_cases(rng: Rng) -> Cases:
    ragged = int(rng.integers(19, 23))
    for height, width, rows, columns in [(3, 4, 2, 2), (3, 3, 3, 3), (ragged, 17, 2, 3)]:
        out = zeros(height - rows + 1, width - columns + 1)
        yield floats(rng, height, width), floats(rng, rows, columns), out


@exercise(
    filter_image_cases,
    hints=[
        "Start a thread for each element of `out`. It needs two loops of its own, over the filter.",
        "The filter's size is `weight.shape[0]` by `weight.shape[1]`, and need not be square.",
        "Start a total at `0.0`, add `image[i + p, j + q] * weight[p, q]`, and store it once.",
    ],
)
def filter_image(image: Array, weight: Array, out: Array) -> None:
    out[:] = np.einsum("ijpq,pq->ij", windows(image, *weight.shape), weight)


def convolution(
    rng: Rng, image: tuple[int, ...], filters: tuple[int, ...], stride: int, padding: int
) -> Case:
    """Arguments for images of N×C×H×W, and filters of count×height×width."""
    batch, channels, *sides = image
    count, *window = filters
    out = [(side + 2 * padding - k) // stride + 1 for side, k in zip(sides, window, strict=True)]
    x, weight = floats(rng, *image), floats(rng, count, channels, *window)
    return x, weight, floats(rng, count), zeros(batch, count, *out), stride, padding


def direct_convolution_cases(rng: Rng) -> Cases:
    for image, filters in [
        ((1, 2, 2, 3), (1, 2, 2)),
        ((1, 3, 1, 1), (2, 1, 1)),
        ((2, 2, int(rng.integers(9, 11)), 7), (3, 2, 3)),
    ]:
        yield convolution(rng, image, filters, stride=1, padding=0)[:4]


@exercise(
    direct_convolution_cases,
    atol=1e-4,
    hints=[
        "`for n, f, i, j in out:` gives each thread an image, a filter, a row and a column.",
        "The channel `c` is not an index of `out`: it is summed over, like `p` and `q`.",
        "Start at `bias[f]`, and add `x[n, c, i + p, j + q] * weight[f, c, p, q]`.",
    ],
)
def direct_convolution(x: Array, weight: Array, bias: Array, out: Array) -> None:
    seen = windows(x, *weight.shape[2:])
    out[:] = np.einsum("ncijpq,fcpq->nfij", seen, weight) + bias[:, None, None]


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
    seen = windows(padded, *weight.shape[2:])[:, :, ::stride, ::stride]
    out[:] = np.einsum("ncijpq,fcpq->nfij", seen, weight) + bias[:, None, None]


def im2col_cases(rng: Rng) -> Cases:
    ragged = int(rng.integers(6, 9))
    for shape, size in [((1, 1, 3, 4), 2), ((1, 2, 1, 1), 1), ((2, 3, ragged, 5), 3)]:
        batch, channels, height, width = shape
        positions = batch * (height - size + 1) * (width - size + 1)
        yield floats(rng, *shape), size, zeros(channels * size * size, positions)


@exercise(
    im2col_cases,
    hints=[
        "Give each element of `patches` a thread. Its row names a weight, its column a position.",
        "Peel indices off from the fastest: `q = row % size`, then `p = row // size % size`.",
        "A column counts the positions of the *output*, which is `x.shape[3] - size + 1` wide.",
    ],
)
def im2col(x: Array, size: int, patches: Array) -> None:
    patches[:] = np.einsum("ncijpq->cpqnij", windows(x, size, size)).reshape(patches.shape)


def max_pool_cases(rng: Rng) -> Cases:
    ragged = int(rng.choice([13, 14, 16, 17]))
    for shape, size in [((1, 1, 2, 4), 2), ((1, 1, 1, 1), 1), ((2, 3, ragged, 10), 3)]:
        x = floats(rng, *shape)
        x[0, 0, :size, :size] = -abs(x[0, 0, :size, :size]) - 0.5  # a window with nothing above 0
        yield x, size, zeros(*shape[:2], shape[2] // size, shape[3] // size)


@exercise(
    max_pool_cases,
    hints=[
        "It is the convolution's loop, with `ti.max` for the sum. Channels do not mix.",
        "The window of output `(i, j)` starts at input `(i * size, j * size)`.",
        "Every value in a window may be negative, so start from its first element, not from zero.",
    ],
)
def max_pool(x: Array, size: int, out: Array) -> None:
    out[:] = windows(x, size, size)[:, :, ::size, ::size].max(axis=(-2, -1))


def fold_batch_norm_cases(rng: Rng) -> Cases:
    for shape in [(2, 1, 1, 3), (1, 1, 1, 1), (int(rng.integers(9, 13)), 4, 3, 3)]:
        bias, gamma, beta, mean, spread = (floats(rng, shape[0]) for _ in range(5))
        variance = abs(spread) + 0.25
        variance[-1] = 0  # a channel that never varied: only epsilon keeps its scale finite
        yield floats(rng, *shape), bias, gamma, beta, mean, variance, 0.01


@exercise(
    fold_batch_norm_cases,
    atol=1e-4,
    hints=[
        "Each filter `f` has one scale: `gamma[f] / ti.sqrt(variance[f] + epsilon)`.",
        "A filter has many weights but one bias. Use two parallel loops, one after the other.",
        "Multiply each weight by its scale. The bias becomes `(bias - mean) * scale + beta`.",
    ],
)
def fold_batch_norm(
    weight: Array,
    bias: Array,
    gamma: Array,
    beta: Array,
    mean: Array,
    variance: Array,
    epsilon: float,
) -> None:
    scale = gamma / np.sqrt(variance + epsilon)
    weight *= scale[:, None, None, None]
    bias[:] = (bias - mean) * scale + beta
