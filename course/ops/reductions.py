"""Reductions: first the sum of floats, with its ladder, and then every other kind.

A kernel shortens its rows by a fixed factor, and is launched until one value is left. So no
thread's work grows with the row, and rounding errors stay as small as in a pairwise sum.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import taichi as ti

from course.ops.formulas import evaluate
from course.ops.layout import broadcast, permute
from course.ops.parts.strides import around
from course.ops.parts.warps import (
    BLOCK,
    FEWEST_LANES,
    MOST_LANES,
    WARP,
    by_tree,
    by_warps,
    warp_launches,
    warp_size,
    warp_sum,
)
from course.ops.pointwise import elementwise
from course.ops.transposing import as_rows
from course.runtime.annotations import AnyVector, Array, Matrix, Template, Vector
from course.runtime.arguments import FLOAT32, INT32, checked_axis, exact_dtype
from course.runtime.binding import Kernel
from course.runtime.dispatch import Result, op
from course.runtime.dtypes import convert, element_type, fill
from course.runtime.ladder import GPUS
from course.runtime.launch import launch, refuse_long_threads, safe_launches
from course.runtime.sizes import ceil_div
from course.runtime.tensor import Tensor, empty

CHUNK = 256  # values for one thread
TURNS = 32  # values for one thread of a block; up to CHUNK, if that saves a launch
LOADS = 16  # that a GPU thread has in flight at once
LONG_ROW = 1024  # from here on, a row keeps a whole block busy
WARP_ROWS = range(LONG_ROW, 4097)  # lengths at which a warp still beats a block...
MANY_ROWS = 2048  # ...if there are rows enough to fill the device with warps
STRIDED_CHUNK = 128
COMBINED_BY = {"max": "max", "min": "min", "prod": "mul", "sum": "add", "mean": "add"}
Axes = int | Sequence[int] | None


@op(flops=lambda x: x.size)
def sum(x: Array, axis: Axes = None) -> Any:
    """The float32 sum along an axis, along a tuple of axes, or of everything."""
    return x.sum(_checked_axes(axis, x.ndim))


@sum.check
def _(x, axis):
    axes = _checked_axes(axis, x.ndim)
    return Result(_without(x.shape, axes), options=(axes,))


@sum.arrange
def _(run, x, out, axes):
    run(as_rows(_in_the_middle(x, axes)), out.reshape(-1))


@sum.exercise("x, out", when=lambda x, out: len(x) == 1)
def _(kernel, x, out):
    launch(kernel, x.reshape(-1), fill(out, 0))


@ti.kernel
def _atomic(x: Matrix, out: Vector):
    for row, column in x:
        out[row] += x[row, column]  # += is atomic


@sum.version()
def atomic(x: Tensor, out: Tensor) -> None:
    """One thread for each value. Simple, but a row's threads all queue for one address."""
    launch(_atomic, x, fill(out, 0))


@ti.kernel
def _thread_per_chunk(x: Matrix, out: Matrix):
    for row, chunk in out:
        total = 0.0
        for column in range(chunk * CHUNK, ti.min((chunk + 1) * CHUNK, x.shape[1])):
            total += x[row, column]
        out[row, chunk] = total


def _shorten(x: Tensor, out: Tensor, factor: int, last: int, kernel: Kernel, *more: Any) -> None:
    """Shorten the rows by `factor` until the kernel can finish them: at `last` values or fewer."""
    while x.shape[1] > last:
        shorter = empty((len(x), ceil_div(x.shape[1], factor)))
        launch(kernel, x, shorter, *more)
        x = shorter
    launch(kernel, x, out.reshape(len(x), 1), *more)


@sum.version("stretches")
def by_chunks(x: Tensor, out: Tensor) -> None:
    """Each thread sums a chunk of a row in a register, and writes once."""
    _shorten(x, out, CHUNK, CHUNK, _thread_per_chunk)


@ti.func
def _strided_sum(x: Template, row: ti.i32, start: ti.i32, stop: ti.i32, stride: ti.i32) -> ti.f32:
    """A thread asks for LOADS values before it waits for the first, so the waits overlap."""
    total, column = 0.0, start
    while column + (LOADS - 1) * stride < stop:
        total += ti.Vector([x[row, column + i * stride] for i in ti.static(range(LOADS))]).sum()
        column += LOADS * stride
    while column < stop:
        total += x[row, column]
        column += stride
    return total


