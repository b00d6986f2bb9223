"""Accuracy. A row is correct only if its target's logit is above every other: a tie is wrong."""

import math
from typing import Any

import numpy as np
import taichi as ti

from course.losses.arguments import batch
from course.losses.reading import logit, target_of
from course.ops.ranks import INFINITY, rank
from course.runtime.annotations import AnyMatrix, Array, IntVector, Template, Vector
from course.runtime.arguments import Input, deliver, floats, output
from course.runtime.backend import current
from course.runtime.dtypes import fill, zeros
from course.runtime.ladder import Rung, ladder
from course.runtime.launch import MOST_STEPS, launch, refuse_long_threads, shares
from course.runtime.swapping import swapped
from course.runtime.tensor import Tensor, empty

NO_RIVAL = -INFINITY - 1  # a rank below every float's
SHORT_STRETCH = 32  # columns of a row for one GPU thread; a long one for a CPU thread
LONG_STRETCH = 4096
ROWS_A_TALLY = 256
SMALL_BATCH = 1 << 16  # logits, below which one launch beats three


@ti.func
def _is_beaten(logits: Template, row: ti.i32, target: ti.i32, start: ti.i32, stop: ti.i32):
    """Whether the target's logit is NaN, or another in these columns is NaN or no smaller."""
    rival = NO_RIVAL
    for column in range(start, stop):
        ranked = rank(logit(logits, row, column))
        rival = ti.max(rival, ti.select(column == target, NO_RIVAL, ranked))
    own = rank(logit(logits, row, target))
    return rival >= own or own > INFINITY


@ti.kernel
def _count_rows(logits: AnyMatrix, targets: IntVector, out: IntVector, first: ti.i32, last: ti.i32):
    for row in range(first, last):
        if not _is_beaten(logits, row, target_of(logits, targets, row), 0, logits.shape[1]):
            out[0] += 1


@ti.kernel
def _mark_beaten(
    logits: AnyMatrix, targets: IntVector, beaten: IntVector, stretch: ti.i32, pieces: ti.i32
):
    for row, piece in ti.ndrange(logits.shape[0], pieces):
        stop = ti.min((piece + 1) * stretch, logits.shape[1])
        if _is_beaten(logits, row, target_of(logits, targets, row), piece * stretch, stop):
            ti.atomic_or(beaten[row], 1)


@ti.kernel
def _tally(beaten: IntVector, out: IntVector, groups: ti.i32):
    for group in range(groups):
        count = 0
        for row in range(group * ROWS_A_TALLY, ti.min((group + 1) * ROWS_A_TALLY, beaten.shape[0])):
            count += 1 - beaten[row]
        out[0] += count


def thread_per_row(logits: Tensor, targets: Tensor, out: Tensor) -> None:
    """A thread judges its row, and every correct row adds to one counter."""
    rows, classes = logits.shape
    refuse_long_threads("thread_per_row", 1, classes + 1)
    for first, last in shares(rows, min(classes + 1, MOST_STEPS)):
        launch(_count_rows, logits, targets, out, first, last)


def split_rows(logits: Tensor, targets: Tensor, out: Tensor) -> None:
    """Threads look for a rival in a stretch of a row each; the rows are then counted in groups."""
    beaten = zeros(targets.shape, np.int32)
    stretch = SHORT_STRETCH if current().is_gpu else LONG_STRETCH
    launch(_mark_beaten, logits, targets, beaten, stretch, -(-logits.shape[1] // stretch))
    launch(_tally, beaten, out, -(-len(beaten) // ROWS_A_TALLY))


@ladder(Rung("thread_per_row", thread_per_row), Rung("split_rows", split_rows))
def count_correct(
    logits: Input,
    targets: Input,
    *,
    out: Tensor | Array | None = None,
    version: str | None = None,
) -> Any:
    """How many rows of logits [rows, classes] are largest at their target, as an int32.

    A tie is wrong, and so is a row with a NaN.
    """
    scores, wanted = batch(logits, targets)
    small = scores.size < SMALL_BATCH and scores.shape[1] <= LONG_STRETCH
    fastest = "thread_per_row" if small else "split_rows"
    rung = count_correct.rung(fastest if version is None else version)
    result = fill(output(out, (), np.int32, apart_from=(logits, targets)), 0)
    if len(scores) and version is None and (kernel := swapped("count_correct")):
        launch(kernel, floats(scores, "logits"), wanted, result)
    elif len(scores):
        rung.run(scores, wanted, result)
    return deliver(result, logits, targets, out=out)


@ti.kernel
def _divide(count: IntVector, rows: ti.i32, out: Vector):
    out[0] = ti.select(count[0] == rows, 1.0, count[0] / rows)  # a GPU's n / n can fall short of 1


def accuracy(logits: Input, targets: Input, *, version: str | None = None) -> Any:
    """`count_correct` as a share of the rows, from 0 to 1. With no rows it is NaN."""
    count, rows = count_correct(logits, targets, version=version), np.shape(targets)[0]
    if not isinstance(count, Tensor):
        return np.float64(int(count) / rows if rows else math.nan)
    if rows == 0:
        return fill(empty(()), math.nan)
    share = empty(())
    launch(_divide, count, rows, share)
    return share
