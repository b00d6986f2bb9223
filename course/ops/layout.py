"""Ops that move elements without changing them. All but `gather` are one strided copy."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import taichi as ti

from course.ops.strides import (
    Shape,
    around,
    broadcast_strides,
    checked_axis,
    locate,
    steps_along,
    strides_of,
    walk,
)
from course.runtime.annotations import AnyVector, Array, IntMatrix
from course.runtime.arguments import Input, check_indices, deliver, numeric, output
from course.runtime.dtypes import require_dtype
from course.runtime.launch import launch
from course.runtime.tensor import Tensor, tensor

permute_reference = np.transpose
concatenate_reference = np.concatenate
gather_reference = np.take


class Strided(NamedTuple):
    """Part of a Tensor: element (i, j, ...) is at start + i·strides[0] + j·strides[1] + ..."""

    memory: Tensor
    strides: Sequence[int]
    start: int = 0


@ti.kernel
def _copy_strided(
    x: AnyVector,
    out: AnyVector,
    x_start: ti.i32,
    out_start: ti.i32,
    table: IntMatrix,
    run: ti.i32,
    first: ti.i32,
    last: ti.i32,
):
    for thread in range(first, last):
        start, count = locate(table, run, thread)
        steps = steps_along(table, 0)
        for i in range(count):
            at = start + i * steps
            out[out_start + at[1]] = x[x_start + at[0]]


@ti.kernel
def _copy_range(x: AnyVector, out: AnyVector, x_start: ti.i32, out_start: ti.i32, count: ti.i32):
    for i in range(count):
        out[out_start + i] = x[x_start + i]


@ti.kernel
def _gather(x: AnyVector, indices: AnyVector, out: AnyVector, length: ti.i32, inner: ti.i32):
    for i in out:
        row = i // inner
        outer = row // indices.shape[0]
        index = ti.cast(indices[row - outer * indices.shape[0]], ti.i32)
        index = ti.min(ti.max(ti.select(index < 0, index + length, index), 0), length - 1)
        out[i] = x[(outer * length + index) * inner + i - row * inner]


def copy_strided(shape: Shape, source: Strided, target: Strided) -> None:
    require_dtype(source.memory.dtype)
    flat = source.memory.reshape(-1), target.memory.reshape(-1)
    for share in walk(shape, source.strides, target.strides):
        launch(_copy_strided, *flat, source.start, target.start, *share)


def copy_range(x: Tensor, out: Tensor, count: int, x_start: int = 0, out_start: int = 0) -> None:
    """Copy `count` neighbouring elements."""
    require_dtype(x.dtype)
    launch(_copy_range, x.reshape(-1), out.reshape(-1), x_start, out_start, count)


def whole(x: Tensor) -> Strided:
    return Strided(x, strides_of(x.shape))


def broadcast_into(x: Tensor, out: Tensor) -> None:
    copy_strided(out.shape, Strided(x, broadcast_strides(x.shape, out.shape)), whole(out))


def slice_into(x: Tensor, starts: Sequence[int], steps: Sequence[int], out: Tensor) -> None:
    strides = strides_of(x.shape)
    stepped = [step * stride for step, stride in zip(steps, strides, strict=True)]
    copy_strided(out.shape, Strided(x, stepped, _offset(starts, strides)), whole(out))


def place_into(x: Tensor, corner: Sequence[int], out: Tensor) -> None:
    """Copy x to the block of `out` that starts at `corner`."""
    strides = strides_of(out.shape)
    copy_strided(x.shape, whole(x), Strided(out, strides, _offset(corner, strides)))


def gather_into(x: Tensor, indices: Tensor, axis: int, out: Tensor) -> None:
    """`gather` without its checks: an index out of range takes the nearest element."""
    _, length, inner = around(x.shape, axis, axis)
    if out.size:
        launch(_gather, x.reshape(-1), indices.reshape(-1), out.reshape(-1), length, inner)


def permute(x: Input, axes: Sequence[int], out: Tensor | Array | None = None) -> Any:
    """Reorder the axes: axis i of the result is axis axes[i] of x."""
    source = _on_device(x, "x")
    order = [checked_axis(axis, source.ndim, "one of axes") for axis in axes]
    if sorted(order) != list(range(source.ndim)):
        raise ValueError(f"axes is {tuple(axes)}, but must name each of {source.ndim} axes once")
    shape, strides = tuple(source.shape[axis] for axis in order), strides_of(source.shape)
    result = output(out, shape, source.dtype, apart_from=(source,))
    copy_strided(shape, Strided(source, [strides[axis] for axis in order]), whole(result))
    return deliver(result, x, out=out)


def concatenate(arrays: Sequence[Input], axis: int = 0, out: Tensor | Array | None = None) -> Any:
    """Join arrays of one dtype along an axis."""
    parts = [_on_device(array, f"arrays[{i}]") for i, array in enumerate(arrays)]
    shape = joined_shape(parts, axis)
    result = output(out, shape, parts[0].dtype, apart_from=tuple(parts))
    corner = [0] * len(shape)
    for part in parts:
        place_into(part, corner, result)
        corner[axis] += part.shape[axis]
    return deliver(result, *arrays, out=out)


def gather(x: Input, indices: Input, axis: int = 0, out: Tensor | Array | None = None) -> Any:
    """Pick entries along an axis, as `np.take` does. Negative indices count from the end."""
    source, chosen = _on_device(x, "x"), numeric(indices, "indices")
    axis = checked_axis(axis, source.ndim)
    check_indices(chosen, "indices", source.shape[axis], least=-source.shape[axis])
    shape = source.shape[:axis] + chosen.shape + source.shape[axis + 1 :]
    result = output(out, shape, source.dtype, apart_from=(source, chosen))
    chosen = chosen if isinstance(chosen, Tensor) else tensor(chosen, np.int32)
    for dtype in source.dtype, chosen.dtype:
        require_dtype(dtype)
    gather_into(source, chosen, axis, result)
    return deliver(result, x, indices, out=out)


def joined_shape(parts: Sequence[Any], axis: int) -> Shape:
    if not parts:
        raise ValueError("arrays is empty, but must hold at least one array")
    shape = list(parts[0].shape)
    axis = checked_axis(axis, len(shape))
    for part in parts[1:]:
        if part.dtype != parts[0].dtype:
            raise TypeError(f"cannot join dtypes {parts[0].dtype} and {part.dtype}")
        others = [size for i, size in enumerate(part.shape) if i != axis]
        if len(part.shape) != len(shape) or others != shape[:axis] + shape[axis + 1 :]:
            raise ValueError(f"cannot join shapes {parts[0].shape} and {part.shape} on axis {axis}")
        shape[axis] += part.shape[axis]
    return tuple(shape)


def _offset(index: Sequence[int], strides: Shape) -> int:
    return sum(map(math.prod, zip(index, strides, strict=True)))


def _on_device(x: Input, name: str) -> Tensor:
    """A Tensor of the same dtype, except that NumPy's floats become float32 as in every op."""
    array = numeric(x, name)
    if isinstance(array, Tensor):
        return array
    return tensor(array, None if array.dtype.kind in "iub" else np.float32)