@ti.kernel
def _block_per_chunk(x: Matrix, out: Matrix, across_block: Template):
    ti.loop_config(block_dim=BLOCK)
    for thread in range(out.shape[0] * out.shape[1] * BLOCK):
        block, thread_in_block = thread // BLOCK, thread % BLOCK
        row, chunk = block // out.shape[1], block % out.shape[1]
        scratch = ti.simt.block.SharedArray((BLOCK,), ti.f32)
        length = BLOCK * (TURNS if out.shape[1] > 1 else CHUNK)
        start, stop = chunk * length, ti.min((chunk + 1) * length, x.shape[1])
        total = _strided_sum(x, row, start + thread_in_block, stop, BLOCK)  # coalesced
        total = across_block(total, scratch, thread_in_block, "sum")
        if thread_in_block == 0:
            out[row, chunk] = total


def _shorten_by_blocks(version: str, x: Tensor, out: Tensor, across_block: Any) -> None:
    turns = ceil_div(x.shape[1], BLOCK)
    each = turns if turns <= CHUNK else TURNS
    refuse_long_threads(version, len(x) * ceil_div(turns, each) * BLOCK, each + 10)
    _shorten(x, out, TURNS * BLOCK, CHUNK * BLOCK, _block_per_chunk, across_block)


def _has_long_rows(x: Tensor, out: Tensor) -> bool:
    return x.shape[1] >= LONG_ROW


@sum.version(on=GPUS, best_for=_has_long_rows)
def tree(x: Tensor, out: Tensor) -> None:
    """A block reads a chunk together, coalesced, and folds its sums in shared memory."""
    _shorten_by_blocks("tree", x, out, by_tree)


@sum.version(on=GPUS, best_for=_has_long_rows)
def subgroup(x: Tensor, out: Tensor) -> None:
    """The block folds its sums in registers, a warp at a time, with two barriers, not ten."""
    _shorten_by_blocks("subgroup", x, out, by_warps)


@ti.kernel
def _warp_per_row(x: Matrix, out: Vector, first: ti.i32, last: ti.i32, threads: ti.i32):
    ti.loop_config(block_dim=MOST_LANES)
    for thread in range(threads):
        lanes = warp_size()
        row, lane = first + thread // lanes, thread % lanes
        while row < last:
            total = warp_sum(_strided_sum(x, row, lane, x.shape[1], lanes))
            if lane == 0:
                out[row] = total
            row += threads // lanes


def _suits_a_warp(x: Tensor, out: Tensor) -> bool:
    rows, length = x.shape
    return WARP <= length < LONG_ROW or (length in WARP_ROWS and rows >= MANY_ROWS)


@sum.version(on=GPUS, best_for=_suits_a_warp)
def warp_per_row(x: Tensor, out: Tensor) -> None:
    """With many rows, a warp takes a whole one, and no thread waits at a barrier."""
    steps = x.shape[1] // FEWEST_LANES + 2 * WARP
    refuse_long_threads("warp_per_row", 1, steps)
    for part in warp_launches(len(x), steps):
        launch(_warp_per_row, x, out, *part)


@sum.gradient
def _(grad, x_shape, options):
    return broadcast(_with_axes(grad, x_shape, *options), x_shape)


@op
def reduce(x: Array, mode: str, axis: Axes = -1) -> Any:
    """The "max", "min", "prod", "sum" or "mean" along an axis, a tuple of axes, or all for None.

    Integers stay integers, except in a mean. A sum or product of narrow ones has 32 or 64 bits,
    unless `out` has their own dtype. A NaN spreads to the result.
    """
    return getattr(np, mode)(x, _checked_axes(axis, x.ndim))


@reduce.check
def _(x, mode, axis):
    if mode not in COMBINED_BY:
        raise ValueError(f"mode is {mode!r}, but must be one of {', '.join(COMBINED_BY)}")
    axes = _checked_axes(axis, x.ndim)
    length = math.prod(x.shape[i] for i in axes)
    if length == 0 and mode != "sum":
        raise ValueError(
            f"x has shape {x.shape}, but axis {x.shape.index(0, axes[0])} must not be empty"
        )
    dtype = wide = exact_dtype(x) if x.dtype.kind in "iu" and mode != "mean" else FLOAT32
    if dtype.itemsize < INT32.itemsize and mode in ("sum", "prod"):
        bits = 8 * dtype.itemsize
        most_bits = bits + length.bit_length() if mode == "sum" else bits * length
        wide = INT32 if most_bits < 8 * INT32.itemsize else np.dtype(np.int64)
    return Result(_without(x.shape, axes), wide, (mode, axes), inputs=dtype, or_dtype=dtype)


