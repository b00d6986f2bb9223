"""The ladder that cross-entropy and its gradient share: who works on which part of a row.

`store` is `store_loss` or `store_gradient`, and what it stores is multiplied by `scale`.
"""

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import taichi as ti

from course.losses.summaries import ABREAST, abreast, in_two_passes, rescaled, summarise
from course.losses.teams import FEWEST_LANES, TEAM_BLOCK, subgroup_launches
from course.ops.exponential import builtin_exp
from course.ops.ranks import INFINITY
from course.ops.subgroup import WARP, subgroup_size
from course.runtime.annotations import AnyMatrix, IntMatrix, IntVector, Matrix, Template
from course.runtime.backend import current
from course.runtime.binding import Kernel
from course.runtime.ladder import CPU, GPUS, Rung
from course.runtime.launch import MOST_STEPS, launch, refuse_long_threads, shares
from course.runtime.tensor import Tensor, empty

if TYPE_CHECKING:
    Results: TypeAlias = Any
else:
    Results = ti.types.ndarray()  # a vector of losses, or a matrix of slopes

PIECE = 4096  # columns
MOST_CLASSES = PIECE * PIECE  # so that a row has no more pieces than a piece has columns
NARROW = 32  # classes, up to which a row is too short to share out among lanes


@ti.kernel
def _thread_per_row(
    logits: AnyMatrix,
    targets: IntVector,
    out: Results,
    scale: ti.f32,
    store: Template,
    first: ti.i32,
    last: ti.i32,
):
    for row in range(first, last):
        classes = logits.shape[1]
        best, total = in_two_passes(logits, row, 0, classes, builtin_exp)
        store(logits, targets, out, row, ti.Vector([0, classes, 1]), best, total, scale)


