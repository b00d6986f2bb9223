"""Sums along an axis. Each kernel sums rows: out[i] = x[i, 0] + ... + x[i, n - 1].

After the first, each shortens the rows by a fixed factor, and is launched until one value is left.
No thread's work grows with the row, and rounding errors stay as small as in a pairwise sum.
"""

from typing import Any

import numpy as np
import taichi as ti

from course.ops.blocks import BLOCK, by_subgroups, by_tree
from course.ops.transposing import axis_last
from course.runtime.annotations import Array, Matrix, Template, Vector
from course.runtime.arguments import Input, axis_of, deliver, floats, output
from course.runtime.backend import current
from course.runtime.binding import Kernel
from course.runtime.dtypes import fill
from course.runtime.ladder import GPUS, Rung, ladder
from course.runtime.launch import launch, refuse_long_threads
from course.runtime.swapping import swapped
from course.runtime.tensor import Tensor, empty

STRETCH = 256  # values for one thread
TURNS = 32  # values for one thread of a block; up to STRETCH, if that saves a launch
LONG_ROW = 1024  # from here on, a row keeps a whole block busy


def reference(x: Array, axis: int | None = None) -> Any:
    return np.asarray(x, np.float64).sum(axis=axis)


@ti.kernel
def atomic(x: Matrix, out: Vector):
    for row, column in x:
        out[row] += x[row, column]  # += is atomic


@ti.kernel
def one_thread_a_stretch(x: Matrix, out: Matrix):
    for row, piece in out:
        total = 0.0
        for column in range(piece * STRETCH, ti.min((piece + 1) * STRETCH, x.shape[1])):
            total += x[row, column]
        out[row, piece] = total


@ti.kernel
def one_block_a_stretch(x: Matrix, out: Matrix, across_block: Template):
    ti.loop_config(block_dim=BLOCK)
    for thread in range(out.shape[0] * out.shape[1] * BLOCK):
        block, lane = thread // BLOCK, thread % BLOCK
        row, piece = block // out.shape[1], block % out.shape[1]
        scratch = ti.simt.block.SharedArray((BLOCK,), ti.f32)
        turns = TURNS if out.shape[1] > 1 else STRETCH
        start = piece * turns * BLOCK + lane
        total = 0.0
        for turn in range(ti.min(turns, (x.shape[1] - start + BLOCK - 1) // BLOCK)):
            total += x[row, start + turn * BLOCK]  # neighbouring threads read neighbours
        total = across_block(total, scratch, lane, "sum")
        if lane == 0:
            out[row, piece] = total


def _atomic(x: Tensor, out: Tensor) -> None:
    """One thread for each value. Simple, but a row's threads all queue for one address."""
    launch(atomic, x, fill(out, 0))


def _stretches(x: Tensor, out: Tensor) -> None:
    """Each thread sums a stretch of a row in a register, and writes once."""
    _shorten(x, out, STRETCH, STRETCH, one_thread_a_stretch)


def _tree(x: Tensor, out: Tensor) -> None:
    """A block reads a stretch together, coalesced, and folds its sums in shared memory."""
    _shorten_by_blocks("tree", x, out, by_tree)


def _subgroup(x: Tensor, out: Tensor) -> None:
    """The block folds its sums in registers, a subgroup at a time, with two barriers, not ten."""
    _shorten_by_blocks("subgroup", x, out, by_subgroups)


def _shorten_by_blocks(version: str, x: Tensor, out: Tensor, across_block: Any) -> None:
    turns = -(-x.shape[1] // BLOCK)
    each = turns if turns <= STRETCH else TURNS
    refuse_long_threads(version, len(x) * -(-turns // each) * BLOCK, each + 10)
    _shorten(x, out, TURNS * BLOCK, STRETCH * BLOCK, one_block_a_stretch, across_block)


def _shorten(x: Tensor, out: Tensor, factor: int, last: int, kernel: Kernel, *more: Any) -> None:
    """Shorten the rows by `factor` until the kernel can finish them: at `last` values or fewer."""
    while x.shape[1] > last:
        shorter = empty((len(x), -(-x.shape[1] // factor)))
        launch(kernel, x, shorter, *more)
        x = shorter
    launch(kernel, x, out.reshape(-1, 1), *more)


@ladder(
    Rung("atomic", _atomic),
    Rung("stretches", _stretches),
    Rung("tree", _tree, GPUS),
    Rung("subgroup", _subgroup, GPUS),
)
def sum(
    x: Input, axis: int | None = None, out: Tensor | Array | None = None, version: str | None = None
) -> Any:
    """The float32 sum along an axis, or of everything."""
    source = floats(x, "x")
    if axis is None:
        source, axis = source.reshape(-1), 0
    axis = axis_of(axis, source.shape)
    by_blocks = current().is_gpu and source.shape[axis] >= LONG_ROW
    rung = sum.rung(("subgroup" if by_blocks else "stretches") if version is None else version)
    result = output(out, source.shape[:axis] + source.shape[axis + 1 :], apart_from=(source,))
    if source.size == 0:
        fill(result, 0)
    elif version is None and source.ndim == 1 and (student := swapped("sum")):
        launch(student, source, fill(result, 0))
    else:
        rung.run(axis_last(source, axis), result.reshape(-1))
    return deliver(result, x, out=out)
