"""Softmax of each row: out[i, j] = exp(x[i, j] - m) / Σ exp(x[i, :] - m), m the row's maximum.

Taking m off changes nothing but keeps exp from overflowing. A value of -inf gets probability 0.
A row with NaN or +inf, or with nothing but -inf, gives NaN throughout.
"""

import math
from typing import Any

import numpy as np
import taichi as ti

from course.ops.blocks import BLOCK, LOWEST, by_subgroups, by_tree
from course.ops.exponential import polynomial_exp
from course.ops.neighbours import bounded
from course.ops.ranks import INFINITY, NAN, nearest_finite, rank, replace_if
from course.ops.transposing import axis_last, transpose
from course.runtime.annotations import Array, Matrix, Template, Vector
from course.runtime.arguments import Input, axis_of, deliver, floats, output
from course.runtime.backend import current
from course.runtime.binding import long_tasks
from course.runtime.dtypes import fill, zeros
from course.runtime.ladder import CPU, GPUS, Rung, ladder
from course.runtime.launch import is_short_enough, launch, refuse_long_threads
from course.runtime.tensor import Tensor, empty

STRETCH = 256  # values for one thread
BLOCK_ROWS = range(BLOCK, 1 << 16)  # lengths at which a row keeps one block usefully busy
ABREAST = 8  # values that fill a CPU's vector register


def reference(x: Array, axis: int = -1, log: bool = False) -> Array:
    values = np.asarray(x, np.float64)
    with np.errstate(invalid="ignore", divide="ignore"):
        shifted = values - values.max(axis=axis, keepdims=True, initial=-np.inf)
        logs: Array = shifted - np.log(np.exp(shifted).sum(axis=axis, keepdims=True))
    return logs if log else np.exp(logs)


@ti.func
def weight(value: ti.f32, peak: ti.f32) -> ti.f32:
    """exp(value - peak). Backends differ on NaN and +inf, so we settle those ourselves."""
    spoilt = ti.math.isnan(value) or ti.bit_cast(value, ti.i32) == INFINITY
    return ti.select(spoilt, ti.bit_cast(NAN, ti.f32), ti.exp(value - peak))


@ti.func
def normalised(value: ti.f32, peak: ti.f32, total: ti.f32, log: ti.i32) -> ti.f32:
    result = ti.bit_cast(NAN, ti.f32)
    if total > 0.5 and not ti.math.isnan(total):  # in a sound row the maximum alone adds 1
        if log:  # abs keeps the optimiser from adding the peak to the logarithm, and rounding it
            result = -(ti.abs(value - peak) + ti.log(total))
        else:
            result = ti.exp(value - peak) / total
    return result


@ti.kernel
def atomic(x: Matrix, peaks: Vector, totals: Vector):
    for row, column in x:
        ti.atomic_max(peaks[row], x[row, column])
    for row, column in x:
        totals[row] += weight(x[row, column], peaks[row])


@ti.kernel
def normalise(x: Matrix, peaks: Vector, totals: Vector, out: Matrix, log: ti.i32):
    for row, column in x:
        out[row, column] = normalised(x[row, column], peaks[row], totals[row], log)


@ti.kernel
def one_block_a_row(x: Matrix, out: Matrix, log: ti.i32, across_block: Template):
    ti.loop_config(block_dim=BLOCK)
    for thread in range(x.shape[0] * BLOCK):
        row, lane = thread // BLOCK, thread % BLOCK
        turns = (x.shape[1] - lane + BLOCK - 1) // BLOCK
        scratch = ti.simt.block.SharedArray((BLOCK,), ti.f32)
        peak, total = LOWEST, 0.0
        for turn in range(turns):
            peak = ti.max(peak, x[row, turn * BLOCK + lane])
        peak = across_block(peak, scratch, lane, "max")
        for turn in range(turns):
            total += weight(x[row, turn * BLOCK + lane], peak)
        total = across_block(total, scratch, lane, "sum")
        for turn in range(turns):
            column = turn * BLOCK + lane
            out[row, column] = normalised(x[row, column], peak, total, log)


@ti.kernel
def online(x: Matrix, counts: Matrix, peaks: Matrix, totals: Matrix, counted: Template):
    """The maximum and the sum of a stretch, in one pass: a new maximum rescales the sum so far.

    A stretch's result acts like `total` values equal to `peak`, so results merge the same way.
    """
    for row, piece in peaks:
        peak, total = LOWEST, 0.0
        for column in range(piece * STRETCH, ti.min((piece + 1) * STRETCH, x.shape[1])):
            value = x[row, column]
            if value > peak:
                total *= ti.exp(peak - value)
                peak = value
            total += weight(value, peak) * (counts[row, column] if ti.static(counted) else 1.0)
        peaks[row, piece] = peak
        totals[row, piece] = total