@ti.kernel
def _fold(
    x: AnyVector,
    out: AnyVector,
    function: Template,
    length: ti.i32,
    inner: ti.i32,
    first: ti.i32,
    last: ti.i32,
):
    """x is [outer, length, inner], and out is [outer, chunks, inner]."""
    for i in range(first, last):
        chunks = ceil_div(length, STRIDED_CHUNK)
        row = i // inner
        outer = row // chunks
        start = (row - outer * chunks) * STRIDED_CHUNK
        at = (outer * length + start) * inner + i - row * inner
        folded = ti.cast(x[at], element_type(out))
        for step in range(1, ti.min(STRIDED_CHUNK, length - start)):
            value = ti.cast(x[at + step * inner], element_type(out))
            folded = evaluate(function, out, folded, value)
        out[i] = folded


@reduce.version()
def strided(x: Tensor, out: Tensor, mode: str, axes: tuple[int, ...]) -> None:
    """Each thread folds a chunk of the axis where it lies. Rows of floats are left to `sum`."""
    x = _in_the_middle(x, axes)
    outer, count, inner = x.shape
    if count == 0:
        fill(out, 0)
    elif COMBINED_BY[mode] == "add" and x.dtype == FLOAT32 and inner == 1:
        sum.run(None, x.reshape(outer, count), out.reshape(outer))
    else:
        length = count
        while x is not out:
            chunks = ceil_div(length, STRIDED_CHUNK)
            shorter = out if chunks == 1 else empty((outer, chunks, inner), out.dtype)
            flat = x.reshape(-1), shorter.reshape(-1)
            for first, last in safe_launches(shorter.size, STRIDED_CHUNK + 1):
                launch(_fold, *flat, COMBINED_BY[mode], length, inner, first, last)
            x, length = shorter, chunks
    if mode == "mean":
        elementwise("div", out, np.float32(count), out=out)


@reduce.gradient(when=lambda mode, axis: mode in ("sum", "mean"))
def _(grad, x_shape, options):
    mode, axes = options
    if mode == "mean":
        grad = grad / math.prod(x_shape[axis] for axis in axes)
    return broadcast(_with_axes(grad, x_shape, axes), x_shape)


@reduce.gradient(when=lambda mode, axis: mode in ("max", "min"))
def _(grad, x, result, options):
    """Only the winners have any effect. If several tie, they share the gradient."""
    _, axes = options
    won = convert(elementwise("equal", x, _with_axes(result, x.shape, axes)), FLOAT32)
    return won * _with_axes(grad / won.sum(axes), x.shape, axes)


@reduce.gradient
def _(grad, x, options):
    """A product's slope is the product of the others. Dividing finds it, but for the zeros."""
    _, axes = options
    is_zero = convert(elementwise("equal", x, np.float32(0)), FLOAT32)
    nonzero = x + is_zero
    others = _with_axes(grad * reduce(nonzero, "prod", axes), x.shape, axes) / nonzero
    other_zeros = is_zero.sum(axes, keepdims=True) - is_zero
    return elementwise("where", other_zeros, np.float32(0), others)


def _with_axes(reduced: Tensor, shape: tuple[int, ...], axes: tuple[int, ...]) -> Tensor:
    """The reduced axes put back, with size 1."""
    return reduced.reshape([1 if axis in axes else size for axis, size in enumerate(shape)])


def _checked_axes(axis: Axes, ndim: int) -> tuple[int, ...]:
    """In order, and counted from the front."""
    if axis is None:
        return tuple(range(ndim))
    if not isinstance(axis, tuple | list | range):
        return (checked_axis(axis, ndim),)
    axes = tuple(sorted({checked_axis(one, ndim) for one in axis}))
    if len(axes) < len(axis):
        raise ValueError(f"axis is {axis}, but must not name an axis twice")
    return axes


def _without(shape: tuple[int, ...], axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


def _in_the_middle(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """x as [outer, these axes, inner]. If they are not neighbours, it is a copy."""
    if not axes:
        return x.reshape(x.size, 1, 1)
    first, last = axes[0], axes[-1]
    if last - first >= len(axes):
        x = permute(x, (*_without(tuple(range(x.ndim)), axes), *axes))
        first, last = x.ndim - len(axes), x.ndim - 1
    return x.reshape(around(x.shape, first, last))
