"""The total loss of a large batch on a GPU, in one launch.

There a launch takes the host as long as the whole job takes the device. So each thread keeps a
running total of its rows' losses, which are never stored, and the same kernel adds the totals up.
"""

import taichi as ti

from course.losses.results import row_loss
from course.losses.summaries import in_one_pass, in_two_passes
from course.losses.versions import NARROW, PIECE
from course.ops.blocks import BLOCK, by_subgroups
from course.ops.exponential import builtin_exp
from course.ops.subgroup import WARP, subgroup_size
from course.runtime.annotations import AnyMatrix, IntVector, Template, Vector
from course.runtime.backend import current
from course.runtime.launch import launch
from course.runtime.tensor import Tensor, empty

BLOCKS = 2048  # a constant, as Taichi launches once more to work out any other bound
THREADS = BLOCKS * BLOCK


@ti.func
def _own_rows(logits: Template, targets: Template, thread: ti.i32, scale: ti.f32) -> ti.f32:
    row, losses = thread, 0.0
    while row < logits.shape[0]:
        best, total = in_two_passes(logits, row, 0, logits.shape[1], builtin_exp)
        losses += row_loss(logits, targets, row, best, total, scale)
        row += THREADS
    return losses


@ti.func
def _shared_rows(logits: Template, targets: Template, thread: ti.i32, scale: ti.f32) -> ti.f32:
    lanes = subgroup_size()
    row, lane, losses = thread // lanes, thread % lanes, 0.0
    while row < logits.shape[0]:
        best, total = in_one_pass(logits, row, 0, logits.shape[1], lane, lanes)
        if lane == 0:
            losses += row_loss(logits, targets, row, best, total, scale)
        row += THREADS // lanes
    return losses


@ti.kernel
def _total_loss(
    logits: AnyMatrix, targets: IntVector, parts: Vector, out: Vector, scale: ti.f32, rows: Template
):
    ti.loop_config(block_dim=BLOCK)
    for thread in range(THREADS):
        scratch = ti.simt.block.SharedArray((BLOCK,), ti.f32)
        part = by_subgroups(rows(logits, targets, thread, scale), scratch, thread % BLOCK, "sum")
        if thread % BLOCK == 0:
            parts[thread // BLOCK] = part
    ti.loop_config(block_dim=BLOCK)
    for lane in range(BLOCK):
        scratch = ti.simt.block.SharedArray((BLOCK,), ti.f32)
        own = ti.Vector([parts[turn * BLOCK + lane] for turn in range(BLOCKS // BLOCK)])
        whole = by_subgroups(own.sum(), scratch, lane, "sum")
        if lane == 0:
            out[0] = whole


def suits(rows: int, classes: int) -> bool:
    """Whether the batch gives every thread work."""
    lanes = WARP if classes > NARROW else 1
    return rows * lanes >= THREADS and classes <= PIECE and current().is_gpu


def total_loss(logits: Tensor, targets: Tensor, out: Tensor, scale: float) -> None:
    rows = _shared_rows if logits.shape[1] > NARROW else _own_rows
    launch(_total_loss, logits, targets, empty((BLOCKS,)), out, scale, rows)