@ti.func
def write_shares(
    x: Template, out: Template, start: ti.i32, stop: ti.i32, peak: ti.f32, scale: ti.f32
):
    """A write might change what is read next, so read a register's worth before writing any."""
    each = ti.static(range(ABREAST))
    whole = (stop - start) // ABREAST
    for turn in range(whole):
        first = bounded(start + turn * ABREAST)
        shares = ti.Vector([polynomial_exp(x[first + k] - peak) * scale for k in each])
        for k in ti.static(each):
            out[first + k] = shares[k]
    for i in range(start + whole * ABREAST, stop):
        out[i] = polynomial_exp(x[i] - peak) * scale


@long_tasks
@ti.kernel
def polynomial(x: Vector, out: Vector, rows: ti.i32, length: ti.i32, log: ti.i32):
    ti.loop_config(block_dim=16)
    for row in range(rows):
        start, stop, best = row * length, (row + 1) * length, -INFINITY
        for i in range(start, stop):
            best = ti.max(best, rank(x[i]))
        peak, total = nearest_finite(best), ti.f64(0.0)  # float32 would lose a long row's end
        for i in range(start, stop):
            total += polynomial_exp(x[i] - peak)
        spoilt, shift = ti.abs(best) >= INFINITY, ti.cast(ti.log(total), ti.f32)
        if log or spoilt:
            for i in range(start, stop):
                out[i] = replace_if(spoilt, NAN, -(ti.abs(x[i] - peak) + shift))
        else:
            write_shares(x, out, start, stop, peak, ti.cast(1 / total, ti.f32))


def _atomic(x: Tensor, out: Tensor, log: int) -> None:
    """Three passes with a thread for each value: the maximum, the sum, the division."""
    peaks, totals = fill(empty((len(x),)), LOWEST), zeros((len(x),))
    launch(atomic, x, peaks, totals)
    launch(normalise, x, peaks, totals, out, log)


def _block_work(x: Tensor) -> tuple[int, int]:
    return len(x) * BLOCK, 3 * -(-x.shape[1] // BLOCK) + 20


def _tree(x: Tensor, out: Tensor, log: int) -> None:
    """One block makes all three passes over a row, and folds its results in shared memory."""
    refuse_long_threads("tree", *_block_work(x))
    launch(one_block_a_row, x, out, log, by_tree)


def _subgroup(x: Tensor, out: Tensor, log: int) -> None:
    """The block folds its results in registers, a subgroup at a time."""
    refuse_long_threads("subgroup", *_block_work(x))
    launch(one_block_a_row, x, out, log, by_subgroups)


def _online(x: Tensor, out: Tensor, log: int) -> None:
    """Finds the maximum and the sum in one pass, in stretches, so a row may be of any length."""
    peaks, totals = x, x
    while peaks is x or peaks.shape[1] > 1:
        shape = len(x), -(-peaks.shape[1] // STRETCH)
        merged = empty(shape), empty(shape)
        launch(online, peaks, totals, *merged, peaks is not x)
        peaks, totals = merged
    launch(normalise, x, peaks.reshape(-1), totals.reshape(-1), out, log)


def _polynomial(x: Tensor, out: Tensor, log: int) -> None:
    """A thread takes a whole row, and an exp made of plain arithmetic lets it use SIMD."""
    launch(polynomial, x.reshape(-1), out.reshape(-1), *x.shape, log)


@ladder(
    Rung("atomic", _atomic),
    Rung("tree", _tree, GPUS),
    Rung("subgroup", _subgroup, GPUS),
    Rung("online", _online),
    Rung("polynomial", _polynomial, CPU),
)
def softmax(
    x: Input,
    axis: int = -1,
    log: bool = False,
    out: Tensor | Array | None = None,
    version: str | None = None,
) -> Any:
    """Softmax along an axis, or with `log` its logarithm."""
    source = floats(x, "x")
    axis = axis_of(axis, source.shape)
    result, rows = output(out, source.shape, apart_from=(source,)), axis_last(source, axis)
    if version is None:
        version = _fastest(rows)
    rung, after = softmax.rung(version), math.prod(source.shape[axis + 1 :])
    if source.size and after == 1:
        rung.run(rows, result.reshape(rows.shape), int(bool(log)))
    elif source.size:
        turned = empty(rows.shape)
        rung.run(rows, turned, int(bool(log)))
        length = rows.shape[1]
        transpose(turned.reshape(-1, after, length), out=result.reshape(-1, length, after))
    return deliver(result, x, out=out)


def _fastest(rows: Tensor) -> str:
    if not current().is_gpu:
        return "polynomial"
    fits = rows.shape[1] in BLOCK_ROWS and is_short_enough(*_block_work(rows))
    return "subgroup" if fits else "online"