@ti.kernel
def _rows_abreast(
    logits: AnyMatrix, targets: IntVector, out: Results, scale: ti.f32, store: Template
):
    for group in range((logits.shape[0] + ABREAST - 1) // ABREAST):
        first, share = group * ABREAST, ti.Vector([0, logits.shape[1], 1])
        rows = ti.Vector([ti.min(first + i, logits.shape[0] - 1) for i in range(ABREAST)])
        best, total = abreast(logits, rows)
        for i in range(ABREAST):
            store(logits, targets, out, rows[i], share, best[i], total[i], scale)


@ti.kernel
def _subgroup_per_row(
    logits: AnyMatrix,
    targets: IntVector,
    out: Results,
    scale: ti.f32,
    store: Template,
    first: ti.i32,
    last: ti.i32,
    threads: ti.i32,
):
    ti.loop_config(block_dim=TEAM_BLOCK)
    for thread in range(threads):
        classes, lanes = logits.shape[1], subgroup_size()
        row, lane = first + thread // lanes, thread % lanes
        while row < last:
            best, total = summarise(logits, row, 0, classes, lane, lanes)
            store(logits, targets, out, row, ti.Vector([lane, classes, lanes]), best, total, scale)
            row += threads // lanes


@ti.kernel
def _summarise_pieces(
    logits: AnyMatrix,
    bests: IntMatrix,
    totals: Matrix,
    first: ti.i32,
    last: ti.i32,
    threads: ti.i32,
):
    ti.loop_config(block_dim=TEAM_BLOCK)
    for thread in range(threads):
        pieces, lanes = bests.shape[1], subgroup_size()
        job, lane = first + thread // lanes, thread % lanes
        while job < last:
            row, piece = job // pieces, job % pieces
            stop = ti.min((piece + 1) * PIECE, logits.shape[1])
            best, total = summarise(logits, row, piece * PIECE, stop, lane, lanes)
            if lane == 0:
                bests[row, piece], totals[row, piece] = best, total
            job += threads // lanes


@ti.func
def _merge_pieces(bests: Template, totals: Template, row: ti.i32):
    best, total = -INFINITY, 0.0
    for piece in range(bests.shape[1]):
        best = ti.max(best, bests[row, piece])
    for piece in range(bests.shape[1]):
        total += rescaled(totals[row, piece], bests[row, piece], best)
    return best, total


@ti.kernel
def _store_pieces(
    logits: AnyMatrix,
    targets: IntVector,
    out: Results,
    scale: ti.f32,
    store: Template,
    bests: IntMatrix,
    totals: Matrix,
    first: ti.i32,
    last: ti.i32,
    threads: ti.i32,
):
    ti.loop_config(block_dim=TEAM_BLOCK)
    for thread in range(threads):
        pieces, lanes = bests.shape[1], subgroup_size()
        job, lane = first + thread // lanes, thread % lanes
        while job < last:
            row, start = job // pieces, job % pieces * PIECE
            share = ti.Vector([start + lane, ti.min(start + PIECE, logits.shape[1]), lanes])
            best, total = _merge_pieces(bests, totals, row)
            store(logits, targets, out, row, share, best, total, scale)
            job += threads // lanes


def _subgroup_steps(columns: int) -> int:
    """The most loop steps that a lane takes to summarise these columns and store their results."""
    return 2 * columns // FEWEST_LANES + 2 * WARP


def thread_per_row(
    logits: Tensor, targets: Tensor, out: Tensor, scale: float, store: Kernel
) -> None:
    """One thread reads its row twice: for the largest logit, then for the exponentials."""
    rows, classes = logits.shape
    steps = 3 * (classes + 1)
    refuse_long_threads("thread_per_row", 1, steps)
    for first, last in shares(rows, min(steps, MOST_STEPS)):
        launch(_thread_per_row, logits, targets, out, scale, store, first, last)


def subgroup_per_row(
    logits: Tensor, targets: Tensor, out: Tensor, scale: float, store: Kernel
) -> None:
    """A subgroup reads a row once, side by side, so that its loads are coalesced."""
    rows, classes = logits.shape
    steps = _subgroup_steps(classes)
    refuse_long_threads("subgroup_per_row", 1, steps)
    for part in subgroup_launches(rows, steps):
        launch(_subgroup_per_row, logits, targets, out, scale, store, *part)


def polynomial(logits: Tensor, targets: Tensor, out: Tensor, scale: float, store: Kernel) -> None:
    """A polynomial replaces the call to exp, so the compiler can use vector instructions."""
    subgroup_per_row(logits, targets, out, scale, store)


def rows_abreast(logits: Tensor, targets: Tensor, out: Tensor, scale: float, store: Kernel) -> None:
    """Where a row is too short to fill a vector, each lane of the vector takes a row."""
    launch(_rows_abreast, logits, targets, out, scale, store)


def split_rows(logits: Tensor, targets: Tensor, out: Tensor, scale: float, store: Kernel) -> None:
    """Pieces of a row are summarised apart and then merged, so no thread's work is long."""
    rows, classes = logits.shape
    pieces = -(-classes // PIECE)
    bests, totals = empty((rows, pieces), np.int32), empty((rows, pieces))
    parts = list(subgroup_launches(rows * pieces, _subgroup_steps(PIECE) + 2 * pieces))
    for part in parts:
        launch(_summarise_pieces, logits, bests, totals, *part)
    for part in parts:
        launch(_store_pieces, logits, targets, out, scale, store, bests, totals, *part)


RUNGS = (
    Rung("thread_per_row", thread_per_row),
    Rung("polynomial", polynomial, CPU),
    Rung("rows_abreast", rows_abreast, CPU),
    Rung("subgroup_per_row", subgroup_per_row, GPUS),
    Rung("split_rows", split_rows),
)


def fastest(classes: int) -> str:
    if classes > PIECE:
        return "split_rows"
    if current().is_gpu:
        return "subgroup_per_row" if classes > NARROW else "thread_per_row"
    return "polynomial" if classes > NARROW else "rows_abreast"
