"""Lesson 10, CIFAR-10 inference: from the bytes of a file to a model on one's own kernel."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from course.exercises.arguments import Array, Cases, Rng, floats, integers, zeros
from course.exercises.catalogue import lesson09
from course.exercises.definition import exercise, host_exercise

FILTERS_PER_THREAD = 4


def decode_records_cases(rng: Rng) -> Cases:
    for shape in [(2, 3, 1, 2), (1, 1, 1, 1), (int(rng.integers(5, 8)), 3, 4, 5)]:
        records = integers(rng, 0, 256, shape[0], 1 + math.prod(shape[1:]), dtype=np.uint8)
        records[:, 0] = rng.permutation(9)[: shape[0]] + 1
        yield records.ravel(), zeros(*shape), zeros(shape[0], dtype=np.int32)


@exercise(
    decode_records_cases,
    hints=[
        "A record is one byte longer than its image: record `n` starts at `n * (1 + C * H * W)`.",
        "Use two parallel loops: one over `labels`, and one over `images`.",
        "Pixel `(c, i, j)` lies `1 + (c * H + i) * W + j` bytes into its record. Divide it by 255.",
    ],
)
def decode_records(records: Array, images: Array, labels: Array) -> None:
    rows = records.reshape(len(labels), -1)
    labels[:] = rows[:, 0]
    images[:] = rows[:, 1:].reshape(images.shape) / 255


def normalise_cases(rng: Rng) -> Cases:
    for shape in [(1, 3, 1, 2), (1, 1, 1, 1), (int(rng.integers(4, 7)), 3, 5, 7)]:
        mean, spread = floats(rng, 2, shape[1], scale=0.3)
        yield abs(floats(rng, *shape, scale=0.4)), mean, abs(spread) + 0.2, zeros(*shape)


@exercise(
    normalise_cases,
    hints=[
        "`for n, c, i, j in out:` gives each value a thread.",
        "`mean` and `std` have one number for each channel, so they take the index `c` alone.",
        "Subtract first, then divide: `(images[n, c, i, j] - mean[c]) / std[c]`.",
    ],
)
def normalise(images: Array, mean: Array, std: Array, out: Array) -> None:
    out[:] = (images - mean[:, None, None]) / std[:, None, None]


def confusion_matrix_cases(rng: Rng) -> Cases:
    yield (
        np.array([0, 0, 2, 0], np.int32),
        np.array([1, 1, 2, 0], np.int32),
        zeros(3, 3, dtype=np.int32),
    )
    for count, classes in [(1, 1), (int(rng.integers(140, 160)), 10)]:
        labels, predictions = integers(rng, 0, classes, 2, count)
        yield labels, predictions, zeros(classes, classes, dtype=np.int32)


@exercise(
    confusion_matrix_cases,
    hints=[
        "Start a thread for each image. Its label names a row, and its prediction a column.",
        "Many images land in the same cell, and their threads run at the same time.",
        "`counts[labels[n], predictions[n]] += 1` is atomic.",
    ],
)
def confusion_matrix(labels: Array, predictions: Array, counts: Array) -> None:
    np.add.at(counts, (labels, predictions), 1)


def conv_relu_cases(rng: Rng) -> Cases:
    for image, filters in [
        ((1, 1, 2, 3), (2, 3, 3)),
        ((1, 2, 1, 1), (3, 3, 3)),
        ((2, 2, int(rng.integers(5, 7)), 4), (3, 3, 3)),
    ]:
        yield lesson09.convolution(rng, image, filters, stride=1, padding=1)[:4]


@exercise(
    conv_relu_cases,
    atol=1e-4,
    at_most=lambda x, weight, bias, out: {"global_writes": out.size, "global_atomics": 0},
    hints=[
        "Start from your convolution of lesson 9, with a stride of 1 and a padding of 1.",
        "Keep the sum in a variable, so that `out` is written once and never read.",
        "ReLU comes last, after the bias and every product: `ti.max(total, 0.0)`.",
    ],
)
def conv_relu(x: Array, weight: Array, bias: Array, out: Array) -> None:
    lesson09.conv2d.reference(x, weight, bias, out, 1, 1)
    np.maximum(out, 0, out=out)


Layer = Callable[[Array], Array]
FAULTS: dict[str, Layer] = {
    "is too large in one element": lambda y: y + 0.5 * (np.arange(y.size) == 3),
    "is too small in one element": lambda y: y - 0.5 * (np.arange(y.size) == 5),
    "gives NaN in one element": lambda y: np.where(np.arange(y.size) == 0, np.nan, y),
}
WIDTH, DEPTH = 1000, 6


def _network(rng: Rng, faults: dict[int, str]) -> tuple[list[Layer], list[Layer]]:
    """Layers that round as float32 does, some of them faulty, and their float64 references."""

    def pair(index: int) -> tuple[Layer, Layer]:
        gain, spoil = rng.uniform(1, 2, WIDTH), FAULTS.get(faults.get(index, ""), np.asarray)

        def reference(x: Array) -> Array:
            return np.asarray(np.sin(gain * (x + np.roll(x, 1))))

        return lambda x: spoil(reference(x)).astype(np.float32), reference

    layers, references = zip(*map(pair, range(DEPTH)), strict=True)
    return list(layers), list(references)


@host_exercise(
    ["x", "layers", "references"],
    hints=[
        "Walk through the pairs with `enumerate(zip(layers, references))`, and keep a list.",
        "Give both the same input, and carry only the *reference's* output on to the next pair. "
        "Otherwise one fault makes every later layer look wrong.",
        "`np.allclose(actual, expected, atol=1e-3)` allows for rounding, and is false for NaN.",
    ],
)
def wrong_layers(answer: Callable[..., Any], rng: Rng) -> Iterator[str]:
    large, small, nan = FAULTS
    early, late = int(rng.integers(0, 2)), int(rng.integers(3, DEPTH))
    for faults in {}, {early: large}, {late: small}, {early: nan, late: large}:
        x, (layers, references) = rng.normal(size=WIDTH), _network(rng, faults)
        found = answer(x, layers, references)
        if not isinstance(found, list | tuple | np.ndarray):
            yield f"It returned {found!r}; it must return a list of layer numbers, from 0."
        elif (named := np.asarray(found).tolist()) != sorted(faults):
            what = " and ".join(f"layer {i} {fault}" for i, fault in faults.items())
            yield (
                f"In a network of {DEPTH} layers where {what or 'none is wrong'}, it returned "
                f"{named}. {_diagnosis(named, faults)}"
            )


def _diagnosis(named: list[Any], faults: dict[int, str]) -> str:
    if not faults:
        return "Right layers differ from their references too, by rounding."
    if missed := [fault for index, fault in faults.items() if index not in named]:
        if "NaN" in missed[0]:
            return "`gap > tolerance` is false when the gap is NaN."
        return "Look at every layer, numbered from 0, and at the size of its largest difference."
    return "A right layer gives a wrong output when its input is wrong."


def conv2d_strip_cases(rng: Rng) -> Cases:
    yield lesson09.convolution(rng, (1, 2, 2, 3), (4, 2, 2), stride=1, padding=0)
    yield lesson09.convolution(rng, (1, 1, 3, 2), (5, 3, 3), stride=1, padding=1)
    yield lesson09.convolution(rng, (2, 2, int(rng.integers(4, 6)), 5), (7, 3, 2), 2, padding=1)
    yield lesson09.convolution(rng, (1, 6, 4, 3), (8, 3, 3), stride=1, padding=0)


def shares_pixels(x: Array, weight: Array, bias: Array, out: Array, *_: int) -> dict[str, float]:
    """For each tap, a strip of filters reads one pixel and its own weights."""
    strips = out[:, 0].size * math.ceil(len(weight) / FILTERS_PER_THREAD)
    reads = weight[0].size * (1 + FILTERS_PER_THREAD) + FILTERS_PER_THREAD
    return {"global_reads": strips * reads, "global_writes": out.size, "global_atomics": out.size}


@exercise(
    conv2d_strip_cases,
    large=lesson09.conv2d_large_cases,
    atol=1e-4,
    at_least=lambda x, weight, bias, out, *_: {"threads": out[:, 0].size},
    at_most=shares_pixels,
    hints=[
        "Start the threads with `ti.ndrange(N, (F + 3) // 4, height, width)`. Strip `s` computes "
        "the filters `4 * s` to `4 * s + 3`.",
        "Keep the four sums in `ti.Vector([0.0] * 4)`. Read the pixel into a variable, then loop "
        "`for k in ti.static(range(4))`.",
        "The last strip may be short: test `4 * s + k < F` before you read a weight, and again "
        "before you write.",
    ],
)
def conv2d_strip(
    x: Array, weight: Array, bias: Array, out: Array, stride: int, padding: int
) -> None:
    lesson09.conv2d.reference(x, weight, bias, out, stride, padding)
