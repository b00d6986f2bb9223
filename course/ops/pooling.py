"""Pooling: the maximum or the average of a window that slides over the last two axes."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import taichi as ti

from course.ops.ranks import INFINITY
from course.ops.scalar_maths import from_bits, maximum
from course.runtime.annotations import Array, Floats3, IntMatrix, Template, Vector
from course.runtime.arguments import Input, deliver, floats, output, whole_number
from course.runtime.backend import current
from course.runtime.launch import launch, shares
from course.runtime.tensor import Tensor, empty, tensor

MODES = ("max", "average")
MOST_TAPS = 16_384  # for one thread: a larger window is pooled one axis at a time
UNROLLED = (2, 3)  # the sides of the windows that most networks use
Sizes = int | Sequence[int]


class Slide(NamedTuple):
    """How a window moves along one axis."""

    size: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0  # padding
    after: int = 0
    ceil: bool = False  # keep a last window that hangs over the end

    def count(self, length: int) -> int:
        room = length + self.before + self.after - (self.size - 1) * self.dilation - 1
        count = (-(-room // self.stride) if self.ceil else room // self.stride) + 1
        if self.ceil and (count - 1) * self.stride >= length + self.before:
            count -= 1  # it would start in the padding
        if count < 1:
            raise ValueError(f"the window of {self.size} does not fit an axis of {length}")
        return count

    def windows(self, length: int, count_padding: bool = False) -> Array:
        """For each window: its first tap in the image, how many are in it, and the divisor."""
        start = np.arange(self.count(length)) * self.stride - self.before

        def taps_below(limit: int) -> Array:
            return np.clip(-((start - limit) // self.dilation), 0, self.size)

        skipped = taps_below(0)
        inside = taps_below(length) - skipped
        divisor = taps_below(length + self.after) if count_padding else inside
        return np.stack([start + skipped * self.dilation, inside, np.maximum(divisor, 1)], axis=1)


def reference(
    x: Any,
    mode: str,
    size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    count_padding: bool = False,
) -> Array:
    """Both poolings are separable: pool down the columns, then along the rows."""
    pooled = np.asarray(x, np.float64)
    for axis, slide in enumerate(slides(size, stride, padding, dilation, ceil_mode), -2):
        length, results = pooled.shape[axis], []
        for i in range(slide.count(length)):
            taps = i * slide.stride - slide.before + slide.dilation * np.arange(slide.size)
            window = pooled.take(taps[(taps >= 0) & (taps < length)], axis)
            counted = np.sum(taps < length + slide.after) if count_padding else window.shape[axis]
            largest = window.max(axis, initial=-np.inf)
            results.append(largest if mode == "max" else window.sum(axis) / max(counted, 1))
        pooled = np.stack(results, axis)
    return pooled


@ti.kernel
def _pool(
    x: Floats3,
    out: Floats3,
    mode: Template,
    rows: IntMatrix,
    columns: IntMatrix,
    dilation_y: ti.i32,
    dilation_x: ti.i32,
    first: ti.i32,
    last: ti.i32,
):
    """A thread for each output. The tables have cut every window to the image already."""
    for thread in range(first, last):
        line = ti.raw_div(thread, out.shape[2])
        plane = ti.raw_div(line, out.shape[1])
        i, j = line - plane * out.shape[1], thread - line * out.shape[2]
        pooled = -from_bits(INFINITY) if ti.static(mode == "max") else 0.0
        for u in range(rows[i, 1]):
            for v in range(columns[j, 1]):
                value = x[plane, rows[i, 0] + u * dilation_y, columns[j, 0] + v * dilation_x]
                pooled = maximum(pooled, value) if ti.static(mode == "max") else pooled + value
        if ti.static(mode == "average"):
            pooled /= rows[i, 2] * columns[j, 2]
        out[plane, i, j] = pooled


@ti.kernel
def _pool_rows(
    x: Vector,
    out: Floats3,
    mode: Template,
    size: Template,
    height: ti.i32,
    width: ti.i32,
    stride: ti.i32,
):
    """For a CPU, and small square windows that lie inside the image.

    A thread finds its place once for a whole row, and the window's loops are unrolled.
    """
    for plane, i in ti.ndrange(out.shape[0], out.shape[1]):
        corner = (plane * height + i * stride) * width
        for j in range(out.shape[2]):
            pooled = x[corner]
            for tap in ti.static(range(1, size * size)):
                value = x[corner + tap // size * width + tap % size]
                pooled = maximum(pooled, value) if ti.static(mode == "max") else pooled + value
            out[plane, i, j] = pooled if ti.static(mode == "max") else pooled / (size * size)
            corner += stride


def pool2d(
    x: Input,
    mode: str,
    size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    count_padding: bool = False,
    out: Tensor | Array | None = None,
) -> Any:
    """The "max" or "average" of each window of x[..., H, W]. The stride defaults to the size.

    padding is one number, (y, x) or (top, left, bottom, right). It never wins a maximum, and it
    counts towards an average only with `count_padding`.
    """
    if mode not in MODES:
        raise ValueError(f"mode is {mode!r}, but must be 'max' or 'average'")
    images = floats(x, "x")
    if images.ndim < 2:
        raise ValueError(f"x has shape {images.shape}, but must have at least 2 axes")
    down, across = slides(size, stride, padding, dilation, ceil_mode)
    *leading, height, width = images.shape
    shape = (*leading, down.count(height), across.count(width))
    result = output(out, shape, apart_from=(images,))
    if down.size * across.size > MOST_TAPS:
        narrow = empty((*leading, height, shape[-1]))
        _launch(images, narrow, mode, Slide(), across, count_padding)
        images, across = narrow, Slide()
    _launch(images, result, mode, down, across, count_padding)
    return deliver(result, x, out=out)


def slides(
    size: Sizes, stride: Sizes | None, padding: Sizes, dilation: Sizes, ceil_mode: bool
) -> list[Slide]:
    sizes = _repeated(size, "size", 2, least=1)
    if max(sizes) > MOST_TAPS:
        raise ValueError(f"size is {size}, but must be at most {MOST_TAPS:,}")
    strides = sizes if stride is None else _repeated(stride, "stride", 2, least=1)
    dilations = _repeated(dilation, "dilation", 2, least=1)
    pads = _repeated(padding, "padding", 4, least=0)
    axes = zip(sizes, strides, dilations, pads[:2], pads[2:], strict=True)
    return [Slide(*axis, bool(ceil_mode)) for axis in axes]


def _repeated(value: Sizes, name: str, count: int, least: int) -> list[int]:
    given = [whole_number(number, name, least) for number in np.ravel(value).tolist()]
    if len(given) not in (1, 2, count):
        raise ValueError(f"{name} is {value}, but must be one number or {count}")
    return given * (count // len(given))


def _launch(x: Tensor, out: Tensor, mode: str, down: Slide, across: Slide, padded: bool) -> None:
    *leading, height, width = x.shape
    planes = [array.reshape(math.prod(leading), *array.shape[-2:]) for array in (x, out)]
    plain = Slide(down.size, down.stride)
    if down == across == plain and plain.size in UNROLLED and not current().is_gpu:
        sizes = plain.size, height, width, plain.stride
        launch(_pool_rows, x.reshape(-1), planes[1], mode, *sizes)
        return
    rows = tensor(down.windows(height, padded), np.int32)
    columns = tensor(across.windows(width, padded), np.int32)
    for share in shares(out.size, down.size * (across.size + 2) + 1):
        launch(_pool, *planes, mode, rows, columns, down.dilation, across.dilation, *share)
